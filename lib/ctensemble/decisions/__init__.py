"""Choosing each fold's calibration, pooling and thresholds, inside its training part."""
