"""Fits: one at a time, cached, and many at once."""
