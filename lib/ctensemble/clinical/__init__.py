"""What a clinical study asks: of subgroups, of covariates, and of a human reader."""
