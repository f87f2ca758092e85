"""Solve many fits a vector at a time, one in each lane."""

import math
from typing import Any, NamedTuple

import numpy as np

from sumsq.errors import BAD_CODE, DATA_CHANGED, SumsqError
from sumsq.kernels import layout, simd
from sumsq.kernels.jit import inlined, inner, kernel
from sumsq.kernels.ldl import assess, copy_in, eliminate
from sumsq.kernels.parts import gram_and_state, record_size
from sumsq.kernels.simd import LANES, matrix, pointer, sqrt, vectors, where

# Beyond these sizes, a result may leave float64's range where its t does not. The fit then counts
# as short of its bounds, since one that is solved by itself keeps its working units.
_LARGEST_SE, _LARGEST_SCALE = 1e240, 1e60


class _ModelPointers(NamedTuple):
    """A StackModel, with pointers for its arrays."""

    columns: Any
    baselines: Any
    baseline_count: int
    has_intercept: bool
    ridge: float
    has_errors: bool
    errors_are_known: bool
    on_residuals: bool


class Queue(NamedTuple):
    """Fits that wait for the lanes to fill.

    It holds pointers, because passing arrays around would count references for every fit.
    """

    factors: Any
    stats: Any
    y_scales: Any  # what turns each lane's response into working units
    sigmas: Any  # each lane's σ, in working units
    residual_norms: Any  # in the user's units
    targets: Any  # each lane's row of the outcomes
    taken: Any  # one cell, which counts the lanes in use
    q: int
    solved: bool  # the caller brings each fit's stats, and there are no factors
    model: _ModelPointers
    outcomes: layout.Outcomes


def queue_cells(q: int, solved: bool = False) -> int:
    factors = 0 if solved else 4 * q * q
    return (factors + layout.STAT_ROWS * q + 5) * LANES + simd.LINE


@inner
def new_queue(
    work: Any, model: layout.StackModel, outcomes: layout.Outcomes, solved: bool
) -> Queue:
    """`work` is zeroed, and `queue_cells` long."""
    q = len(model.columns)
    factors = simd.aligned(work)
    stats = factors + (0 if solved else 4 * q * q * LANES)
    y_scales = stats + layout.STAT_ROWS * q * LANES
    sigmas = y_scales + LANES
    norms = sigmas + LANES
    targets = simd.integers(norms + LANES)
    decision = simd.spread(layout.KEEP if model.ridge > 0 else layout.UNDECIDED)
    for j in range(q):
        matrix(vectors(stats), q)[layout.DECISION, j] = decision
    settings = _ModelPointers(
        columns=pointer(model.columns),
        baselines=pointer(model.baselines),
        baseline_count=len(model.baselines),
        has_intercept=model.has_intercept,
        ridge=model.ridge,
        has_errors=model.has_errors,
        errors_are_known=model.errors_are_known,
        on_residuals=model.on_residuals,
    )
    pointers = layout.Outcomes(
        coef=pointer(outcomes.coef),
        coef_low=pointer(outcomes.coef_low),
        se=pointer(outcomes.se),
        rss=pointer(outcomes.rss),
        mss=pointer(outcomes.mss),
        nobs=pointer(outcomes.nobs),
        status=pointer(outcomes.status),
        lacks_baseline=pointer(outcomes.lacks_baseline),
        unscaled_se=pointer(outcomes.unscaled_se),
        residual_norm=pointer(outcomes.residual_norm),
        rounding=pointer(outcomes.rounding),
    )
    taken = targets + LANES
    return Queue(
        factors, stats, y_scales, sigmas, norms, targets, taken, q, solved, settings, pointers
    )


@inner
def flush(queue: Queue) -> None:
    """Solve the waiting fits, and write their outcomes."""
    q, p = queue.q, queue.q - 1
    model, outcomes = queue.model, queue.outcomes
    stats = matrix(vectors(queue.stats), q)
    if not queue.solved:
        eliminate(vectors(queue.factors), vectors(queue.stats), q, model.has_intercept, 0, q)
        assess(vectors(queue.factors), vectors(queue.stats), q)

    # σ is applied here, since a further pass over millions of standard errors would show.
    rss, rank = stats[layout.RSS, 0], stats[layout.RANK, 0]
    undefined = (rank < float(p)) | (rss + stats[layout.MSS, 0] == 0.0)
    estimates_sigma = model.has_errors and not model.errors_are_known
    if estimates_sigma:
        df = stats[layout.NOBS, 0] - rank
        sigma = sqrt(rss / where(df > 0.0, df, math.nan))
        undefined = undefined | (sigma != sigma)
    elif model.errors_are_known:
        sigma = vectors(queue.y_scales)[0]
    else:
        sigma = simd.spread(math.nan)
    vectors(queue.sigmas)[0] = sigma
    vectors(queue.residual_norms)[0] = sqrt(rss) / vectors(queue.y_scales)[0]

    status = stats[layout.STATUS, 0] + where(undefined, float(layout.DEGENERATE), 0.0)
    status += where(rss <= stats[layout.RSS_FLOOR, 0], float(layout.NEAR_PERFECT), 0.0)
    for j in range(p):
        unit_se = stats[layout.UNIT_SE, j]
        is_extreme = (unit_se > _LARGEST_SE) | (unit_se < 1 / _LARGEST_SE)
        status = where(is_extreme, float(layout.BOUND_SHORT), status)
    stats[layout.STATUS, 0] = status

    for lane in range(queue.taken[0]):
        target, own = queue.targets[lane], matrix(queue.stats + lane, q * LANES)
        lane_sigma = queue.sigmas[lane]
        for j in range(p):
            outcomes.coef[target * p + j] = own[layout.COEF, j * LANES]
            outcomes.coef_low[target * p + j] = own[layout.COEF_LOW, j * LANES]
            outcomes.se[target * p + j] = own[layout.UNIT_SE, j * LANES] * lane_sigma
        outcomes.rss[target] = own[layout.RSS, 0]
        outcomes.mss[target] = own[layout.MSS, 0]
        outcomes.residual_norm[target] = queue.residual_norms[lane]
        flags = int(own[layout.STATUS, 0])
        if not model.has_errors:  # then neither σ nor any error depends on the RSS
            flags &= ~(layout.RSS_SHORT | layout.NEAR_PERFECT)
        if flags & (layout.RSS_SHORT | layout.NEAR_PERFECT):
            y_scale = queue.y_scales[lane]
            for j in range(p):
                outcomes.unscaled_se[target * p + j] = own[layout.UNIT_SE, j * LANES] * y_scale
            outcomes.rounding[target] = math.sqrt(own[layout.RSS_FLOOR, 0]) / y_scale
            flags |= layout.NEAR_PERFECT
            if not (model.on_residuals or 1 / _LARGEST_SCALE < y_scale < _LARGEST_SCALE):
                flags = layout.BOUND_SHORT
        outcomes.status[target] = np.uint8(flags)
    queue.taken[0] = 0


@inlined
def enqueue(queue: Queue, record: Any, size: int, width: int, target: int, min_nobs: int) -> None:
    """Put a record in the next lane, bound for row `target` of the outcomes."""
    model, outcomes, q = queue.model, queue.outcomes, queue.q
    gram, state = gram_and_state(record, size, width)
    nobs = int(state[layout.TOTALS, layout.USED])
    outcomes.nobs[target] = nobs
    for k in range(model.baseline_count):
        column = model.baselines[k]
        lacks_baseline = gram[0][column, column] == 0.0
        outcomes.lacks_baseline[target * model.baseline_count + k] = np.uint8(lacks_baseline)
    if nobs < min_nobs:
        for j in range(target * (q - 1), (target + 1) * (q - 1)):
            outcomes.coef[j] = outcomes.se[j] = math.nan
        outcomes.rss[target] = outcomes.mss[target] = outcomes.residual_norm[target] = math.nan
        outcomes.status[target] = np.uint8(layout.SKIPPED)
        return

    lane = queue.taken[0]
    y_scale = state[layout.SCALE, model.columns[q - 1]] * state[layout.TOTALS, layout.ROOT_SCALE]
    if not queue.solved:
        stats = queue.stats + lane
        copy_in(gram, state, model.columns, q, model.ridge, queue.factors + lane, stats, LANES)
        known_floor = outcomes.rounding[target] * y_scale if model.on_residuals else 0.0
        matrix(stats, q * LANES)[layout.RSS_FLOOR, 0] = known_floor**2
    queue.y_scales[lane] = y_scale
    queue.targets[lane] = target
    queue.taken[0] = lane + 1
    if lane + 1 == LANES:
        flush(queue)


@kernel
def solve_records(
    records: np.ndarray,
    responses: int,
    model: layout.StackModel,
    outcomes: layout.Outcomes,
    targets: np.ndarray,
    stats: np.ndarray,
    work: np.ndarray,
) -> None:
    """Solve each record for its response and the `responses` - 1 columns after it, in turn.

    With the `stats` of a single fit that is already solved, only write its outcome.
    """
    queue = new_queue(pointer(work), model, outcomes, stats.size > 0)
    for cell in range(stats.size):
        queue.stats[cell * LANES] = pointer(stats)[cell]
    _, height, width = records.shape
    first_response = model.columns[-1]
    for k in range(len(targets)):
        model.columns[-1] = first_response + k % responses
        record = pointer(records) + k // responses * height * width
        enqueue(queue, record, record_size(height), width, targets[k], model.min_nobs)
    flush(queue)
    model.columns[-1] = first_response


@inlined
def _position(code: int, count: int) -> int:
    if code >= count:
        raise SumsqError(BAD_CODE)
    return code if code >= 0 else count


@kernel
def order_by(codes: np.ndarray, bounds: np.ndarray, places: np.ndarray) -> None:
    """A counting sort: the rows of code k get the places from bounds[k] to bounds[k + 1].

    Code -1 comes last. `bounds` starts as zeros, three more than there are codes.
    """
    count = len(bounds) - 3
    if len(places) != len(codes):
        raise SumsqError(DATA_CHANGED)
    # Counts go two cells along and cursors one, so each cursor ends as the next code's start.
    for code in codes:
        bounds[_position(code, count) + 2] += 1
    for k in range(2, len(bounds)):
        bounds[k] += bounds[k - 1]
    for row, code in enumerate(codes):
        cursor = _position(code, count) + 1
        places[row] = bounds[cursor]
        bounds[cursor] += 1
