"""How Python and the kernels lay out the arrays they share. This module needs no Numba."""

import os
from typing import NamedTuple

import numpy as np

# Compile the kernels so that each access is tested against the bounds of its own array.
CHECK_BOUNDS = os.environ.get("SUMSQ_CHECK_BOUNDS", "0") not in ("", "0")

UNIT_ROUNDOFF = 2.0**-53  # float64's relative rounding error

TINY = 1e-300  # the least slack of a column that is not all zeros; below it, low parts underflow

# A column is aliased when earlier ones explain it to within this share of its inputs' size.
ALIAS_TOLERANCE = 1e-13
ALIAS_TOLERANCE_FLOAT32 = 5e-7

# A table has one row for each run of columns:
# address, bytes between rows, bytes between columns, columns, dtype, address of low parts or 0.
# With CHECK_BOUNDS, the start and the end in memory of the high and then the low parts follow.
VIEW_FIELDS = 10 if CHECK_BOUNDS else 6
DTYPES = tuple(map(np.dtype, ["f8", "f4", "i8", "u8", "i4", "u4", "i2", "u2", "i1", "u1"]))
FLOAT64, FLOAT32, INT64, UINT64 = range(4)

# What the run after the response means.
UNWEIGHTED, WEIGHTS, ERRORS = range(3)

# A record of `size` columns has 2 * size + STATE_ROWS rows: the high parts of the Gram matrix's
# lower triangle, its low parts, and then these. Column j enters as x * SCALE - SHIFT.
(
    SHIFT,
    SCALE,  # a power of two; 0 until rows have been seen
    GRAM_ERROR,  # cell (i, j) is off by at most sqrt(GRAM_ERROR[i] * GRAM_ERROR[j])
    ROUNDING,  # the alias tolerance once a value with input rounding was seen, else 0
    INPUT_ERROR,  # the relative error of the column's own values
    FLAGS,  # a sum of the flags below
    COUNT,  # rows at each indicator
    TOTALS,
    STATE_ROWS,
) = range(9)
UNSHIFTED, WHOLE_NUMBERS = 1, 2
USED, DROPPED, LOG_WEIGHTS, ROOT_SCALE, TOTALS_CELLS = range(5)  # the cells of the TOTALS row

# The solver's facts have a row for each of these. The first five are the record's own.
(
    DECISION,
    PENALTY,
    NORM,  # of the column before shifting
    RANK_TOLERANCE,  # how much of the column is input rounding
    INVERSE_HIGH,  # 1 / pivot, or 0 for an aliased column
    INVERSE_LOW,
    COEF,
    UNIT_SE,  # the standard error for a residual variance of 1 in working units
    # From here on, only the first cell of the row is used.
    NOBS,
    RANK,
    SUSPECTS,  # columns dropped on the word of the Gram matrix alone
    RSS,
    MSS,
    VARIANCE_ERROR,  # a bound on the relative error of variances
    EFFECT_ERROR,  # a bound on the error of the fit, in orthonormal coordinates
    RSS_ERROR,
    RSS_FLOOR,  # the RSS that rounding y would cause
    COEF_ERROR,
    STATUS,
    FACT_ROWS,
) = range(5, 25)
UNDECIDED, KEEP, DROP = 0.0, 1.0, 2.0
# STATUS is a sum of these.
RANK_UNCONFIRMED, RSS_SHORT, BOUND_SHORT = 1, 2, 4
DEGENERATE, SKIPPED = 8, 16  # for many fits: something is undefined; there are too few rows

# What the bounds must reach, with room to spare under the promised 14 and 12 digits.
COEF_GOAL = 4e-15
VARIANCE_GOAL = 2e-13
SMALL_SHARE = 1e-6  # a coefficient that contributes less of ‖y‖ is measured against this

BAD_ROW = -1  # returned for infinity or an impossible weight


class Outcomes(NamedTuple):
    """What the kernels write for many fits, with a row for each."""

    coef: np.ndarray
    se: np.ndarray
    r2: np.ndarray
    nobs: np.ndarray
    df: np.ndarray
    status: np.ndarray
    # The length of the response's rounding, written where the RSS is short and read on a rerun.
    floor: np.ndarray
    absent: np.ndarray  # bit k is set if watched column k is zero in every row

    @classmethod
    def blank(cls, fits: int, coefficients: int, floor: np.ndarray | None = None) -> "Outcomes":
        coef, se = np.empty((2, fits, coefficients))
        r2, nobs, df = np.empty(fits), np.empty(fits, np.int64), np.empty(fits, np.float32)
        floor = np.zeros(fits) if floor is None else floor
        return cls(
            coef, se, r2, nobs, df, np.empty(fits, np.uint8), floor, np.zeros(fits, np.int64)
        )


class Model(NamedTuple):
    """What all of many fits share."""

    order: np.ndarray  # the dense columns to regress, with the response last
    watched: np.ndarray
    centred: bool
    ridge: float
    weighting: int
    min_nobs: int
    rerun: bool  # on residuals, so the floor of the RSS is given
