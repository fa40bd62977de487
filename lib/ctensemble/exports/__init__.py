"""A run's model alone, with nothing of any patient."""
