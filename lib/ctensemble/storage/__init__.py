"""The cache, and files that are written whole."""
