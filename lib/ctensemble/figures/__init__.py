"""Figures, in one colour-blind-safe look. Those with one panel take `ax` and return it."""
