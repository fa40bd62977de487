"""Metrics, intervals and tests, on the table of predictions."""
