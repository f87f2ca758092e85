"""A stack of least-squares problems: one model, fitted to many groups, windows or responses."""
