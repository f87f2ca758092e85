"""What solving leaves behind, whichever way it was done."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple, Protocol

import numpy as np

from sumsq.kernels.layout import ALIAS_TOLERANCE, UNIT_ROUNDOFF
from sumsq.numerics.block import ColumnKey


class Provenance(NamedTuple):
    """Where each predictor's values come from, which tells what was rounded apart from what."""

    is_computed: np.ndarray  # a power, a product or a function of the data's own columns
    is_operand: np.ndarray  # the data's own values, which some computed column reads too
    main_effect: np.ndarray  # for x:g[b] the position of x, if the model has it; else its own

    def take(self, positions: Sequence[int]) -> "Provenance":
        places = {position: place for place, position in enumerate(positions)}
        chosen = list(positions)
        main_effects = [places.get(j, place) for place, j in enumerate(self.main_effect[chosen])]
        return Provenance(
            self.is_computed[chosen], self.is_operand[chosen], np.array(main_effects, int)
        )


class Regression(Protocol):
    """The columns to regress."""

    @property
    def columns(self) -> Sequence[ColumnKey]:
        """The predictors, with any intercept first, and then the response."""

    @property
    def provenance(self) -> Provenance: ...


class DependencyBounds(NamedTuple):
    """What the minimum norm must know of a double-double solution, for each column."""

    fit_errors: np.ndarray  # bounds on the length of the error in its fit on the earlier columns
    rounding: np.ndarray  # the share of it that is input rounding


class ProjectedColumns(NamedTuple):
    """The columns of a second stage, as combinations of those of a block."""

    columns: Sequence[ColumnKey]  # the predictors, the instruments and the response
    scale: np.ndarray
    lengths: np.ndarray
    fitted: np.ndarray  # double-double, with a row for each predictor and for the response
    first_stage: "Solution"  # any one: they all have the same predictors


class Solution(NamedTuple):
    """The Gram matrix of p columns and the response, factored as LDLᵀ.

    Only `coef`, `unscaled_se` and `exact_coef` are in the user's units.
    """

    columns: Sequence[ColumnKey]
    scale: np.ndarray
    root_scale: float
    # Row j combines the columns into what the earlier ones leave of column j: the last row is
    # (-b, 1). Both are double-double.
    l_inverse: np.ndarray
    d_lt: np.ndarray  # only its upper triangle counts; the diagonal holds the pivots
    kept: np.ndarray  # False for an aliased column
    norm: np.ndarray  # each column's length
    rank_tolerance: np.ndarray  # how much of that length may be input rounding
    coef: np.ndarray
    unscaled_se: np.ndarray  # the standard errors if σ were 1 in working units
    nobs: int
    dropped: int
    weight_sum: float | Fraction
    log_weights: float
    rss: float | Fraction
    mss: float | Fraction  # what the model explains beyond the intercept, if it has one
    digits: int
    variance_error: float  # a bound on the relative error of variances and leverages
    rss_error: float  # the same for the RSS; 0 where that keeps the promise
    exact_coef: list[Fraction | None] | None = None
    sums: np.ndarray | None = None  # with no intercept: each predictor's Σ w·x, and then Σ w
    bounds: DependencyBounds | None = None  # with aliased columns, outside the exact tier
    is_minimum_norm: bool = False  # then the kept rows of L⁻¹ reach into the aliased columns
    absorbed: int = 0  # the rank of the effects that were swept out of every column
    tss: float | Fraction | None = None  # the total sum of squares, unless it is mss + rss
    tss_within: float | Fraction | None = None  # the same, of the demeaned response
    # The Gram matrix of a second stage is that of these. A saved model does not keep them.
    projected: ProjectedColumns | None = None
    interchangeable: int | None = None  # a column that shows a penalised fit not to be unique

    @property
    def has_factors(self) -> bool:
        """A lasso has only the last row of L⁻¹, which holds its coefficients."""
        return bool(self.d_lt.size)

    @property
    def has_intercept(self) -> bool:
        return self.columns[0] == 0

    @property
    def rank(self) -> int:
        return self.kept.tobytes().count(1)  # far quicker than a sum, for a small fit

    @property
    def working_coef(self) -> np.ndarray:
        return 0.0 - self.l_inverse[0, -1, :-1]

    @property
    def pivots(self) -> np.ndarray:
        """The kept columns' entries of D, in double-double."""
        return self.d_lt.diagonal(axis1=1, axis2=2)[:, :-1][:, self.kept]

    @property
    def root_pivots(self) -> np.ndarray:
        """The diagonal of R."""
        return np.sqrt(self.d_lt[0].diagonal()[:-1][self.kept])

    @property
    def r(self) -> np.ndarray:
        """R = D^½·Lᵀ, of X = QR, with Qᵀy as its last column.

        With an intercept, row 0 is that of columns which were shifted by a constant.
        """
        return np.triu(self.d_lt[0])[:-1][self.kept] / self.root_pivots[:, None]

    @property
    def column_lengths(self) -> np.ndarray:
        """Those of the columns as blocks have them. `norm` is from before any demeaning."""
        return np.sqrt(np.square(self.r).sum(axis=0)) if self.absorbed else self.norm

    @property
    def effects(self) -> np.ndarray:
        """Qᵀy, the last column of `r`."""
        return self.d_lt[0, :-1, -1][self.kept] / self.root_pivots

    @property
    def r_inverse(self) -> np.ndarray:
        """R⁻¹ = L⁻ᵀ·D^-½, p × rank: row j turns the effects into coefficient j."""
        return self.l_inverse[0, :-1, :-1].compress(self.kept, axis=0).T / self.root_pivots

    def explainers(self, column: int) -> np.ndarray:
        """A mask of the predictors that explain more of an aliased one than rounding does."""
        weights = np.abs(self.l_inverse[0, column, :-1])
        is_large = weights * self.norm[:-1] > weights @ self.rank_tolerance[:-1]
        is_large[column:] = False
        return is_large


def response_rounding(norm: float, rank_tolerance: float) -> float:
    """The length of the rounding of y. Whole numbers have only that of the arithmetic."""
    return UNIT_ROUNDOFF * min(norm, max(rank_tolerance / ALIAS_TOLERANCE, norm * 1e-8))


def digits_for(relative_error: float) -> int:
    if relative_error < 6e-16:
        return 15
    return int(-math.log10(min(1.0, relative_error + 2 * UNIT_ROUNDOFF)))


def rounded(number: Fraction | float) -> float:
    """The nearest float, or infinity."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
