"""Sandwich errors for many fits whose coefficients are known, with rows across the lanes.

A fit's residuals are formed in double-double, since they cancel. All else is in float64: the
centred, weighted columns A are made orthonormal, as Q = A·R⁻¹, and with the scores S = Qᵀ·diag(e),
summed as the covariance says, coefficient j has the error ‖(row j of R⁻¹)·S‖. That loses digits
with A's condition number, so a fit is left undone unless an estimate of its error meets the goal.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sumsq.errors import BAD_CODE, SumsqError
from sumsq.kernels import layout, simd
from sumsq.kernels.double_double import add_product, add_to, two_sum
from sumsq.kernels.jit import inner, kernel
from sumsq.kernels.layout import Meat, PackedRows, RobustFits
from sumsq.kernels.simd import LANES, fma, larger, largest, matrix, pointer, spread, sqrt, vectors

_GOAL = 5e-13  # for the estimated relative error of a standard error
_LEAST_COMPLEMENT = 1e-4  # of 1 - h. A row of leverage 1 leaves some errors undefined.
_SMALLEST = 1e-100  # in working units. The squares of much less would underflow.
_LARGEST_SE = 1e240  # beyond this or its inverse, t needs the working units of a single fit
_SUMMED_AT_ONCE = 16  # vectors
_ZERO: Any = np.int64(0)  # for a bare 0, Numba would compile each function that takes a count twice


class _Workspace(NamedTuple):
    """Pointers. A column has `stride` floats, and zeros from its last row to its vector's end."""

    stride: int
    whitened: Any  # a column for each kept predictor: A, then Q, then the scores
    sums: Any  # as many, for the summed scores
    residuals: Any
    residual_lows: Any
    root_weights: Any
    spare: Any
    rows: Any  # those that the fit uses
    slots: Any  # each used row's cluster, numbered within the fit
    r_inverse: Any
    meat: Any
    # The rest have a cell for each kept predictor.
    terms: Any  # its place among the coefficients
    scales: Any
    shifts: Any
    squares: Any  # of its column of A
    errors: Any


def column_stride(longest: int) -> int:
    """An odd number of cache lines, so that columns fall in different cache sets."""
    return (longest // simd.LINE + 1 | 1) * simd.LINE


def workspace_cells(p: int, stride: int) -> int:
    return (2 * p + 6) * stride + 2 * p * p + 5 * p + simd.LINE


@inner
def _lay_out(work: Any, p: int, stride: int) -> _Workspace:
    whitened = simd.aligned(work)
    columns = whitened + 2 * p * stride
    r_inverse = columns + 6 * stride
    cells = r_inverse + 2 * p * p
    return _Workspace(
        stride=stride,
        whitened=whitened,
        sums=whitened + p * stride,
        residuals=columns,
        residual_lows=columns + stride,
        root_weights=columns + 2 * stride,
        spare=columns + 3 * stride,
        rows=simd.integers(columns + 4 * stride),
        slots=simd.integers(columns + 5 * stride),
        r_inverse=r_inverse,
        meat=r_inverse + p * p,
        terms=simd.integers(cells),
        scales=cells + p,
        shifts=cells + 2 * p,
        squares=cells + 3 * p,
        errors=cells + 4 * p,
    )


@inner
def _vectors_in(rows: int) -> int:
    return (rows + LANES - 1) // LANES


@inner
def _dot(a: Any, b: Any, rows: int) -> float:
    """Summed in short runs, so that the rounding does not grow with the rows."""
    count, zero = _vectors_in(rows), spread(0.0)
    total = zero, zero
    for first in range(0, count, _SUMMED_AT_ONCE):
        run = zero
        for v in range(first, min(first + _SUMMED_AT_ONCE, count)):
            run = fma(vectors(a)[v], vectors(b)[v], run)
        total = add_to(total, (run, zero))
    return simd.total(total[0] + total[1])


@inner
def _add_multiple(target: Any, source: Any, rows: int, multiplier: float) -> None:
    for v in range(_vectors_in(rows)):
        vectors(target)[v] = fma(vectors(source)[v], multiplier, vectors(target)[v])


@inner
def _scale(column: Any, rows: int, factor: float) -> None:
    for v in range(_vectors_in(rows)):
        vectors(column)[v] = vectors(column)[v] * factor


@inner
def _clear(column: Any, rows: int) -> None:
    for v in range(_vectors_in(rows)):
        vectors(column)[v] = spread(0.0)


@inner
def _gather(target: Any, source: Any, used: Any, rows: int) -> None:
    vectors(target)[(rows - 1) // LANES] = spread(0.0)
    copied = 0
    if used[rows - 1] - used[0] == rows - 1:  # with no gaps, whole vectors are copied as they are
        adjacent, copied = vectors(source + used[0]), rows // LANES
        for v in range(copied):
            vectors(target)[v] = adjacent[v]
    for i in range(copied * LANES, rows):
        target[i] = source[used[i]]


@inner
def _unit_scale(column: Any, rows: int) -> float:
    """The power of two that brings a column's largest value between 1 and 2."""
    peak = spread(0.0)
    for v in range(_vectors_in(rows)):
        peak = larger(peak, abs(vectors(column)[v]))
    return 1.0 / simd.binade(largest(peak))


@inner
def _load_column(
    space: _Workspace, high: Any, low: Any, has_low: bool, rows: int, target: Any, target_low: Any
) -> float:
    """Copy the used rows in working units, and return the scale of those."""
    _gather(target, high, space.rows, rows)
    scale = _unit_scale(target, rows)
    _scale(target, rows, scale)
    if has_low:
        _gather(target_low, low, space.rows, rows)
        _scale(target_low, rows, scale)
    else:
        _clear(target_low, rows)
    return scale


@inner
def _take_in(space: _Workspace, column: Any, rows: int, coefficient: float, total: float) -> float:
    """Subtract a predictor's term from the residuals, and then centre and weight it.

    Its low parts are in `spare`. `total` is Σw, or 0 not to centre. Return the shift.
    """
    high, low, roots = vectors(column), vectors(space.spare), vectors(space.root_weights)
    residuals, residual_lows = vectors(space.residuals), vectors(space.residual_lows)
    weighted_sum, negated = spread(0.0), (-coefficient, 0.0)
    for v in range(_vectors_in(rows)):
        residual = add_product((residuals[v], residual_lows[v]), (high[v], low[v]), negated)
        residuals[v], residual_lows[v] = residual
        weighted_sum = fma(roots[v] * roots[v], high[v], weighted_sum)
    shift = simd.total(weighted_sum) / total if total else 0.0
    for v in range(_vectors_in(rows)):
        high[v] = (high[v] - shift + low[v]) * roots[v]
    return shift


@inner
def _orthonormalise(space: _Workspace, rank: int, rows: int) -> float:
    """Modified Gram-Schmidt. Return ‖R⁻¹‖ for columns of length 1: about the condition number.

    The residuals are projected too, which removes what the rounding of the coefficients left.
    """
    r_inverse = matrix(space.r_inverse, rank)
    for k in range(rank):
        column = space.whitened + k * space.stride
        space.squares[k] = _dot(column, column, rows)
        for j in range(rank):
            r_inverse[k, j] = 1.0 if j == k else 0.0
    for k in range(rank):
        column = space.whitened + k * space.stride
        length = math.sqrt(_dot(column, column, rows))
        if not length > _SMALLEST:
            return math.inf
        _scale(column, rows, 1.0 / length)
        for i in range(k + 1):
            r_inverse[i, k] /= length
        for j in range(k + 1, rank):
            later = space.whitened + j * space.stride
            overlap = _dot(column, later, rows)
            _add_multiple(later, column, rows, -overlap)
            for i in range(k + 1):
                r_inverse[i, j] -= overlap * r_inverse[i, k]
        _add_multiple(space.residuals, column, rows, -_dot(column, space.residuals, rows))
    inflation = 0.0
    for k in range(rank):
        for j in range(k, rank):
            inflation += space.squares[k] * r_inverse[k, j] * r_inverse[k, j]
    return math.sqrt(inflation)


@inner
def _form_scores(
    space: _Workspace, rank: int, rows: int, power: float
) -> tuple[float, float, float]:
    """Turn Q into q·e·m, for m = (1 - h)^-power. Return the largest h, |e|·m and ‖q‖·m."""
    whitened = matrix(vectors(space.whitened), space.stride // LANES)
    top_leverage = top_residual = top_square = spread(0.0)
    for v in range(_vectors_in(rows)):
        leverage = spread(0.0)
        for k in range(rank):
            leverage = fma(whitened[k, v], whitened[k, v], leverage)
        adjustment = spread(1.0)
        if power != 0.0:
            adjustment = 1.0 / (1.0 - leverage)
            if power == 0.5:
                adjustment = sqrt(adjustment)
            elif power != 1.0:
                vectors(space.spare)[0] = adjustment
                for lane in range(LANES):
                    space.spare[lane] = space.spare[lane] ** power
                adjustment = vectors(space.spare)[0]
        residual = vectors(space.residuals)[v] * adjustment
        for k in range(rank):
            whitened[k, v] = whitened[k, v] * residual
        top_leverage = larger(top_leverage, leverage)
        top_residual = larger(top_residual, abs(residual))
        top_square = larger(top_square, leverage * adjustment * adjustment)
    return largest(top_leverage), largest(top_residual), math.sqrt(largest(top_square))


@inner
def _sum_by_cluster(
    space: _Workspace, rank: int, rows: int, codes: Any, numbers: Any, levels: int
) -> tuple[int, float]:
    """Return the number of clusters, and the rows of the largest. `numbers` is left as zeros."""
    count, sizes, most = 0, space.spare, 0.0
    for i in range(rows):
        code = codes[space.rows[i]]
        if not 0 <= code < levels:
            raise SumsqError(BAD_CODE)
        if numbers[code] == 0:
            sizes[count] = 0.0
            count += 1
            numbers[code] = count
        slot = numbers[code] - 1
        space.slots[i] = slot
        sizes[slot] += 1.0
        most = max(most, sizes[slot])
    scores, sums = matrix(space.whitened, space.stride), matrix(space.sums, space.stride)
    for k in range(rank):
        _clear(space.sums + k * space.stride, count)
    for i in range(rows):
        numbers[codes[space.rows[i]]] = 0
        slot = space.slots[i]
        for k in range(rank):
            sums[k, slot] += scores[k, i]
    return count, most


@inner
def _moving_sums(space: _Workspace, rank: int, rows: int, span: int) -> int:
    """Over every run of `span` steps that holds a row. Return how many there are."""
    count = rows + span - 1
    for k in range(rank):
        scores, sums = space.whitened + k * space.stride, space.sums + k * space.stride
        _clear(sums, count)
        running = 0.0, 0.0  # in double-double, so that a departed outlier leaves no rounding
        for i in range(count):
            arriving = scores[i] if i < rows else 0.0
            departing = scores[i - span] if i >= span else 0.0
            running = add_to(running, two_sum(arriving, -departing))
            sums[i] = running[0] + running[1]
    return count


@inner
def _is_regular(space: _Workspace, rank: int, count: int, variance: float, singular: float) -> bool:
    """As `sandwich.is_regular`: whether the meat, less a little, has a Cholesky factor."""
    meat, trace = matrix(space.meat, rank), 0.0
    for k in range(rank):
        for j in range(k + 1):
            meat[k, j] = _dot(space.sums + k * space.stride, space.sums + j * space.stride, count)
        trace += meat[k, k]
    least = singular * singular * max(trace, variance * rank)
    for k in range(rank):
        pivot = meat[k, k] - least
        if not pivot > 0.0:
            return False
        for i in range(k + 1, rank):
            multiplier = meat[i, k] / pivot
            for j in range(k + 1, i + 1):
                meat[i, j] -= multiplier * meat[j, k]
    return True


@inner
def _standard_errors(space: _Workspace, rank: int, sums: Any, count: int) -> float:
    """Fill `errors`, in working units. Return the least ratio of one to its value for σ = 1."""
    r_inverse, least_ratio = matrix(space.r_inverse, rank), math.inf
    for k in range(1, rank):  # only the intercept depends on the shifts: b₀ = b̃₀ - Σ sₖbₖ
        for j in range(k, rank):
            r_inverse[0, j] -= space.shifts[k] * r_inverse[k, j]
    for k in range(rank):
        unit_variance = 0.0
        _clear(space.spare, count)
        for j in range(k, rank):
            _add_multiple(space.spare, sums + j * space.stride, count, r_inverse[k, j])
            unit_variance += r_inverse[k, j] * r_inverse[k, j]
        space.errors[k] = math.sqrt(_dot(space.spare, space.spare, count))
        least_ratio = min(least_ratio, space.errors[k] / math.sqrt(unit_variance))
    return least_ratio


@kernel
def sandwich_errors(
    packed: PackedRows,
    predictors: np.ndarray,
    centred: bool,
    meat: Meat,
    fits: RobustFits,
    stride: int,
    work: np.ndarray,
    cluster_numbers: np.ndarray,
) -> None:
    """`stride` exceeds any fit's count of sums. `cluster_numbers` has a 0 for each code."""
    p, length = len(predictors), packed.high.shape[1]
    space = _lay_out(pointer(work), p, stride)
    high, low, given_roots = pointer(packed.high), pointer(packed.low), pointer(packed.root_weights)
    roots, residuals = space.root_weights, space.residuals
    for fit in range(len(fits.starts)):
        response, rows = fits.responses[fit], _ZERO
        y_high, y_low = high + response * length, low + response * length
        for row in range(fits.starts[fit], fits.stops[fit]):
            space.rows[rows] = row
            rows += (given_roots[row] > 0.0) & (y_high[row] == y_high[row])
        if rows < meat.span:
            continue

        _load_column(space, given_roots, low, False, rows, roots, space.spare)
        total_weight = _dot(roots, roots, rows)
        has_low = packed.has_low[response]
        y_scale = _load_column(space, y_high, y_low, has_low, rows, residuals, space.residual_lows)
        rank, size_of_terms = _ZERO, 2.0
        for term in range(p):
            if math.isnan(fits.coef[fit, term]):
                continue
            start, has_low = predictors[term] * length, packed.has_low[predictors[term]]
            column = space.whitened + rank * stride
            scale = _load_column(
                space, high + start, low + start, has_low, rows, column, space.spare
            )
            coefficient = fits.coef[fit, term] * (y_scale / scale)
            total = total_weight if centred and term > 0 else 0.0
            space.shifts[rank] = _take_in(space, column, rows, coefficient, total)
            space.terms[rank], space.scales[rank] = term, scale
            size_of_terms += 2.0 * abs(coefficient)
            rank += 1
        if not 0 < rank < rows:
            continue
        for v in range(_vectors_in(rows)):
            residual = vectors(residuals)[v] + vectors(space.residual_lows)[v]
            vectors(residuals)[v] = residual * vectors(roots)[v]
        rss = _dot(residuals, residuals, rows)

        # Q is off by about `rounding`, and the residuals by `residual_error`, both as lengths.
        rounding = 2.0 * layout.UNIT_ROUNDOFF * _orthonormalise(space, rank, rows)
        if not rounding < _GOAL:
            continue
        term_error = packed.input_error + 4.0 * rank * layout.UNIT_ROUNDOFF**2
        residual_error = rounding * math.sqrt(rss) + _SMALLEST
        residual_error += term_error * size_of_terms * math.sqrt(total_weight)
        leverage, top_residual, top_whitened = _form_scores(space, rank, rows, meat.power)
        if not 1.0 - leverage > _LEAST_COMPLEMENT:
            continue
        score_error = rounding * top_residual + residual_error * top_whitened

        # By Cauchy and Schwarz, sums of m scores magnify errors by √m; overlapping ones, by m.
        sums, count = space.whitened, rows
        if len(packed.clusters):
            codes, numbers = pointer(packed.clusters), pointer(cluster_numbers)
            count, most = _sum_by_cluster(space, rank, rows, codes, numbers, len(cluster_numbers))
            if not _is_regular(space, rank, count, rss / (rows - rank), meat.singular):
                continue
            sums, fits.n_clusters[fit] = space.sums, count
            over_all_rows = rounding * math.sqrt(rss) + residual_error  # as if in one cluster
            score_error *= math.sqrt(most)
            if meat.power == 0.0:
                score_error = min(score_error, over_all_rows)
        elif meat.span > 1:
            sums, count = space.sums, _moving_sums(space, rank, rows, meat.span)
            score_error *= meat.span

        error = score_error / _standard_errors(space, rank, sums, count)
        error += 2.0 * meat.power * rounding / (1.0 - leverage)
        holds = error <= _GOAL
        for k in range(rank):
            space.errors[k] *= space.scales[k] / y_scale
            holds &= 1.0 / _LARGEST_SE < space.errors[k] < _LARGEST_SE
        if holds:
            fits.nobs[fit] = rows
            for k in range(rank):
                fits.se[fit, space.terms[k]] = space.errors[k]
