"""The columns about their means, wherever they span the constant: with an intercept or not."""

from typing import NamedTuple

import numpy as np

from sumsq.kernels.layout import ALIAS_TOLERANCE
from sumsq.linalg.combinations import lengths
from sumsq.numerics.block import ColumnView
from sumsq.numerics.column_arithmetic import over, parts_of
from sumsq.numerics.projecting import double_double, matmul
from sumsq.numerics.solution import Solution


class CentredColumns(NamedTuple):
    """For columns that were first scaled to length 1. Each array has a row for each of them."""

    coordinates: np.ndarray  # less the mean, in an orthonormal basis: the columns of R
    r_inverse: np.ndarray
    constant: np.ndarray  # the weights that make the constant, if there is no intercept; else 0


def centred_columns(solution: Solution) -> CentredColumns:
    """No column may be aliased. If they do not span the constant, they are left as they are."""
    norms = solution.norm[:-1]
    coordinates = solution.r[int(solution.has_intercept) :, :-1].T
    constant = np.zeros(len(norms))
    if solution.sums is not None:
        weights, rss = _regress_constant(solution, solution.sums)
        tolerances = np.maximum(solution.rank_tolerance[:-1], ALIAS_TOLERANCE * norms)
        rounding = np.abs(weights[0, 0]) @ tolerances
        if rss <= rounding**2:
            coordinates = _less_means(solution, weights)
            takes_part = np.abs(weights[0, 0]) > rounding * lengths(solution.r_inverse)
            constant = np.where(takes_part, weights[0, 0], 0.0)
    return CentredColumns(
        coordinates / norms[:, None], solution.r_inverse * norms[:, None], constant * norms
    )


def _regress_constant(solution: Solution, sums: np.ndarray) -> tuple[np.ndarray, float]:
    """b = L⁻ᵀD⁻¹L⁻¹·XᵀW1 as a double-double row, and its RSS."""
    products, weight_sum = sums[:, :-1, None], sums[:, -1]
    l_inverse = solution.l_inverse[:, :-1, :-1]
    shares = over(ColumnView(*matmul(l_inverse, products)[:, :, 0]), ColumnView(*solution.pivots))
    weights = matmul(parts_of(shares)[:, None], l_inverse)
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
