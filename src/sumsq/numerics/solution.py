"""What solving leaves behind, whichever way it was done."""

import math
import sys
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq.kernels.layout import ALIAS_TOLERANCE, UNIT_ROUNDOFF
from sumsq.numerics.block import ColumnKey

TINY = sys.float_info.min  # smaller floats lose digits


class Solution(NamedTuple):
    """A fit of p columns, with the response as column p.

    Working units keep everything within float64's range: column j is multiplied by scale[j], and
    every row by root_scale times the root of its weight. Only `coef`, `unit_se` and `exact_coef`
    are in the user's units. Arrays with a first axis of 2 hold high and low parts.
    """

    columns: Sequence[ColumnKey]
    scale: np.ndarray
    root_scale: float
    # Row j combines the columns into the part of column j that earlier ones do not explain.
    basis: np.ndarray
    # The upper triangle of those parts' products with the columns. Its diagonal holds the pivots.
    upper: np.ndarray
    kept: np.ndarray  # False for an aliased column
    # Per column, its length and the length of its input rounding.
    norm: np.ndarray
    grain: np.ndarray
    coef: np.ndarray
    unit_se: np.ndarray  # the standard errors if the residual variance were 1 in working units
    nobs: int
    dropped: int
    weight_sum: float | Fraction
    log_weights: float
    rss: float | Fraction
    mss: float | Fraction  # what the model explains beyond the intercept, if it has one
    digits: int
    doubt: float  # a bound on the relative error of variances and leverages
    rss_doubt: float  # the same for the RSS; 0 where that keeps the promise
    exact_coef: list[Fraction | None] | None = None
    # For the pseudo-inverse: bounds on the error of each column's fit on the earlier ones, as
    # lengths, and each column's share of input rounding. None in the exact tier.
    row_errors: np.ndarray | None = None
    tolerances: np.ndarray | None = None
    # With no intercept, Σ w·x for each predictor and then Σ w: enough to find the constant.
    sums: np.ndarray | None = None

    @property
    def rank(self) -> int:
        return self.kept.tobytes().count(1)

    @property
    def pivots(self) -> np.ndarray:
        """The squared lengths of the kept columns' new parts."""
        return self.upper[0].diagonal()[:-1][self.kept]

    @property
    def factor(self) -> np.ndarray:
        """R: each column and the response in orthonormal coordinates. Row 0 feels the shifts."""
        return np.triu(self.upper[0])[:-1][self.kept] / np.sqrt(self.pivots)[:, None]

    @property
    def effects(self) -> np.ndarray:
        """The response in orthonormal coordinates. An intercept's entry depends on the shifts."""
        return self.upper[0, :-1, -1][self.kept] / np.sqrt(self.pivots)

    @property
    def contrasts(self) -> np.ndarray:
        """R⁻¹: row j turns the effects into working coefficient j."""
        return self.basis[0, :-1, :-1][self.kept].T / np.sqrt(self.pivots)

    @property
    def rounding(self) -> float:
        """The length of the response's rounding. Whole numbers have only that of the arithmetic."""
        norm, grain = float(self.norm[-1]), float(self.grain[-1])
        return UNIT_ROUNDOFF * min(norm, max(grain / ALIAS_TOLERANCE, norm * 1e-8))

    @property
    def rss_is_rounding(self) -> bool:
        return self.rss <= self.rounding**2

    def involved(self, row: int) -> np.ndarray:
        """Which columns take part in explaining an aliased one, by more than rounding."""
        weights = np.abs(self.basis[0, row, :row])
        return weights * self.norm[:row] > weights @ self.grain[:row] + self.grain[row]


def rounded(number: Fraction | float) -> float:
    """The nearest float, or infinity."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
