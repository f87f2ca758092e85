"""The lasso and its kin, from the moments alone."""
