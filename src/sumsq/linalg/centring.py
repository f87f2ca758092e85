"""The columns about their means, wherever they span the constant: with an intercept or not."""

import numpy as np

from sumsq.kernels.layout import ALIAS_TOLERANCE
from sumsq.linalg.combinations import lengths
from sumsq.numerics.precise_vectors import over
from sumsq.numerics.projecting import double_double, matmul
from sumsq.numerics.solution import Solution


class CentredColumns:
    """No column may be aliased. If they do not span the constant, they are left as they are.

    Each array has a row for each column, in a unit of that column's own.
    """

    def __init__(self, solution: Solution) -> None:
        self._solution, norms = solution, solution.norm[:-1]
        self.coordinates = solution.r[int(solution.has_intercept) :, :-1].T  # the columns of R
        self.r_inverse = solution.r_inverse
        self.shares = np.zeros(len(norms))  # the length that each adds to the constant
        if solution.sums is None:
            return
        self._weights, rss = _regress_constant(solution, solution.sums)
        sizes = np.abs(self._weights[0, 0])
        rounding = sizes @ np.maximum(solution.rank_tolerance[:-1], ALIAS_TOLERANCE * norms)
        if rss <= rounding**2:
            self.coordinates = _less_means(solution, self._weights)
            self.shares = np.where(sizes > rounding * lengths(self.r_inverse), sizes * norms, 0.0)

    def r_inverse_without(self, baseline: int) -> np.ndarray:
        """R⁻¹ of the same model, with an intercept in place of one column that has a share."""
        weights, solution = self._weights[:, 0], self._solution
        contrasts = double_double(np.eye(weights.shape[1]))
        contrasts[:, :, baseline] -= over(weights, weights[:, [baseline]])
        l_inverse = solution.l_inverse[:, :-1, :-1]
        return matmul(contrasts, l_inverse.transpose(0, 2, 1))[0] / np.sqrt(solution.pivots[0])


def _regress_constant(solution: Solution, sums: np.ndarray) -> tuple[np.ndarray, float]:
    """b = L⁻ᵀD⁻¹L⁻¹·XᵀW1 as a double-double row, and its RSS."""
    products, weight_sum = sums[:, :-1, None], sums[:, -1]
    l_inverse = solution.l_inverse[:, :-1, :-1]
    shares = over(matmul(l_inverse, products)[:, :, 0], solution.pivots)
    weights = matmul(shares[:, None], l_inverse)
    return weights, float(np.sum(weight_sum - matmul(weights, products)[:, 0, 0]))


def _less_means(solution: Solution, constant: np.ndarray) -> np.ndarray:
    roots = np.sqrt(solution.pivots[0])
    l_d = np.triu(solution.d_lt[:, :-1, :-1]).transpose(0, 2, 1)
    with_ones = np.concatenate([l_d, matmul(constant, l_d)], axis=1)
    ones = with_ones[0, -1] / roots
    means = ones @ solution.r[:, :-1] / (ones @ ones)
    # In double-double, since a mean may be far larger than the spread.
    subtract = double_double(np.column_stack([np.eye(len(means)), -means]))
    columns = matmul(subtract, with_ones)[0] / roots
    return columns - np.outer(columns @ ones / (ones @ ones), ones)  # the means' own rounding
