"""Sums over rows of computed values, such as scores. The rows lie along the last axis."""

from collections.abc import Sequence

import numpy as np

from sumsq import kernels
from sumsq.linalg.factorization import Factorization
from sumsq.linalg.whitening import WhitenedRows
from sumsq.numerics.block import block_of
from sumsq.numerics.factoring import factor
from sumsq.numerics.moments import Moments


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
        """The Cholesky factor: a square matrix that gives the sum when times its transpose."""
        width = self._moments.dense - 1
        if not self._moments.nobs:
            return np.zeros((width, width))
        ldl = factor(self._moments.record, np.append(np.arange(1, width + 1), -1))
        l_d = np.triu(ldl.d_lt[0, :-1, :-1]).T
        return l_d * np.sqrt(ldl.inverse_pivots[:-1]) / ldl.scale[:-1, None]

    def regress(self, response: int, predictors: Sequence[int]) -> Factorization:
        """An auxiliary regression. The values count from 1, and 0 is the constant."""
        columns = [*predictors, response]
        ldl = factor(self._moments.record, np.array(columns), centred=columns[0] == 0)
        return Factorization(ldl.solution(self._moments, columns))
