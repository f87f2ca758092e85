"""The coefficients of many fits to about 32 digits, and their products with rows.

In a cubic in calendar year, the terms of xᵀb are 1e8 times their sum, so coefficients in float64
would leave a prediction half its digits.
"""

from collections.abc import Sequence

import numpy as np

from sumsq.linalg.factorization import Factorization
from sumsq.linalg.stacked import Solutions
from sumsq.numerics.block import ColumnView
from sumsq.numerics.column_arithmetic import parts_of, plus, times
from sumsq.numerics.projecting import matmul

_CHUNK_ROWS = 1 << 13  # a chunk's temporaries stay in cache
_CHUNK_CELLS = 1 << 17


@np.errstate(all="ignore")
def further_digits(factorization: Factorization) -> np.ndarray:
    """A single fit's row of `Solutions.coef_low`: what its `coef` has no room for."""
    solution = factorization._solution
    # The last row of L⁻¹ is (-b, 1).
    high, low = -solution.l_inverse[:, -1, :-1] * (solution.scale[:-1] / solution.scale[-1])
    return (high - solution.coef) + low


class StackedCoefficients:
    """An aliased column's coefficient is 0. A fit that has none at all gives NaN for every row."""

    def __init__(self, coef: np.ndarray, remainder: np.ndarray) -> None:
        """Both are fits × terms, and add up to the coefficients."""
        self.coef, self.remainder = coef, remainder

    @classmethod
    def of(cls, solutions: Solutions, fits: np.ndarray | slice) -> "StackedCoefficients":
        coef, remainder = solutions.coef[fits], solutions.coef_low[fits]
        is_aliased = np.isnan(coef)
        if is_aliased.any():
            coef = np.where(is_aliased & ~is_aliased.all(axis=1, keepdims=True), 0.0, coef)
        return cls(coef, np.where(np.isfinite(remainder) & ~is_aliased, remainder, 0.0))

    @np.errstate(all="ignore")
    def by_own_fit(
        self, columns: Sequence[ColumnView], fits: np.ndarray, less: ColumnView | None
    ) -> np.ndarray:
        """xᵀb for each row, with the b of its entry in `fits`, and NaN where that is -1.

        `less` is subtracted before the sum is rounded.
        """
        by_term = np.full((len(columns), 2, len(self.coef) + 1), np.nan)  # -1 takes the last
        by_term[:, 0, :-1], by_term[:, 1, :-1] = self.coef.T, self.remainder.T
        found = np.empty(len(fits))
        for start in range(0, len(fits), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            own = fits[rows].astype(np.intp, copy=False)
            total = ColumnView(*np.zeros((2, len(own))))
            for column, coefficients in zip(columns, by_term, strict=True):
                b = ColumnView(*coefficients.take(own, axis=1))
                total = plus(total, times(column.take(rows), b))
            found[rows] = _rounded_difference(parts_of(total), less, rows)
        return found

    @np.errstate(all="ignore")
    def by_every_fit(
        self, columns: Sequence[ColumnView], count: int, less: Sequence[ColumnView]
    ) -> np.ndarray:
        """xᵀb as `count` rows × fits. `less` has no column, one for all, or one for each fit."""
        has_fit = np.isfinite(self.coef).all(axis=1)
        b = np.where(has_fit[:, None], [self.coef, self.remainder], 0.0)
        found = np.empty((count, len(has_fit)))
        step = max(_CHUNK_CELLS // max(*self.coef.shape, 1), 256)
        for start in range(0, count, step):
            rows = slice(start, min(start + step, count))
            x = _as_matrix(columns, rows)
            is_whole = np.isfinite(x[0]).all(axis=0)
            high, low = matmul(b, np.where(is_whole, x, 0.0))
            if less:
                less_high, less_low = _as_matrix(less, rows)
                high, low = high - less_high, low - less_low
            found[rows] = np.where(is_whole & has_fit[:, None], high + low, np.nan).T
        return found


def _rounded_difference(parts: np.ndarray, less: ColumnView | None, rows: slice) -> np.ndarray:
    """Where the high parts are close, their difference is exact (Sterbenz's lemma)."""
    if less is None:
        return parts[0]
    high, low = parts - parts_of(less.take(rows))
    return high + low


def _as_matrix(views: Sequence[ColumnView], rows: slice) -> np.ndarray:
    """High and low parts, as 2 × columns × rows. A view may hold several columns."""
    matrices = [np.empty((2, 0, rows.stop - rows.start))]  # `y ~ 1 | firm` has no columns
    for view in views:
        view = view.take(rows)
        flat = ColumnView(view.high.T.ravel(), None if view.low is None else view.low.T.ravel())
        matrices.append(parts_of(flat).reshape(2, -1, len(view.high)))
    return np.concatenate(matrices, axis=1)
