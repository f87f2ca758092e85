"""Penalised solutions from centred moments, for one penalty or many."""

from collections.abc import Sequence

import numpy as np

from sumsq import kernels
from sumsq.kernels import layout
from sumsq.kernels.layout import PathOutcomes, PenalisedModel
from sumsq.numerics.penalised.centred import CentredMoments
from sumsq.numerics.penalised.penalty import Penalty
from sumsq.numerics.precise_vectors import minus, over, root, times
from sumsq.numerics.projecting import double_double

ALL_DIGITS = 1e-25  # as a goal: it leaves 14 to a small slope, and to an intercept that cancels
_LARGEST = 1e150  # of a penalty on a column of length 1
_LEAST_ROWS = 32  # of the Gram matrix, that are formed at once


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


class _FormedRows:
    """The rows of a Gram matrix that the search has needed so far, in the order of their coming."""

    def __init__(self, moments: CentredMoments) -> None:
        q = len(moments.scale)
        self._moments, self._count = moments, 0
        self.gram, self.row_of = np.empty((2, q, q)), np.full(q, -1)
        self._form(np.arange(q) if q <= _LEAST_ROWS else np.array([q - 1]))

    def _form(self, columns: np.ndarray) -> None:
        start, self._count = self._count, self._count + len(columns)
        self.gram[:, start : self._count] = self._moments.rows(columns)
        self.row_of[columns] = np.arange(start, self._count)

    def form_more(self, excess: np.ndarray) -> None:
        """Those of the columns that are nearest to entering."""
        lacking = np.flatnonzero(self.row_of < 0)
        nearest = np.argsort(-excess[lacking], kind="stable")[: max(_LEAST_ROWS, self._count // 4)]
        self._form(lacking[np.sort(nearest)])


@np.errstate(all="ignore")  # what leaves float64's range ends with an infinite error
def solve_path(moments: CentredMoments, penalties: Sequence[Penalty], goal: float) -> PathOutcomes:
    """They may differ in `lasso` or in `ridge`. Each starts from the solution of a larger lasso."""
    standardize, positive = penalties[0].standardize, penalties[0].positive
    q, rows = len(moments.scale), _FormedRows(moments)
    all_lassos = np.array([each.lasso for each in penalties], float)
    all_ridges = np.array([each.ridge for each in penalties], float)
    none = np.zeros((2, q - 1))
    lasso = lasso_weights(moments, standardize) if all_lassos.any() else none
    ridge = ridge_weights(moments, standardize) if all_ridges.any() else none

    path, order = PathOutcomes.empty(len(penalties), q), np.argsort(-all_lassos, kind="stable")
    for value in set(all_ridges.tolist()):
        places = order[all_ridges[order] == value]
        largest = all_lassos[places[0]]
        model = PenalisedModel(
            gram=rows.gram,
            means=moments.means * moments.has_intercept,
            ridge=times(ridge, np.array([[value], [0.0]])) if value else none,
            lasso=lasso if largest else none,
            row_of=rows.row_of,
            tolerances=_tolerances(moments),
            positive=bool(positive),
            noise=moments.noise + 4 * q * layout.UNIT_ROUNDOFF**2,
            goal=goal,
        )
        heaviest = np.maximum(model.ridge[0], model.lasso[0] * largest).max(initial=0)
        if not (heaviest < _LARGEST and model.noise < 1):
            continue
        for precise in (False, True):
            found = _follow(model, rows, all_lassos[places], precise)
            for whole, part in zip(path, found, strict=True):
                whole[places] = part
            places = places[found.error == np.inf]
            if not len(places):
                break
    return path


def _tolerances(moments: CentredMoments) -> np.ndarray:
    """As in the rank test: whole numbers have no input rounding, so their mean does not count."""
    of_whole_numbers = layout.ALIAS_TOLERANCE * np.sqrt(moments.diagonal)
    return np.maximum(moments.rounding * moments.norms, of_whole_numbers)


def _follow(
    model: PenalisedModel, rows: _FormedRows, lassos: np.ndarray, precise: bool
) -> PathOutcomes:
    active_set, q = kernels.active_set, len(rows.row_of)
    found, reached = PathOutcomes.empty(len(lassos), q), 0
    lt, work = np.empty_like(model.gram), np.zeros((active_set.WORK_ROWS, q))
    while True:
        reached, cause = active_set.follow_path(model, lassos, reached, precise, lt, work, found)
        if cause != active_set.LACKS_ROW:
            return found
        rows.form_more(work[active_set.EXCESS_ROW])


@np.errstate(all="ignore")
def least_emptying_lasso(moments: CentredMoments, standardize: bool, positive: bool) -> float:
    """The least lasso at which every slope is 0, rounded up."""
    weights, products = lasso_weights(moments, standardize), moments.with_response()[:, :-1]
    if not products.size:
        return 0.0
    if standardize and not moments.has_intercept and moments.means[0, :-1][weights[0] == 0].any():
        # A constant column has no penalty, so it serves as the intercept.
        sum_y = times(moments.means[:, -1:], moments.weight_sum)
        products = minus(products, times(moments.means[:, :-1], sum_y))
    signs = 1.0 if positive else np.sign(products[0])
    high, low = over(products * signs, weights)[:, weights[0] > 0]
    return float(np.max(np.where(low > 0, np.nextafter(high, np.inf), high), initial=0.0))
