"""Variance inflation factors, about the mean wherever the columns span the constant."""

import math

import numpy as np

from sumsq.core.block import Cell
from sumsq.core.projection import matmul, twofold
from sumsq.core.solution import Solution
from sumsq.inference.covariance import length
from sumsq.inference.estimate import Estimate
from sumsq.kernels.layout import ALIAS_TOLERANCE


def inflation_factors(estimate: Estimate) -> np.ndarray:
    """Fox and Monette's generalised factor for each term: det(XₜᵀXₜ)·det((XᵀX)⁻¹ₜₜ).

    For one column that is 1 / (1 − R²). No column may be aliased.
    """
    spec, solution = estimate.spec, estimate.solution
    contrasts = solution.contrasts
    constant = None if spec.formula.intercept else _constant(estimate)
    if constant is None:
        columns = solution.factor[spec.formula.intercept :].T
        return np.array([_factor(columns[span], contrasts[span]) for span in spec.term_columns])

    columns = _centred(solution, constant)
    weights = contrasts @ (constant[0] / np.sqrt(solution.pivots))  # X·weights = 1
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


def _products(solution: Solution) -> np.ndarray:
    """Row j: the products of column j with the orthogonalised columns, in high and low parts."""
    return np.triu(solution.upper[:, :-1, :-1]).transpose(0, 2, 1)


def _constant(estimate: Estimate) -> np.ndarray | None:
    """The constant's products with the orthogonalised columns, or None if they do not span it."""
    spec, solution = estimate.spec, estimate.solution
    for span, contrasts in zip(spec.term_columns, spec.contrasts, strict=True):
        keys = [spec.columns[j] for j in span]
        if not any(contrasts) and all(isinstance(k, Cell) and k.carrier == 0 for k in keys):
            # An indicator for every level: they sum to 1.
            weights = np.zeros((1, solution.rank))
            weights[0, span] = 1 / solution.scale[span]
            return matmul(twofold(weights), _products(solution))[:, 0]
    return None


def _centred(solution: Solution, constant: np.ndarray) -> np.ndarray:
    """Each column less its mean, in orthonormal coordinates."""
    roots = np.sqrt(solution.pivots)
    ones = constant[0] / roots
    means = ones @ solution.factor[:, :-1] / (ones @ ones)
    # In double-double, since a mean may be far larger than the spread.
    subtract = twofold(np.column_stack([np.eye(len(means)), -means]))
    products = np.concatenate([_products(solution), constant[:, None]], axis=1)
    columns = matmul(subtract, products)[0] / roots
    return columns - np.outer(columns @ ones / (ones @ ones), ones)  # the means' own rounding
