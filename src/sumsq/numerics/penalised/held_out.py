"""The error of each fold under the fits of the other folds, from the folds' moments alone."""

from collections.abc import Sequence

import numpy as np

from sumsq.kernels.layout import UNIT_ROUNDOFF
from sumsq.numerics.block import ColumnKey
from sumsq.numerics.moments import Moments
from sumsq.numerics.penalised.centred import CentredMoments
from sumsq.numerics.penalised.path_solver import ridge_weights, solve_path
from sumsq.numerics.penalised.penalty import Penalty
from sumsq.numerics.penalised.precise_vectors import minus
from sumsq.numerics.projecting import matmul

_GOAL = 1e-10  # the error of a training slope, and the relative error of a held-out sum of squares
_WORST = 1e-6  # a training slope with a larger error is not used
_LARGEST_CONDITION = 1e8  # at which the eigenvectors serve for a ridge


def held_out_squares(
    whole: CentredMoments,
    folds: Sequence[Moments],
    held: int,
    columns: Sequence[ColumnKey],
    penalties: Sequence[Penalty],
) -> np.ndarray:
    """Σ w·e² over one fold for each penalty, in the units of `whole`. NaN where it is too hard."""
    has_intercept, fold = whole.has_intercept, folds[held]
    training = whole.without(CentredMoments.of(fold, columns, has_intercept, like=whole))
    if training is None:
        others = Moments.sum_of([*folds[:held], *folds[held + 1 :]])
        training = CentredMoments.of(others, columns, has_intercept)
    slopes = _training_slopes(training, penalties)
    ratios = training.scale / whole.scale
    combinations = np.pad(-slopes * (ratios[:-1] / ratios[-1]), ((0, 0), (0, 0), (0, 1)))
    combinations[0, :, -1] = 1.0  # each row now combines the columns into e
    means = training.means / ratios
    del training

    used = np.flatnonzero(combinations[0].any(axis=0))
    like = whole._replace(scale=whole.scale[used])
    test = CentredMoments.of(fold, [columns[j] for j in used.tolist()], has_intercept, like)
    return _sums_of_squares(test, means[:, used], combinations[:, :, used])


def _training_slopes(training: CentredMoments, penalties: Sequence[Penalty]) -> np.ndarray:
    """Double-double, penalties × slopes."""
    slopes = np.full((2, len(penalties), len(training.scale) - 1), np.nan)
    if not any(each.lasso or each.positive for each in penalties):
        slopes[0], slopes[1] = _ridge_slopes(training, penalties), 0.0
    if len(left := np.flatnonzero(np.isnan(slopes[0]).any(axis=1))):
        path = solve_path(training, [penalties[m] for m in left.tolist()], _GOAL)
        found = path.coef[:, :, :-1].transpose(1, 0, 2)
        size = 1 + np.abs(found[0]).sum(axis=1)
        slopes[:, left] = np.where((path.error <= _WORST * size)[:, None], found, np.nan)
    return slopes


@np.errstate(all="ignore")
def _ridge_slopes(training: CentredMoments, penalties: Sequence[Penalty]) -> np.ndarray:
    """With C = V·diag(d)·Vᵀ, every ridge is b = V·(Vᵀc / (d + λ)). NaN where that loses digits."""
    p = len(training.scale) - 1
    gram, ridges = training.gram[0], np.array([each.ridge for each in penalties])
    weights = ridge_weights(training, penalties[0].standardize)[0]
    units = np.where(gram.diagonal()[:p] > 0, weights**-0.5, 0.0)
    scaled = gram[:p, :p] * units * units[:, None]
    if not (p and np.isfinite(scaled).all() and training.noise < UNIT_ROUNDOFF):
        return np.full((len(ridges), p), np.nan)
    values, vectors = np.linalg.eigh(scaled)
    shrunk = (gram[p, :p] * units) @ vectors / (values + ridges[:, None])
    is_safe = values[-1] + ridges <= _LARGEST_CONDITION * (values[0] + ridges)
    return np.where(is_safe[:, None], shrunk @ vectors.T * units, np.nan)


def _sums_of_squares(
    test: CentredMoments, means: np.ndarray, combinations: np.ndarray
) -> np.ndarray:
    """vᵀCv + Σw·(vᵀd)², where d is the gap between the fold's means and the training `means`."""
    q, weight_sum = len(test.scale), test.weight_sum[0, 0]
    gram, gaps = test.gram, minus(test.means, means) * test.has_intercept
    high = combinations[0]
    squares = np.einsum("mj,mj->m", high @ gram[0], high) + weight_sum * (high @ gaps[0]) ** 2

    lengths = np.sqrt(gram[0].diagonal() + weight_sum * gaps[0] ** 2)
    cancels = UNIT_ROUNDOFF * (np.abs(high) @ lengths) ** 2 > _GOAL * squares
    for m in np.flatnonzero(cancels):
        combination = combinations[:, m : m + 1]
        products = matmul(combination, np.concatenate([gram, gaps[:, :, None]], axis=2))
        about_mean = matmul(products[:, :, :q], combination.transpose(0, 2, 1))[0, 0, 0]
        squares[m] = max(about_mean, 0.0) + weight_sum * products[0, 0, q] ** 2
    return squares
