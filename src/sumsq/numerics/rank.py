"""The rank test's allowance for float32, in both tiers.

The test itself is part of the elimination (kernels/ldl.py, and exact_solver.py in balls): column j
is aliased when what the earlier columns leave of it is within the rounding of those it is made of.

Input columns in float32 get a larger tolerance, since each was rounded on its own: Celsius and
Kelvin then differ by noise. Columns that are computed from them do not: a square is formed from the
rounded values, so whatever sets it apart from x is real.
"""

from collections.abc import Callable

import numpy as np

from sumsq.kernels.layout import ALIAS_TOLERANCE
from sumsq.numerics.solution import Provenance, Regression

# From each column's share of rounding, and a mask of the candidates, to a mask of those kept.
RankTest = Callable[[np.ndarray, np.ndarray], np.ndarray]

_HALF_SPACING = 2.0**-24  # of float32 values, relative to their size
_MOST_OF_SPREAD = 0.03


def has_float32(rounding: np.ndarray) -> bool:
    return bool((rounding[:-1] > ALIAS_TOLERANCE).any())


def capped(
    rounding: np.ndarray, norms: np.ndarray, spreads: np.ndarray, provenance: Provenance
) -> np.ndarray:
    """Allow only a little of a column's spread about its mean, so that a narrow one survives.

    A column that varies by less than float32 can show is a constant, such as a sum of shares.
    """
    with np.errstate(all="ignore"):
        spread = (spreads / norms)[provenance.main_effect]
    most = np.where(spread > _HALF_SPACING, _MOST_OF_SPREAD * spread, np.inf)
    return np.minimum(rounding, np.append(np.maximum(most, ALIAS_TOLERANCE), np.inf))


def kept_columns(test: RankTest, rounding: np.ndarray, model: Regression) -> np.ndarray:
    """Judge the data's own columns first. Then judge all, with no allowance for the operands."""
    everything = np.ones(len(rounding) - 1, bool)
    if not has_float32(rounding) or not model.provenance.is_operand.any():
        return test(rounding, everything)
    is_computed, is_operand = model.provenance.is_computed, model.provenance.is_operand
    kept_inputs = test(rounding, ~is_computed)
    as_float64 = np.minimum(rounding, ALIAS_TOLERANCE)
    rounding = np.where(np.append(is_operand, False), as_float64, rounding)
    return test(rounding, kept_inputs | is_computed)
