"""The error of each fold under the fits of the other folds, from the folds' moments alone."""

from collections.abc import Sequence

import numpy as np

from sumsq.kernels.layout import UNIT_ROUNDOFF
from sumsq.numerics.block import ColumnKey
from sumsq.numerics.moments import Moments
from sumsq.numerics.penalised.centred import CentredMoments
from sumsq.numerics.penalised.centred_gram import lower_bands
from sumsq.numerics.penalised.path_solver import solve_path
from sumsq.numerics.penalised.penalty import Penalty
from sumsq.numerics.penalised.ridge_path import ridge_slopes
from sumsq.numerics.precise_vectors import minus
from sumsq.numerics.projecting import matmul

_GOAL = 1e-10  # the error of a training slope, and the relative error of a held-out sum of squares
_WORST = 1e-6  # a training slope with a larger error is not used


def held_out_squares(
    whole: CentredMoments,
    folds: Sequence[Moments],
    held: int,
    columns: Sequence[ColumnKey],
    penalties: Sequence[Penalty],
) -> np.ndarray:
    """Σ w·e² over one fold for each penalty, in the units of `whole`. NaN where it is too hard."""
    has_intercept, fold = whole.has_intercept, folds[held]
    test = CentredMoments.of(fold, columns, has_intercept, like=whole)
    training = whole.without(test)
    if training is None:
        others = Moments.sum_of([*folds[:held], *folds[held + 1 :]])
        training = CentredMoments.of(others, columns, has_intercept)
    ratios = training.scale / whole.scale

    # Each row is (-b, 1), which combines the columns into e.
    combinations = np.zeros((2, len(penalties), len(columns)))
    combinations[:, :, :-1] = _training_slopes(training, penalties) * (-ratios[:-1] / ratios[-1])
    combinations[0, :, -1] = 1.0
    return _sums_of_squares(test, training.means / ratios, combinations)


def _training_slopes(training: CentredMoments, penalties: Sequence[Penalty]) -> np.ndarray:
    """Double-double, penalties × slopes."""
    slopes = np.full((2, len(penalties), len(training.scale) - 1), np.nan)
    if all(each.is_quadratic for each in penalties):
        slopes[0], slopes[1] = ridge_slopes(training, penalties), 0.0
    if len(left := np.flatnonzero(np.isnan(slopes[0]).any(axis=1))):
        path = solve_path(training, [penalties[m] for m in left.tolist()], _GOAL)
        found = path.coef[:, :, :-1].transpose(1, 0, 2)
        size = 1 + np.abs(found[0]).sum(axis=1)
        slopes[:, left] = np.where((path.error <= _WORST * size)[:, None], found, np.nan)
    return slopes


def _sums_of_squares(
    test: CentredMoments, means: np.ndarray, combinations: np.ndarray
) -> np.ndarray:
    """vᵀCv + Σw·(vᵀd)², where d is the gap between the fold's means and the training `means`."""
    used, weight_sum = np.flatnonzero(combinations[0].any(axis=0)), test.weight_sum[0, 0]
    combinations = combinations.take(used, axis=2)
    high, gaps = combinations[0], minus(test.means, means)[:, used] * test.has_intercept
    squares = weight_sum * (high @ gaps[0]) ** 2
    for start, stop, band in lower_bands(test.gram, used):
        band[:, :start] *= 2  # for their mirror images above the diagonal
        squares += np.einsum("mj,mj->m", high[:, :stop] @ band.T, high[:, start:stop])

    lengths = np.sqrt(test.diagonal[used] + weight_sum * gaps[0] ** 2)
    cancels = UNIT_ROUNDOFF * (np.abs(high) @ lengths) ** 2 > _GOAL * squares
    if cancels.any():
        gram_and_gaps = np.concatenate([test.gram.cells(used, used), gaps[:, :, None]], axis=2)
        for m in np.flatnonzero(cancels):
            combination = combinations[:, m : m + 1]
            products = matmul(combination, gram_and_gaps)
            about_mean = matmul(products[:, :, :-1], combination.transpose(0, 2, 1))[0, 0, 0]
            squares[m] = max(about_mean, 0.0) + weight_sum * products[0, 0, -1] ** 2
    return squares
