"""The layout of every array that Python and the kernels share. This module needs no Numba.

A double-double array is two planes: all the high parts, and then all the low parts.
Throughout the kernels, u is the unit roundoff, G is the Gram matrix of [1 X y], and q is the
number of its columns that a fit uses. Working units are those of the scaled, shifted and
weighted columns. Arrays are C-contiguous, except for the caller's data behind a table.
"""

import os
from typing import NamedTuple

import numpy as np

# Compile the kernels so that each access is tested against the bounds of its own array.
CHECK_BOUNDS = os.environ.get("SUMSQ_CHECK_BOUNDS", "0") not in ("", "0")

UNIT_ROUNDOFF = 2.0**-53  # float64's relative rounding error

TINY = 1e-300  # the least GRAM_ERROR of a column that is not all zeros: low parts underflow here

# A column is aliased when earlier ones explain it to within this share of its inputs' size.
ALIAS_TOLERANCE = 1e-13
ALIAS_TOLERANCE_FLOAT32 = 5e-7

# `table` (int64) describes the caller's data, with a row of these fields for each ColumnView.
(
    VIEW_ADDRESS,
    VIEW_ROW_STRIDE,  # in bytes
    VIEW_COLUMN_STRIDE,
    VIEW_COLUMNS,
    VIEW_DTYPE,  # an index into DTYPES
    VIEW_LOW_ADDRESS,  # 0 if there are no low parts
) = range(6)
# With CHECK_BOUNDS, two pairs follow: the addresses at which each plane starts and ends.
VIEW_BOUNDS, VIEW_LOW_BOUNDS = 6, 8
VIEW_FIELDS = 10 if CHECK_BOUNDS else 6
DTYPES = tuple(map(np.dtype, ["f8", "f4", "i8", "u8", "i4", "u4", "i2", "u2", "i1", "u1"]))
FLOAT64, FLOAT32, INT64, UINT64 = range(4)

# `weighting` says what the view after the response holds: w, or errors σ with w = 1 / σ².
UNWEIGHTED, WEIGHTS, ERRORS = range(3)

# Indicator columns are sparse. In row r, term t has the value of dense column carriers[t] in
# column slots[t, r], and is zero in its other columns. `slots` is int32 and `carriers` int64.

# Absorbed effects are dummies D, with a column for each level of each term. A term is an effect's
# levels, or one of its slopes. `terms` (int64) has a row of these fields for each.
(
    TERM_EFFECT,  # its row of `codes`, which is int32 and has the level in each row of D
    TERM_START,  # its first column of D
    TERM_LEVELS,
    TERM_SLOPE,  # its row of `slopes`, which has the entries of D; or NO_SLOPE, and they are 1
) = range(4)
NO_SLOPE = -1

# `segments` (int64) has a row for each range of rows, and names the record that it is added to.
SEGMENT_START, SEGMENT_STOP, SEGMENT_RECORD, SEGMENT_FIELDS = range(4)

# `tasks` (int64) has a row for each range of windows, which are known by their last rows.
(
    TASK_SERIES_START,  # no window reaches back before this row
    TASK_FIRST,
    TASK_STOP,
    TASK_TARGET,  # the first window's row of the outcomes
    TASK_FIELDS,
) = range(5)

# A `record` holds the moments of `size` columns in 2 * size + STATE_ROWS rows: the two planes of
# G's lower triangle, and then the `state`, which has the rows below. Column j enters G as
# (x * SCALE[j] - SHIFT[j]) * sqrt(w) * ROOT_SCALE.
(
    SHIFT,
    SCALE,  # a power of two; 0 until rows have been seen
    GRAM_ERROR,  # G[i, j] is off by at most sqrt(GRAM_ERROR[i] * GRAM_ERROR[j])
    ROUNDING,  # the alias tolerance once a value with input rounding was seen, else 0
    INPUT_ERROR,  # the relative error of the column's own values
    FLAGS,  # a sum of the flags below
    COUNT,  # rows at each indicator
    TOTALS,
    STATE_ROWS,
) = range(9)
UNSHIFTED, WHOLE_NUMBERS = 1, 2
# The TOTALS row is about the whole record, and has these cells.
(
    USED,  # rows
    DROPPED,  # rows with a missing value
    LOG_WEIGHTS,  # Σ log w
    ROOT_SCALE,  # the power of two that scales sqrt(w)
    TOTALS_CELLS,
) = range(5)

# `factors` is 4 × q × q, for G = LDLᵀ: the two planes of L⁻¹, and then those of DLᵀ. The
# factorisation is in place, so DLᵀ starts as G's upper triangle, and what lies below its diagonal
# is scratch. In the end, column 0 of L⁻¹ is that of the unshifted columns.

# `stats` is STAT_ROWS × q: the solver's settings, results and error bounds, in working units.
# SHIFT, SCALE and ROUNDING are rows of it as of a state. So are GRAM_ERROR and INPUT_ERROR, but
# here both are norms: G[i, j] is off by at most GRAM_ERROR[i] * GRAM_ERROR[j], the rounding of the
# factorisation included, and column j by at most INPUT_ERROR[j].
(
    DECISION,  # given: UNDECIDED leaves the column to the rank test
    PENALTY,  # the ridge
    NORM,  # of the column before shifting
    RANK_TOLERANCE,  # how much of that norm may be input rounding
    INVERSE_HIGH,  # D⁻¹, with 0 for an aliased column
    INVERSE_LOW,
    COEF,  # in the data's units
    COEF_LOW,
    UNIT_SE,  # the standard error in the data's units, for a residual variance of 1 in working ones
    UNIT_VARIANCE,  # the diagonal of (XᵀX)⁻¹
    RECORD_GRAM_ERROR,  # the record's GRAM_ERROR, a squared norm
    RECORD_INPUT_ERROR,  # the record's INPUT_ERROR, a ratio
    # From here on, only the first cell of the row is used.
    WHITENED_GRAM_ERROR,  # ‖D^-½ |L⁻¹| GRAM_ERROR‖², over the predictors eliminated so far
    WHITENED_INPUT_ERROR,  # the same of INPUT_ERROR
    NOBS,
    RANK,
    SUSPECTS,  # columns that failed the rank test, which a second pass has yet to confirm
    RSS,
    MSS,
    VARIANCE_ERROR,  # a bound on the relative error of variances
    EFFECT_ERROR,  # a bound on ‖X(b - exact b)‖, which is the error of the effects Qᵀy
    RSS_ERROR,
    RSS_FLOOR,  # the RSS that rounding y would cause, or more if more is given
    VARIANCE_ALLOWANCE,  # given: by how much VARIANCE_ERROR may exceed its goal
    COEF_ERROR,  # a bound on the relative error of any coefficient
    STATUS,
    STAT_ROWS,
) = range(5, 32)
# For a stack of fits, each cell of `factors` and `stats` is a vector, with one fit in each lane.
UNDECIDED, KEEP, DROP = 0.0, 1.0, 2.0
# STATUS is a sum of these. A bound is short if it misses its goal below.
RANK_UNCONFIRMED, RSS_SHORT, BOUND_SHORT = 1, 2, 4
# A fit in a stack may also have these.
DEGENERATE = 8  # a coefficient, an error or R² is undefined
SKIPPED = 16  # it has too few rows to be solved
NEAR_PERFECT = 32  # its residuals may be no more than the rounding of y

# What the bounds must reach, with room to spare under the promised 14 and 12 digits.
COEF_GOAL = 4e-15
VARIANCE_GOAL = 2e-13
SMALL_SHARE = 1e-6  # a coefficient that contributes less of ‖y‖ is measured against this

BAD_ROW = -1  # returned for infinity or an impossible weight


class StackModel(NamedTuple):
    """What all the fits of a stack share."""

    columns: np.ndarray  # the dense columns to regress, with the response last
    baselines: np.ndarray  # the dense columns that mark each category's baseline
    has_intercept: bool
    ridge: float
    weighting: int
    has_errors: bool
    errors_are_known: bool
    min_nobs: int
    on_residuals: bool = False  # they stand in for y, whose `rounding` the outcomes then bring


class Outcomes(NamedTuple):
    """What the kernels write for a stack, with a row for each fit.

    Each array that is written for every fit slows millions of windows, so those are few.
    """

    coef: np.ndarray
    coef_low: np.ndarray  # which predictions need where their terms cancel
    se: np.ndarray
    rss: np.ndarray  # in working units, as is the MSS
    mss: np.ndarray
    residual_norm: np.ndarray  # the root of the RSS, in the user's units
    nobs: np.ndarray
    status: np.ndarray
    lacks_baseline: np.ndarray  # fits × baselines
    # The rest is written only for a fit that is NEAR_PERFECT, and is in the user's units.
    unscaled_se: np.ndarray
    rounding: np.ndarray  # the length of the rounding of y

    @classmethod
    def empty(cls, fits: int, model: StackModel) -> "Outcomes":
        coef, se = np.empty((2, fits, len(model.columns) - 1))
        return cls(
            coef=coef,
            coef_low=np.empty_like(coef),
            se=se,
            rss=np.empty(fits),
            mss=np.empty(fits),
            nobs=np.empty(fits, np.int64),
            status=np.empty(fits, np.uint8),
            lacks_baseline=np.empty((fits, len(model.baselines)), np.uint8),
            unscaled_se=np.empty_like(se),
            residual_norm=np.empty(fits),
            rounding=np.empty(fits),
        )

    @property
    def always_written(self) -> tuple[np.ndarray, ...]:
        """The large arrays that every fit fills."""
        return self.coef, self.coef_low, self.se, self.rss, self.mss, self.residual_norm, self.nobs

    def having(self, flags: int) -> np.ndarray:
        """A mask of the fits whose status has any of these flags."""
        return self.status & flags != 0


class PackedRows(NamedTuple):
    """Rows as floats, with a row of `high` for each dense column."""

    high: np.ndarray
    low: np.ndarray  # read only where the column `has_low`
    has_low: np.ndarray
    input_error: float  # relative, of any column
    root_weights: np.ndarray  # 0 or NaN for a row that no fit uses
    clusters: np.ndarray  # each row's code; empty if the scores are not summed by cluster


class Meat(NamedTuple):
    """How the scores q·e are adjusted and summed before they are squared."""

    power: float  # each residual is divided by this power of 1 - h
    span: int  # they are summed over every run of this many consecutive rows
    singular: float  # a meat of clusters is singular if a standard deviation is this far below all


class RobustFits(NamedTuple):
    """A row for each fit. The last three are written, and `se` only where the goal is met."""

    starts: np.ndarray
    stops: np.ndarray
    responses: np.ndarray  # dense columns
    coef: np.ndarray  # NaN for an aliased column
    se: np.ndarray  # with no small-sample factor
    nobs: np.ndarray  # 0 unless the goal is met
    n_clusters: np.ndarray


class PenalisedModel(NamedTuple):
    """p centred columns and the response. The first four are double-double."""

    gram: np.ndarray  # room for a square, with the rows that have been formed so far
    means: np.ndarray  # zeros if there is no intercept
    ridge: np.ndarray  # what each slope's square is multiplied by
    lasso: np.ndarray  # what each slope's size is multiplied by, for a penalty of 1
    row_of: np.ndarray  # where in `gram` each column's row is, or -1
    tolerances: np.ndarray  # how much of each column's length may be input rounding
    positive: bool
    noise: float  # a bound on the error of any cell of `gram`
    goal: float  # the error of a slope that is small enough


class PathOutcomes(NamedTuple):
    """What the kernel writes, with a row for each penalty."""

    coef: np.ndarray  # the high parts and the low parts, each with the intercept last
    rss: np.ndarray
    error: np.ndarray  # of any slope; infinity if it was not solved
    interchangeable: np.ndarray  # a column that shows the solution not to be unique, or -1

    @classmethod
    def empty(cls, count: int, q: int) -> "PathOutcomes":
        errors = np.full(count, np.inf)
        return cls(np.zeros((count, 2, q)), np.zeros(count), errors, np.full(count, -1))
