"""Variance inflation factors, about the mean wherever the columns span the constant."""

import math

import numpy as np

from sumsq.inference.covariance import length
from sumsq.inference.estimate import Estimate
from sumsq.kernels.combine import DIVIDE
from sumsq.kernels.layout import ALIAS_TOLERANCE
from sumsq.numerics.block import ColumnView
from sumsq.numerics.column_arithmetic import combined, parts_of
from sumsq.numerics.projection import double_double, matmul
from sumsq.numerics.solution import Solution


def inflation_factors(estimate: Estimate) -> np.ndarray:
    """Fox and Monette's generalised factor for each term: det(XₜᵀXₜ)·det((XᵀX)⁻¹ₜₜ).

    For one column that is 1 / (1 − R²). No column may be aliased.
    """
    spec, solution = estimate.spec, estimate.solution
    contrasts = solution.contrasts
    constant = _constant(solution)
    if constant is None:
        columns = solution.factor[spec.formula.intercept :].T
        return np.array([_factor(columns[span], contrasts[span]) for span in spec.term_columns])

    columns = _centred(solution, constant)
    weights = constant[0, 0]
    in_constant = np.abs(weights) > _rounding(solution, weights) * length(contrasts)
    factors = []
    for span in spec.term_columns:
        if not in_constant[span].any():
            factors.append(_factor(columns[span], contrasts[span]))
        elif in_constant[span].sum() < in_constant.sum():
            factors.append(math.inf)  # as with shares: once centred, the others explain it wholly
        else:
            # The term holds the constant, so one of its columns serves as the baseline.
            baseline = max(span, key=lambda j: abs(weights[j]) * solution.norm[j])
            rest = [j for j in span if j != baseline]
            shifts = np.outer(weights[rest] / weights[baseline], contrasts[baseline])
            factors.append(_factor(columns[rest], contrasts[rest] - shifts))
    return np.array(factors)


def _factor(columns: np.ndarray, contrasts: np.ndarray) -> float:
    """From a term's columns in orthonormal coordinates, and its rows of R⁻¹."""
    if not len(columns):
        return math.nan
    return float(np.exp(2 * max(_log_volume(columns) + _log_volume(contrasts), 0.0)))


def _log_volume(rows: np.ndarray) -> float:
    return float(np.log(np.abs(np.diag(np.linalg.qr(rows.T, mode="r")))).sum())


def _rounding(solution: Solution, weights: np.ndarray) -> float:
    """The length of the rounding in X·weights."""
    return np.abs(weights) @ np.maximum(solution.grain, ALIAS_TOLERANCE * solution.norm)[:-1]


def _constant(solution: Solution) -> np.ndarray | None:
    """The row b with X·b = 1, in high and low parts. None with an intercept, or no such b."""
    if solution.sums is None:
        return None
    sums, weight_sum = solution.sums[:, :-1, None], solution.sums[:, -1]
    # Regress the constant on the columns: b = L⁻ᵀD⁻¹L⁻¹·XᵀW1.
    inverse = solution.basis[:, :-1, :-1]
    pivots = solution.upper.diagonal(axis1=1, axis2=2)[:, :-1]
    shares = combined(DIVIDE, ColumnView(*matmul(inverse, sums)[:, :, 0]), ColumnView(*pivots))
    weights = matmul(parts_of(shares)[:, None], inverse)
    rss = np.sum(weight_sum - matmul(weights, sums)[:, 0, 0])
    return weights if rss <= _rounding(solution, weights[0, 0]) ** 2 else None


def _centred(solution: Solution, constant: np.ndarray) -> np.ndarray:
    """Each column less its mean, in orthonormal coordinates."""
    roots = np.sqrt(solution.pivots)
    products = np.triu(solution.upper[:, :-1, :-1]).transpose(0, 2, 1)  # LD
    products = np.concatenate([products, matmul(constant, products)], axis=1)
    ones = products[0, -1] / roots
    means = ones @ solution.factor[:, :-1] / (ones @ ones)
    # In double-double, since a mean may be far larger than the spread.
    subtract = double_double(np.column_stack([np.eye(len(means)), -means]))
    columns = matmul(subtract, products)[0] / roots
    return columns - np.outer(columns @ ones / (ones @ ones), ones)  # the means' own rounding
