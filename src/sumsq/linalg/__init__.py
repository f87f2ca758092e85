"""Least squares as a statistician sees it: blocks of rows in, and a factorisation out.

This is the only door to `numerics` and `kernels`, whose scales and extra digits stay behind it.
The parts that a plain fit need not import stand apart: `rational`, `absorption`, `two_stage`, and
`stacked` for many fits at once.
"""

from sumsq.kernels.layout import ALIAS_TOLERANCE, ALIAS_TOLERANCE_FLOAT32
from sumsq.linalg.combinations import CoefficientChanges, Combinations, lengths
from sumsq.linalg.cross_products import CrossProducts, add_by_key, add_scores_by_key
from sumsq.linalg.factorization import PROMISED_DIGITS, Factorization
from sumsq.linalg.least_squares import (
    Aliasing,
    ExactProblem,
    MixedPrecisionProblem,
    OnePassProblem,
    Problem,
    RereadableProblem,
)
from sumsq.linalg.linear_forms import PreciseMatrix
from sumsq.linalg.principal_axes import PrincipalAxes
from sumsq.linalg.whitening import NoLeverages, WhitenedRows, Whitener
from sumsq.numerics import column_arithmetic, mixed_precision
from sumsq.numerics.block import (
    READABLE_DTYPES,
    BadRow,
    Block,
    Cell,
    ColumnKey,
    ColumnView,
    Indicator,
    Weighting,
    beyond_floats,
)
from sumsq.numerics.distinct import Distinct
from sumsq.numerics.moments import Moments, RunningMoments, accumulate
from sumsq.numerics.penalised.penalty import Penalty
from sumsq.numerics.solution import Provenance, rounded

__all__ = [
    "ALIAS_TOLERANCE", "ALIAS_TOLERANCE_FLOAT32", "PROMISED_DIGITS", "READABLE_DTYPES",
    "Aliasing", "BadRow", "Block",
    "Cell", "CoefficientChanges", "ColumnKey", "ColumnView", "Combinations", "CrossProducts",
    "Distinct",
    "ExactProblem", "Factorization", "Indicator", "MixedPrecisionProblem", "Moments",
    "NoLeverages", "OnePassProblem", "Penalty", "PreciseMatrix", "PrincipalAxes",
    "Problem", "Provenance", "RereadableProblem", "RunningMoments", "Weighting", "WhitenedRows",
    "Whitener", "accumulate", "add_by_key", "add_scores_by_key",
    "beyond_floats", "column_arithmetic", "lengths", "mixed_precision",
    "rounded",
]  # fmt: skip
