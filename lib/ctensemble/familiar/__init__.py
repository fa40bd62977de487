"""Whether new scans are like those that a run knows, and whether they are those very ones."""
