"""What could make a score on this cohort mean less than it seems."""
