"""Least squares worked out step by step, in SymPy, from the exact sums of the data."""

from sumsq.symbolic.derivation import Derivation
from sumsq.symbolic.entry import derive, derive_design

__all__ = ["Derivation", "derive", "derive_design"]
