"""Minimise ½·bᵀ(C + R)b - cᵀb + λ·Σ tⱼ|bⱼ| by an active-set method.

It is Lawson and Hanson's (1974), with signs (Osborne, Presnell and Turlach, 2000). With the
gradient g = c - (C + R)b, the optimum has gⱼ = λ·tⱼ·sign(bⱼ) where bⱼ ≠ 0, and |gⱼ| <= λ·tⱼ
elsewhere. Columns that break the second condition enter, and Newton steps restore the first. A
column leaves when its slope reaches 0 on the way.

The columns have lengths near 1. Once the set stands still, the gradient is formed in double-double
and the same steps serve as iterative refinement.

Only the rows of C for columns that enter are read. The search pauses when it lacks one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sumsq.kernels import layout, updating
from sumsq.kernels.double_double import (
    add,
    add_product,
    fetch,
    matrix_planes,
    multiply,
    normalised,
    put,
    reciprocal,
    starting_at,
    times,
)
from sumsq.kernels.jit import inlined, inner, kernel
from sumsq.kernels.simd import integers, pointer
from sumsq.kernels.updating import UpdatedFactors

_U = layout.UNIT_ROUNDOFF
_LEAST_PIVOT = 1e-11  # that factors in float64 can work with
_FLOAT_MARGIN = 1e-12  # a float64 gradient must pass its limit by this for a column to enter
_TIE = 1e-12  # a gradient this near its limit is at it, but for the rounding of the inputs
_MOST_IDLE_ROUNDS = 12
TOO_HARD, LACKS_ROW = -1, -2  # these stand in place of a count of columns

WORK_ROWS = 15  # `follow_path` lays out the search in them: six pairs, and three single ones
EXCESS_ROW = 13


class _Search(NamedTuple):
    """The problem and the state of its solution, as pointers. Most have an entry for each slope."""

    gram: Any  # rows of C, with c as that of column p
    row_of: Any
    p: int
    ridge: Any  # the diagonal of R
    limits: Any  # λ·t
    tolerances: Any  # how much of a column's length may be input rounding
    positive: bool
    slopes: Any
    signs: Any  # 0 for a column that is not active
    gradient: Any
    excess: Any  # |g| - λ·t
    active: Any  # the columns, in the order of the factors
    factors: UpdatedFactors
    work: Any
    spare: Any


@inlined
def _is_unpenalised(search: _Search, j: int) -> bool:
    return bool(search.limits[0][j] == 0.0 and search.ridge[0][j] == 0.0)


@inlined
def _may_cross_zero(search: _Search, j: int) -> bool:
    return bool(search.limits[0][j] == 0.0 and not search.positive)


@inner
def _form_gradient(search: _Search, k: int, precise: bool) -> None:
    gradient, p = search.gradient, search.p
    products = starting_at(search.gram, (search.row_of[p], 0))
    for j in range(p):
        put(gradient, j, fetch(products, j))
    for i in range(k):
        j = search.active[i]
        minus_slope = times(fetch(search.slopes, j), -1.0)
        row = starting_at(search.gram, (search.row_of[j], 0))
        updating.add_multiple(gradient, row, p, minus_slope, precise)
        with_ridge = add_product(fetch(gradient, j), minus_slope, fetch(search.ridge, j))
        put(gradient, j, normalised(with_ridge))


@inner
def _measure_excess(search: _Search) -> None:
    for j in range(search.p):
        gradient = fetch(search.gradient, j)
        if gradient[0] < 0.0 and not search.positive:
            gradient = times(gradient, -1.0)
        excess = add(gradient, times(fetch(search.limits, j), -1.0))[0]
        search.excess[j] = -math.inf if search.signs[j] else excess


@inner
def _pivot_of(search: _Search, k: int, j: int) -> tuple[Any, float]:
    """What the active columns leave of column j's squares, and the length that counts as none.

    Its row of L is left in `work`.
    """
    work, spare = search.work, search.spare
    row = starting_at(search.gram, (search.row_of[j], 0))
    for i in range(k):
        put(work, i, fetch(row, search.active[i]))
    explained = updating.solve_forward(search.factors, k, work)
    pivot = add(add(fetch(row, j), fetch(search.ridge, j)), times(explained, -1.0))
    if not search.factors.precise:
        return pivot, math.sqrt(_LEAST_PIVOT)
    for i in range(k):  # the rank test of ldl.py
        put(spare, i, fetch(work, i))
    updating.solve_backward(search.factors, k, spare)
    negligible = search.tolerances[j]
    for i in range(k):
        negligible += abs(spare[0][i]) * search.tolerances[search.active[i]]
    return pivot, negligible


@inner
def _admit(search: _Search, k: int, margin: float) -> int:
    """Let in the columns whose excess is largest. Return how many are then active.

    One that the active columns explain enters alone. Its pivot is tiny, so the next step is long,
    and runs until another column leaves.
    """
    before = k
    room = max(8, k // 4)  # more at once would mostly have to leave again
    while room:
        j: Any = np.int64(0)  # a literal 0 would have `_pivot_of` compiled twice
        for other in range(1, search.p):
            j = other if search.excess[other] > search.excess[j] else j
        excess = search.excess[j]
        if not excess > margin:
            break
        if search.row_of[j] < 0:
            return LACKS_ROW
        search.excess[j] = -math.inf
        pivot, negligible = _pivot_of(search, k, j)
        is_dependent = pivot[0] <= negligible * negligible
        if is_dependent and _is_unpenalised(search, j) and not search.factors.precise:
            return TOO_HARD
        if is_dependent and _is_unpenalised(search, j) and excess <= 2 * negligible:
            continue  # it is aliased
        if not _may_cross_zero(search, j):  # which never leaves
            room -= 1
        if is_dependent and k > before:
            continue
        least = _U * _U if search.factors.precise else 100 * _U
        updating.append(search.factors, k, search.work, pivot if pivot[0] > least else (least, 0.0))
        search.active[k], search.signs[j] = j, math.copysign(1.0, search.gradient[0][j])
        k += 1
        if is_dependent:
            break
    return k


@inlined
def _shortfall(search: _Search, j: int) -> Any:
    """gⱼ - λ·tⱼ·sign(bⱼ), for an active column."""
    return add(fetch(search.gradient, j), times(fetch(search.limits, j), -search.signs[j]))


@inner
def _release(search: _Search, k: int, place: int) -> int:
    """Set an active column's slope to 0. Return how many are left."""
    j = search.active[place]
    updating.remove(search.factors, k, place, search.spare)
    for later in range(place, k - 1):
        search.active[later] = search.active[later + 1]
    search.signs[j] = 0.0
    put(search.slopes, j, (0.0, 0.0))
    return k - 1


@inner
def _descend(search: _Search, k: int) -> tuple[int, float, float]:
    """Go to the optimum of the active columns.

    Return how many are left, Σ|change of b|, and the length of the change of the fitted values.
    """
    slopes, signs, step = search.slopes, search.signs, search.work
    moved = refitted = 0.0
    while True:
        for i in range(k):
            put(step, i, _shortfall(search, search.active[i]))
        squares = updating.solve_forward(search.factors, k, step)[0]
        updating.solve_backward(search.factors, k, step)

        share, blocking = (1.0, 0.0), -1  # of the step, up to the first slope that reaches 0
        for i in range(k):
            j = search.active[i]
            if signs[j] * step[0][i] < 0.0 and not _may_cross_zero(search, j):
                reach = multiply(times(fetch(slopes, j), -1.0), reciprocal(fetch(step, i)))
                if reach[0] <= share[0]:
                    share, blocking = reach, i
        for i in range(k):
            j = search.active[i]
            put(slopes, j, add(fetch(slopes, j), multiply(share, fetch(step, i))))
            made_up = multiply(times(share, -1.0), _shortfall(search, j))
            put(search.gradient, j, add(fetch(search.gradient, j), made_up))
            moved += abs(share[0] * step[0][i])
        refitted += abs(share[0]) * math.sqrt(squares)
        if blocking < 0:
            return k, moved, refitted

        for i in range(k - 1, -1, -1):
            j = search.active[i]
            is_spent = signs[j] * step[0][i] < 0.0 and signs[j] * slopes[0][j] <= 0.0
            if i == blocking or (is_spent and not _may_cross_zero(search, j)):
                k = _release(search, k, i)


@inner
def _inverse_norm(search: _Search, k: int) -> float:
    """An estimate of ‖(C + R)⁻¹‖ on the active columns, from one arbitrary right side, times 10."""
    for i in range(k):
        put(search.work, i, (math.cos(i * i + 0.5), 0.0))
    updating.solve_forward(search.factors, k, search.work)
    updating.solve_backward(search.factors, k, search.work)
    largest = 1.0
    for i in range(k):
        largest = max(largest, abs(search.work[0][i]), 1 / search.factors.pivots[0][i])
    return 10 * largest


@inlined
def _doubt(search: _Search, margin: float) -> tuple[bool, float]:
    """Whether any inactive column is too near its limit to tell, and the slope that it may lack."""
    is_doubtful, slope = False, 0.0
    for j in range(search.p):
        if search.excess[j] >= -margin:
            is_doubtful = True
            if search.ridge[0][j]:  # the least that its pivot can be
                slope = max(slope, 2 * margin / search.ridge[0][j])
    return is_doubtful, slope


@inner
def _optimise(search: _Search, k: int, noise: float, goal: float) -> tuple[int, float]:
    """From the last solution to the next. Return the active count and the error of a slope.

    Each round forms the gradient, and lets in the columns that are past their limits by more than
    its error, the `margin`. Once none is, the rounds are `refining`, until the error is within the
    goal or the steps stop shrinking.
    """
    precise = refining = search.factors.precise
    k, _, _ = _descend(search, k)
    inverse_norm, last_refitted, idle_rounds = 0.0, math.inf, 0
    for _ in range(100 + 4 * search.p):
        size = 1.0  # of y and the terms together, which errors are in proportion to
        for i in range(k):
            size += abs(search.slopes[0][search.active[i]])
            if not precise and search.factors.pivots[0][i] < _LEAST_PIVOT:
                return TOO_HARD, 0.0
        _form_gradient(search, k, refining)
        k_formed, moved, refitted, margin = k, 0.0, 0.0, _FLOAT_MARGIN * size
        if refining:
            k, moved, refitted = _descend(search, k)
            margin = 2 * refitted + noise * size  # the inactive gradients are from before that step
        _measure_excess(search)
        k_refined = k
        k = _admit(search, k, margin)
        if k < 0:
            return k, 0.0

        if k_refined < k_formed or k > k_refined:  # the set has changed
            k, moved, _ = _descend(search, k)
            inverse_norm, last_refitted = 0.0, math.inf
            if k_refined < k_formed or k != k_refined or moved > margin:
                continue
            # The columns left as they came, so it was noise that let them in.
        else:
            inverse_norm = inverse_norm or _inverse_norm(search, k)
            float_error = inverse_norm * 4 * _U
            if not refining and float_error * size <= goal:
                return k, float_error * size
            contraction = float_error * math.sqrt(k) * (_U if precise else 1.0)  # of each step
            if not contraction < 0.1:
                break
            if refining:
                floor = inverse_norm * noise * size  # the error that the Gram matrix leaves
                is_doubtful, lacking = _doubt(search, margin)
                has_converged = refitted <= noise * size or refitted > last_refitted / 2
                if has_converged or (not is_doubtful and moved * contraction <= max(goal, floor)):
                    return k, floor + moved * (1.0 if has_converged else contraction) + lacking
                last_refitted = refitted
        refining, idle_rounds = True, idle_rounds + 1
        if idle_rounds > _MOST_IDLE_ROUNDS:
            break
    return TOO_HARD, 0.0


@inlined
def _way_in(search: _Search, j: int) -> float:
    """The sign that the slope of an inactive column would take."""
    return 1.0 if search.positive else math.copysign(1.0, search.gradient[0][j])


@inner
def _interchangeable(search: _Search, k: int, error: float) -> int:
    """A column at its limit that could enter with no change to the fit, or -1, or LACKS_ROW.

    The active columns must explain it, with any others at their limits that could enter beside it.
    Those are appended to the factors, beyond the k that count.
    """
    count = k
    for j in range(search.p):
        if search.signs[j] or search.ridge[0][j]:
            continue
        limit = search.limits[0][j]
        slack = limit - _way_in(search, j) * search.gradient[0][j]
        if slack > (_TIE * limit + error if limit else search.tolerances[j] + _TIE):
            continue
        if search.row_of[j] < 0:
            return LACKS_ROW
        pivot, negligible = _pivot_of(search, count, j)
        if pivot[0] > negligible * negligible:
            updating.append(search.factors, count, search.work, pivot)
            search.active[count] = j
            count += 1
            continue
        updating.solve_backward(search.factors, count, search.work)  # its regression on them
        is_feasible = True
        for i in range(k, count):
            other = search.active[i]
            change = -_way_in(search, j) * search.work[0][i] * _way_in(search, other)
            is_feasible &= change > -_LEAST_PIVOT or _may_cross_zero(search, other)
        if is_feasible:
            return j
    return -1


@inlined
def _planes(array: Any, row: int) -> Any:
    """Two successive rows, as high and low parts."""
    high = pointer(array) + row * array.shape[1]
    return high, high + array.shape[1]


@kernel
def follow_path(
    model: layout.PenalisedModel,
    lassos: np.ndarray,
    first: int,
    precise: bool,
    lt: np.ndarray,
    work: np.ndarray,
    path: layout.PathOutcomes,
) -> tuple[int, int]:
    """Solve for each λ from the `first`. Return the one reached, and TOO_HARD, LACKS_ROW or 0.

    `lt` has the shape of the Gram matrix. `work` is as wide, and starts as zeros. The two hold the
    whole state, so that a search that has paused can go on.
    """
    q = model.gram.shape[1]
    p, cells = q - 1, pointer(work)
    gram, means = matrix_planes(pointer(model.gram), q, q), _planes(model.means, 0)
    search = _Search(
        gram=gram,
        row_of=pointer(model.row_of),
        p=p,
        ridge=_planes(model.ridge, 0),
        limits=_planes(work, 0),
        tolerances=pointer(model.tolerances),
        positive=model.positive,
        slopes=_planes(work, 2),
        gradient=_planes(work, 4),
        factors=UpdatedFactors(matrix_planes(pointer(lt), q, q), _planes(work, 6), precise),
        work=_planes(work, 8),
        spare=_planes(work, 10),
        signs=cells + 12 * q,
        excess=cells + EXCESS_ROW * q,
        active=integers(cells + 14 * q),
    )
    products = starting_at(gram, (search.row_of[p], 0))
    k = np.int64(0)
    for j in range(p):
        k += search.signs[j] != 0.0
    for m in range(first, len(lassos)):
        for j in range(p):
            put(search.limits, j, multiply(fetch(_planes(model.lasso, 0), j), (lassos[m], 0.0)))
        k, error = _optimise(search, k, model.noise, model.goal)
        if k < 0:
            return m, k

        for i in range(k - 1, -1, -1):  # at a knot of the path, a slope of 0 may seem to be active
            j = search.active[i]
            if abs(search.slopes[0][j]) <= error and not _may_cross_zero(search, j):
                k = _release(search, k, i)

        interchangeable = _interchangeable(search, k, error)
        if interchangeable == LACKS_ROW:
            return m, LACKS_ROW

        # On the active columns Cb = c - g - Rb, so RSS = yᵀy - bᵀ(c + g + Rb).
        intercept, rss = fetch(means, p), fetch(products, p)
        for i in range(k):
            j = search.active[i]
            slope = fetch(search.slopes, j)
            path.coef[m, 0, j], path.coef[m, 1, j] = slope
            total = add(fetch(products, j), fetch(search.gradient, j))
            total = add_product(total, slope, fetch(search.ridge, j))
            rss = add_product(rss, times(slope, -1.0), normalised(total))
            intercept = add_product(intercept, times(slope, -1.0), fetch(means, j))
        path.coef[m, 0, p], path.coef[m, 1, p] = normalised(intercept)
        path.rss[m], path.error[m] = max(rss[0] + rss[1], 0.0), error
        path.interchangeable[m] = interchangeable
    return len(lassos), 0
