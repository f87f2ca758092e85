"""Penalised solutions from centred moments, for one penalty or many."""

import itertools
from collections.abc import Sequence

import numpy as np

from sumsq import kernels
from sumsq.kernels import layout
from sumsq.kernels.layout import PathOutcomes, PenalisedModel
from sumsq.numerics.penalised.centred import CentredMoments
from sumsq.numerics.penalised.penalty import Penalty
from sumsq.numerics.penalised.precise_vectors import minus, over, root, times
from sumsq.numerics.projecting import double_double

ALL_DIGITS = 1e-25  # as a goal: it leaves 14 to a small slope, and to an intercept that cancels
_LARGEST = 1e150  # of a penalty on a column of length 1


def spreads_of(moments: CentredMoments, standardize: bool) -> np.ndarray:
    """What each rescaled slope is multiplied by in the penalty."""
    if standardize:
        return root(over(moments.squares, moments.weight_sum))[:, :-1]
    return double_double(moments.scale[:-1])


def lasso_weights(moments: CentredMoments, standardize: bool) -> np.ndarray:
    return times(spreads_of(moments, standardize), moments.weight_sum) * moments.scale[-1]


def ridge_weights(moments: CentredMoments, standardize: bool) -> np.ndarray:
    spreads = spreads_of(moments, standardize) * moments.root_scale
    return times(spreads, spreads)


@np.errstate(all="ignore")  # what leaves float64's range ends with an infinite error
def solve_path(moments: CentredMoments, penalties: Sequence[Penalty], goal: float) -> PathOutcomes:
    """They may differ in `lasso` or in `ridge`. Each starts from the solution of a larger lasso."""
    _, _, standardize, positive = penalties[0]
    lasso, ridge = lasso_weights(moments, standardize), ridge_weights(moments, standardize)
    path = PathOutcomes.empty(len(penalties), len(moments.scale))
    order = sorted(range(len(penalties)), key=lambda m: (penalties[m].ridge, -penalties[m].lasso))
    for value, same_ridge in itertools.groupby(order, lambda m: penalties[m].ridge):
        places = np.array(list(same_ridge))
        lassos = np.array([penalties[m].lasso for m in places], float)
        model = PenalisedModel(
            gram=moments.gram,
            means=moments.means * moments.has_intercept,
            ridge=times(ridge, np.array([[value], [0.0]])) if value else np.zeros_like(ridge),
            lasso=lasso if lassos[0] else np.zeros_like(lasso),
            tolerances=_tolerances(moments),
            positive=bool(positive),
            noise=moments.noise + 4 * len(moments.scale) * layout.UNIT_ROUNDOFF**2,
            goal=goal,
        )
        penalised = [model.ridge[0], model.lasso[0] * lassos[0]]
        if not (np.all(np.array(penalised) < _LARGEST) and model.noise < 1):
            continue
        for precise in (False, True):
            found = _follow(model, lassos, precise)
            for whole, part in zip(path, found, strict=True):
                whole[places] = part
            is_left = found.error == np.inf
            places, lassos = places[is_left], lassos[is_left]
            if not len(places):
                break
    return path


def _tolerances(moments: CentredMoments) -> np.ndarray:
    """As in the rank test: whole numbers have no input rounding, so their mean does not count."""
    of_whole_numbers = layout.ALIAS_TOLERANCE * np.sqrt(moments.gram[0].diagonal())
    return np.maximum(moments.rounding * moments.norms, of_whole_numbers)


def _follow(model: PenalisedModel, lassos: np.ndarray, precise: bool) -> PathOutcomes:
    q = model.gram.shape[1]
    found = PathOutcomes.empty(len(lassos), q)
    lt, work = np.empty_like(model.gram), np.zeros((kernels.active_set.WORK_ROWS, q))
    kernels.active_set.follow_path(model, lassos, precise, lt, work, found)
    return found


@np.errstate(all="ignore")
def least_emptying_lasso(moments: CentredMoments, standardize: bool, positive: bool) -> float:
    """The least lasso at which every slope is 0, rounded up."""
    weights, products = (
        lasso_weights(moments, standardize),
        moments.gram[:, -1, :-1],
    )
    if not products.size:
        return 0.0
    if standardize and not moments.has_intercept and moments.means[0, :-1][weights[0] == 0].any():
        # A constant column has no penalty, so it serves as the intercept.
        sum_y = times(moments.means[:, -1:], moments.weight_sum)
        products = minus(products, times(moments.means[:, :-1], sum_y))
    signs = 1.0 if positive else np.sign(products[0])
    high, low = over(products * signs, weights)[:, weights[0] > 0]
    return float(np.max(np.where(low > 0, np.nextafter(high, np.inf), high), initial=0.0))
