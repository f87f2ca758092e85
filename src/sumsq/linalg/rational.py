"""Linear algebra in fractions."""

from sumsq.numerics.exact_moments import (
    NO_ROUNDING,
    WHOLE_FLOATS,
    ExactBlock,
    ExactMoments,
    equilibrated,
    peak,
    product,
)
from sumsq.numerics.exact_solver import independent_columns, regress_exactly, with_ridge

__all__ = [
    "NO_ROUNDING", "WHOLE_FLOATS", "ExactBlock", "ExactMoments", "equilibrated",
    "independent_columns", "peak", "product", "regress_exactly", "with_ridge",
]  # fmt: skip
