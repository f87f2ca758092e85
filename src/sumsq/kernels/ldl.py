"""Factor a Gram matrix as G = LDLᵀ in double-double, test its rank, and bound the errors.

Row k of L⁻¹ is (-γ, 1), where γ regresses column k on the earlier ones, and the pivot D[k] is that
regression's RSS. The response is the last column, so the last row and pivot are the fit.

The bounds all come from those rows. If G[i, j] is off by at most gᵢgⱼ (GRAM_ERROR) and column j by
at most eⱼ (INPUT_ERROR), then D[k] is off by at most (|L⁻¹|g)ₖ² to first order, and the residual of
column k by at most (|L⁻¹|e)ₖ.

Branches only skip needless work, so one source solves one fit in floats or one in every lane.
`factors` and `cells` point to the factors and the stats of layout.py.
"""

import math
from typing import Any

import numpy as np

from sumsq.kernels import layout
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
from sumsq.kernels.parts import gram_and_state, inverse_pivots, record_size, triangles
from sumsq.kernels.simd import anywhere, larger, matrix, pointer, sqrt, where

_U2 = layout.UNIT_ROUNDOFF**2
_RIDGE_VARIANCE_GOAL = 0.1  # a ridge has no standard errors, so its bounds need only be valid


@inlined
def copy_in(
    gram: Any, state: Any, order: Any, q: int, ridge: float, factors: Any, cells: Any, lanes: int
) -> None:
    """Copy the columns `order` of a record to every `lanes`-th float of the solver's arrays.

    A negative entry of `order` is a column of zeros.
    """
    d_lt = matrix_planes(factors + 2 * q * q * lanes, q, q * lanes)
    stats = matrix(cells, q * lanes)
    for i in range(q):
        column = order[i]
        for j in range(i, q):
            other = order[j]
            product = 0.0, 0.0
            if min(column, other) >= 0:
                product = fetch(gram, (max(column, other), min(column, other)))
            put(d_lt, (i, j * lanes), product)

        shift = rounding = gram_error = input_error = penalty = 0.0
        scale = 1.0
        if column >= 0:
            shift = state[layout.SHIFT, column]
            scale = state[layout.SCALE, column]
            rounding = state[layout.ROUNDING, column]
            gram_error = state[layout.GRAM_ERROR, column]
            input_error = state[layout.INPUT_ERROR, column]
        if ridge > 0.0 and column != 0 and i < q - 1:  # neither the intercept nor the response
            units = scale * state[layout.TOTALS, layout.ROOT_SCALE]
            penalty = max(ridge * units * units, layout.TINY)
        place = i * lanes
        stats[layout.SHIFT, place] = shift
        stats[layout.SCALE, place] = scale
        stats[layout.ROUNDING, place] = rounding
        stats[layout.RECORD_GRAM_ERROR, place] = gram_error
        stats[layout.RECORD_INPUT_ERROR, place] = input_error
        stats[layout.PENALTY, place] = penalty
    stats[layout.NOBS, 0] = state[layout.TOTALS, layout.USED]


@inlined
def _prepare_columns(factors: Any, cells: Any, q: int) -> None:
    """Find each column's norm, rank tolerance and error bounds, and add the ridge to G."""
    _, gram = triangles(factors, q)
    high, stats = gram[0], matrix(cells, q)
    total_weight = high[0, 0]
    for j in range(q):
        # For x = x̃ + s, ‖x‖² = ‖x̃‖² + s²Σw + 2sΣwx̃. It is rounded down, in case it cancels.
        squares, shift = high[j, j], stats[layout.SHIFT, j]
        both_squares = squares + shift * shift * total_weight
        norm = sqrt(larger(both_squares * (1 - 1e-15) + 2.0 * shift * high[0, j], 0.0))
        stats[layout.NORM, j] = norm

        rounding = stats[layout.ROUNDING, j]
        tolerance, is_whole = rounding * norm, rounding == 0.0
        if anywhere(is_whole):
            # Whole numbers have no input rounding, so their distance from zero does not count.
            tolerance += where(is_whole, layout.ALIAS_TOLERANCE * sqrt(squares), 0.0)
        stats[layout.RANK_TOLERANCE, j] = tolerance

        input_error = stats[layout.RECORD_INPUT_ERROR, j]
        if anywhere(input_error != 0.0):
            input_error *= sqrt(2.0 * both_squares)  # ‖x‖² <= 2 (‖x̃‖² + s²Σw)
        stats[layout.INPUT_ERROR, j] = input_error

        diagonal = add(fetch(gram, (j, j)), (stats[layout.PENALTY, j], 0.0))
        put(gram, (j, j), diagonal)
        backward_error = (2.0 * q * q + 24.0 * q) * _U2 * diagonal[0]  # of the elimination
        stats[layout.GRAM_ERROR, j] = sqrt(stats[layout.RECORD_GRAM_ERROR, j] + backward_error)


@inlined
def fails_rank_test(pivot: Any, tolerance: Any, gram_error: Any, input_error: Any) -> Any:
    """Whether earlier columns explain column k to within the rounding of the inputs.

    That is sqrt(D[k]) <= (|L⁻¹|t)ₖ + 2 (|L⁻¹|g + |L⁻¹|e)ₖ, where t holds the columns' rank
    tolerances, g their errors in the Gram matrix and e those of their inputs. The last three
    arguments are those three products with |L⁻¹|.
    """
    limit = tolerance + 2.0 * (gram_error + input_error)
    return pivot <= limit * limit


@inlined
def _add_multiple(target: Any, source: Any, count: int, multiplier: Any) -> None:
    for j in range(count):
        put(target, j, add_product(fetch(target, j), multiplier, fetch(source, j)))


@inner
def eliminate(factors: Any, cells: Any, q: int, centred: bool, start: int, stop: int) -> None:
    """Gaussian elimination of [G | I] to [DLᵀ | L⁻¹], in rows start to stop, with no pivoting.

    Earlier rows must have been subtracted from these, by `bands.subtract_band`. An aliased column
    gets 0 in D⁻¹, and so takes no part.
    """
    l_inverse, d_lt = triangles(factors, q)
    stats = matrix(cells, q)
    d_inverse = inverse_pivots(stats)
    zero = stats[layout.NOBS, 0] * 0.0  # a float or a vector, as the cells are
    rank = suspects = whitened_gram_error = whitened_input_error = gram_error = input_error = zero
    if start == 0:
        _prepare_columns(factors, cells, q)
    else:
        rank = stats[layout.RANK, 0]
        suspects = stats[layout.SUSPECTS, 0]
        whitened_gram_error = stats[layout.WHITENED_GRAM_ERROR, 0]
        whitened_input_error = stats[layout.WHITENED_INPUT_ERROR, 0]

    for k in range(start, stop):
        # Row k is complete. Normalise it, and form its entries of |L⁻¹|g, |L⁻¹|e and |L⁻¹|t.
        put(l_inverse, (k, k), (zero + 1.0, zero))
        for j in range(k, q):
            put(d_lt, (k, j), normalised(fetch(d_lt, (k, j))))
        gram_error = input_error = tolerance = zero
        for j in range(k + 1):
            entry = normalised(fetch(l_inverse, (k, j)))
            put(l_inverse, (k, j), entry)
            magnitude = abs(entry[0])
            gram_error += magnitude * stats[layout.GRAM_ERROR, j]
            input_error += magnitude * stats[layout.INPUT_ERROR, j]
            tolerance += magnitude * stats[layout.RANK_TOLERANCE, j]
        if k == q - 1:  # the response
            break

        pivot_high, pivot_low = fetch(d_lt, (k, k))
        decision = stats[layout.DECISION, k]
        fails = fails_rank_test(pivot_high, tolerance, gram_error, input_error)
        fails = fails & (decision == layout.UNDECIDED)
        aliased = fails | (decision == layout.DROP)
        suspects += where(fails & (gram_error > 0.0), 1.0, 0.0)  # a column of zeros is certain
        rank += where(aliased, 0.0, 1.0)

        # A column kept by decision may have a pivot that is mere noise. It must stay positive.
        least_pivot = gram_error * gram_error * 1e-4
        pivot = larger(pivot_high, least_pivot), where(pivot_high > least_pivot, pivot_low, 0.0)
        put(d_lt, (k, k), pivot)
        high, low = reciprocal(pivot)
        high, low = where(aliased, 0.0, high), where(aliased, 0.0, low)
        put(d_inverse, k, (high, low))
        whitened_gram_error += gram_error * gram_error * high
        whitened_input_error += input_error * input_error * high

        for i in range(k + 1, stop):
            multiplier = times(multiply(fetch(d_lt, (k, i)), fetch(d_inverse, k)), -1.0)
            put(l_inverse, (i, k), multiplier)
            if anywhere(multiplier[0] != 0.0):
                target, source = starting_at(l_inverse, (i, 0)), starting_at(l_inverse, (k, 0))
                _add_multiple(target, source, k, multiplier)
                target, source = starting_at(d_lt, (i, i)), starting_at(d_lt, (k, i))
                _add_multiple(target, source, q - i, multiplier)

    stats[layout.RANK, 0] = rank
    stats[layout.SUSPECTS, 0] = suspects
    stats[layout.WHITENED_GRAM_ERROR, 0] = whitened_gram_error
    stats[layout.WHITENED_INPUT_ERROR, 0] = whitened_input_error
    if stop == q:
        _sums_of_squares(factors, cells, q, centred, gram_error, input_error)
        _undo_shifts(factors, cells, q)


@inlined
def _response_rounding(stats: Any, y: int) -> Any:
    """As `solution.response_rounding`: whole numbers have only that of the arithmetic."""
    norm = stats[layout.NORM, y]
    rounded = larger(stats[layout.RANK_TOLERANCE, y] * (1 / layout.ALIAS_TOLERANCE), norm * 1e-8)
    return layout.UNIT_ROUNDOFF * where(rounded < norm, rounded, norm)


@inlined
def _sums_of_squares(
    factors: Any, cells: Any, q: int, centred: bool, gram_error: Any, input_error: Any
) -> None:
    """The RSS, the MSS and the fit's bounds, given the last entries of |L⁻¹|g and |L⁻¹|e."""
    l_inverse, d_lt = triangles(factors, q)
    stats, y = matrix(cells, q), q - 1
    nobs = stats[layout.NOBS, 0]
    zero = nobs * 0.0

    # The last pivot is RSS + Σ λⱼbⱼ², and the squared effects are (DLᵀ)[j, y]² / D[j].
    rss = fetch(d_lt, (y, y))
    last_pivot = larger(rss[0], 0.0)
    mss = penalty = total_ridge = zero
    for j in range(y):
        coefficient, ridge = fetch(l_inverse, (y, j)), stats[layout.PENALTY, j]
        gradient = multiply(coefficient, (ridge, zero))
        rss = add_product(rss, times(gradient, -1.0), coefficient)
        penalty += gradient[0] * coefficient[0]
        total_ridge += ridge
        if j > 0 or not centred:
            product = d_lt[0][j, y]
            mss += product * stats[layout.INVERSE_HIGH, j] * product

    # Where the predictors are orthonormal, XᵀX = I + E with ‖E‖ <= δ = ‖g‖² + 2‖e‖ + ‖e‖², for the
    # whitened g and e. The factor 1 / (1 - 2δ) lets first-order bounds cover the higher orders.
    g_squared = stats[layout.WHITENED_GRAM_ERROR, 0]
    e_norm = sqrt(stats[layout.WHITENED_INPUT_ERROR, 0])
    variance_error = g_squared + e_norm * (2.0 + e_norm)
    higher_orders = 1.0 / larger(1.0 - 2.0 * variance_error, 0.0)
    residual_norm = sqrt(last_pivot) + gram_error + input_error  # at most
    first_order = sqrt(g_squared) * gram_error + e_norm * residual_norm + input_error
    effect_error = first_order * higher_orders
    rss_error = (gram_error * gram_error + 2.0 * input_error * residual_norm) * higher_orders
    rss_error += 2.0 * sqrt(penalty) * effect_error

    interpolates = (stats[layout.RANK, 0] == nobs) & (total_ridge == 0.0)
    stats[layout.RSS, 0] = where(interpolates, 0.0, larger(rss[0] + rss[1], 0.0))
    stats[layout.RSS_ERROR, 0] = where(interpolates, 0.0, rss_error)
    stats[layout.MSS, 0] = mss + penalty
    stats[layout.VARIANCE_ERROR, 0] = variance_error
    stats[layout.EFFECT_ERROR, 0] = effect_error
    y_rounding = _response_rounding(stats, y)
    stats[layout.RSS_FLOOR, 0] = larger(y_rounding * y_rounding, stats[layout.RSS_FLOOR, 0])


@inlined
def _undo_shifts(factors: Any, cells: Any, q: int) -> None:
    """Only the intercept depends on the shifts: b₀ = b̃₀ - Σ sⱼbⱼ, in each row b of L⁻¹."""
    l_inverse, _ = triangles(factors, q)
    shifts = cells + layout.SHIFT * q
    for k in range(1, q):
        intercept = fetch(l_inverse, (k, 0))
        for j in range(1, k + 1):
            shift = shifts[j]
            if anywhere(shift != 0.0):
                intercept = add_product(intercept, fetch(l_inverse, (k, j)), (-shift, 0.0))
        put(l_inverse, (k, 0), normalised(intercept))


@inner
def assess(factors: Any, cells: Any, q: int) -> None:
    """Read coefficients and standard errors off L⁻¹, and hold the bounds against their goals."""
    l_inverse, stats, y = matrix(factors, q), matrix(cells, q), q - 1  # the high parts suffice
    zero = stats[layout.NOBS, 0] * 0.0
    shift_terms = total_ridge = zero
    for j in range(q):
        stats[layout.UNIT_VARIANCE, j] = zero
        shift_terms += abs(l_inverse[y, j] * stats[layout.SHIFT, j])
        total_ridge += stats[layout.PENALTY, j]
    for k in range(y):  # (XᵀX)⁻¹ = L⁻ᵀD⁻¹L⁻¹
        inverse_pivot = stats[layout.INVERSE_HIGH, k]
        for j in range(k + 1):
            entry = l_inverse[k, j]
            stats[layout.UNIT_VARIANCE, j] += entry * inverse_pivot * entry

    coef_error = zero
    for j in range(y):
        aliased = stats[layout.INVERSE_HIGH, j] == 0.0
        coefficient = 0.0 - l_inverse[y, j]  # negation would turn 0 into -0
        unit_se = sqrt(stats[layout.UNIT_VARIANCE, j])
        error = unit_se * stats[layout.EFFECT_ERROR, 0]  # by Cauchy and Schwarz
        if j == 0:
            error += (q * q + 8.0) * _U2 * shift_terms  # the rounding in `_undo_shifts`
        negligible = layout.SMALL_SHARE * stats[layout.NORM, y] / stats[layout.NORM, j]
        size = larger(abs(coefficient), negligible)
        relative = where(aliased | (error == 0.0), 0.0, error / size)
        coef_error = larger(coef_error, where(relative == relative, relative, math.inf))
        units = where(aliased, math.nan, stats[layout.SCALE, j] / stats[layout.SCALE, y])
        stats[layout.COEF, j] = coefficient * units
        stats[layout.COEF_LOW, j] = -matrix(factors + q * q, q)[y, j] * units
        stats[layout.UNIT_SE, j] = unit_se * units
    stats[layout.COEF_ERROR, 0] = coef_error

    rss, rss_error = stats[layout.RSS, 0], stats[layout.RSS_ERROR, 0]
    y_error = stats[layout.GRAM_ERROR, y]  # infinite if a panel was out of range
    variance_goal = stats[layout.VARIANCE_ALLOWANCE, 0] + layout.VARIANCE_GOAL
    variance_goal = where(total_ridge > 0.0, _RIDGE_VARIANCE_GOAL, variance_goal)
    coef_holds = (coef_error <= layout.COEF_GOAL) & (y_error < math.inf)
    variance_holds = stats[layout.VARIANCE_ERROR, 0] <= variance_goal
    r2_holds = 4.0 * y_error * y_error <= layout.VARIANCE_GOAL * (rss + stats[layout.MSS, 0])
    rss_holds = rss_error <= layout.VARIANCE_GOAL * rss
    rss_is_rounding = rss + rss_error <= stats[layout.RSS_FLOOR, 0]
    stats[layout.STATUS, 0] = (
        where(stats[layout.SUSPECTS, 0] > 0.0, float(layout.RANK_UNCONFIRMED), 0.0)
        + where(rss_holds | rss_is_rounding, 0.0, float(layout.RSS_SHORT))
        + where(coef_holds & variance_holds & r2_holds, 0.0, float(layout.BOUND_SHORT))
    )


@kernel
def solve(
    record: np.ndarray,
    order: np.ndarray,
    centred: bool,
    ridge: float,
    factors: np.ndarray,
    stats: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Take one fit through rows start to stop. With none left, only assess it again."""
    q = stats.shape[1]
    if start == 0:
        gram, state = gram_and_state(pointer(record), record_size(len(record)), record.shape[1])
        copy_in(gram, state, pointer(order), q, ridge, pointer(factors), pointer(stats), 1)
    if start < stop:
        eliminate(pointer(factors), pointer(stats), q, centred, start, stop)
    if stop == q:
        assess(pointer(factors), pointer(stats), q)
