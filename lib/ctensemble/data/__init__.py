"""The Cohort: its store, groups, preprocessing and augmentation."""
