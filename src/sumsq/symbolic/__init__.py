"""Least squares worked out step by step, in SymPy, from the exact sums of the data."""

from sumsq.symbolic.derivation import Derivation, derive_design

__all__ = ["Derivation", "derive_design"]
