"""Questions to a finished fit. `estimates.py` answers all those that ask for an estimate."""
