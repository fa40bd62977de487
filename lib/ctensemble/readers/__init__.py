"""From a file or a series to a Scan."""
