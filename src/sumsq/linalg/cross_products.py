"""Sums over rows of computed values, such as scores. The rows lie along the last axis."""

from collections.abc import Sequence

import numpy as np

from sumsq import kernels
from sumsq.linalg.factorization import Factorization
from sumsq.linalg.whitening import WhitenedRows
from sumsq.numerics.block import block_of
from sumsq.numerics.factoring import LDL, factor
from sumsq.numerics.moments import Moments

_NEGLIGIBLE = 1e-24  # of a sum of squares


def add_by_key(totals: np.ndarray, keys: np.ndarray, values: np.ndarray) -> None:
    """Add values[:, r] to totals[keys[r]], for each row r whose last value is not NaN."""
    kernels.combine.scatter(totals, keys, values)


def add_scores_by_key(totals: np.ndarray, keys: np.ndarray, rows: WhitenedRows) -> None:
    """Add each used row's score q·e, and then a 1 that counts it, to totals[keys[r]]."""
    values = np.ascontiguousarray(rows.whitened)
    kernels.combine.scatter_scores(
        totals, keys.astype(np.int64, copy=False), values, rows.residuals
    )


class CrossProducts:
    """Σ v·vᵀ over the rows with no NaN, to as many digits as a fit's own Gram matrix.

    So a small variance survives beside a large one.
    """

    def __init__(self, width: int) -> None:
        self._moments = Moments(width + 1)

    @classmethod
    def of(cls, values: np.ndarray) -> "CrossProducts":
        return cls(len(values)).add(values)

    def add(self, values: np.ndarray) -> "CrossProducts":
        self._moments.add(block_of(values))
        return self

    def __add__(self, other: "CrossProducts") -> "CrossProducts":
        total = CrossProducts.__new__(CrossProducts)
        total._moments = self._moments + other._moments
        return total

    def root(self) -> np.ndarray:
        """A square matrix that gives the sum when times its transpose.

        It is the Cholesky factor, unless the sum is singular and needs pivoting.
        """
        moments, width = self._moments, self._moments.dense - 1
        if not moments.nobs:
            return np.zeros((width, width))
        ldl = factor(moments.record, np.array([*range(1, width + 1), -1]))
        if ldl.rank == width:
            return _lower_factor(ldl)
        # After a pivot that is only rounding, the rank test can drop a value that has much left.
        gram = moments.record[1 : width + 1, 1 : width + 1]
        is_lost = np.abs(ldl.d_lt[0].diagonal()[:-1]) > _NEGLIGIBLE * gram.diagonal()
        if not is_lost[~ldl.kept].any():
            return _lower_factor(ldl)
        order = _largest_pivots_first(gram)
        return _lower_factor(factor(moments.record, np.append(order + 1, -1)))[np.argsort(order)]

    def regress(self, response: int, predictors: Sequence[int]) -> Factorization:
        """An auxiliary regression. The values count from 1, and 0 is the constant."""
        columns = [*predictors, response]
        ldl = factor(self._moments.record, np.array(columns), centred=columns[0] == 0)
        return Factorization(ldl.solution(self._moments, columns))


def _lower_factor(ldl: LDL) -> np.ndarray:
    d_lt = ldl.d_lt[0, :-1, :-1]
    places = np.arange(len(d_lt))
    l_d = np.where(places[:, None] >= places, d_lt.T, 0.0)
    return l_d * np.sqrt(ldl.inverse_pivots[:-1]) / ldl.scale[:-1, None]


def _largest_pivots_first(gram: np.ndarray) -> np.ndarray:
    """The order of a pivoted Cholesky factor of the correlations. It reads the lower triangle."""
    from scipy.linalg.lapack import dpstrf

    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    _, order, _, _ = dpstrf(gram / norms / norms[:, None], lower=True)
    return np.asarray(order, np.int64) - 1
