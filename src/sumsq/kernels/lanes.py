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


class _Settings(NamedTuple):
    """A Model, with pointers for its arrays."""

    order: Any
    watched: Any
    watched_count: int
    centred: bool
    ridge: float
    known_errors: bool
    rerun: bool


class Queue(NamedTuple):
    """Fits that wait for the lanes to fill.

    It holds pointers, because passing arrays around would count references for every fit.
    """

    factors: Any
    stats: Any
    y_scales: Any  # what turns each lane's response into working units
    targets: Any  # each lane's row of the outcomes
    taken: Any  # one cell, which counts the lanes in use
    q: int
    solved: bool  # the caller brings each fit's stats, and there are no factors
    model: _Settings
    outcomes: layout.Outcomes


def queue_cells(q: int, solved: bool = False) -> int:
    factors = 0 if solved else 4 * q * q
    return (factors + layout.FACT_ROWS * q + 3) * LANES + simd.LINE


@inner
def new_queue(work: Any, model: layout.Model, outcomes: layout.Outcomes, solved: bool) -> Queue:
    """`work` is zeroed, and `queue_cells` long."""
    q = len(model.order)
    factors = simd.aligned(work)
    stats = factors + (0 if solved else 4 * q * q * LANES)
    y_scales = stats + layout.FACT_ROWS * q * LANES
    targets = simd.integers(y_scales + LANES)
    decision = simd.spread(layout.KEEP if model.ridge > 0 else layout.UNDECIDED)
    for j in range(q):
        matrix(vectors(stats), q)[layout.DECISION, j] = decision
    settings = _Settings(
        order=pointer(model.order),
        watched=pointer(model.watched),
        watched_count=len(model.watched),
        centred=model.centred,
        ridge=model.ridge,
        known_errors=model.weighting == layout.ERRORS,
        rerun=model.rerun,
    )
    pointers = layout.Outcomes(
        coef=pointer(outcomes.coef),
        se=pointer(outcomes.se),
        r2=pointer(outcomes.r2),
        nobs=pointer(outcomes.nobs),
        df=pointer(outcomes.df),
        status=pointer(outcomes.status),
        floor=pointer(outcomes.floor),
        absent=pointer(outcomes.absent),
    )
    return Queue(factors, stats, y_scales, targets, targets + LANES, q, solved, settings, pointers)


@inner
def flush(queue: Queue) -> None:
    """Solve the waiting fits, and write their outcomes."""
    q, p = queue.q, queue.q - 1
    model, outcomes = queue.model, queue.outcomes
    ridge, known = model.ridge, model.known_errors
    stats = matrix(vectors(queue.stats), q)
    if not queue.solved:
        eliminate(vectors(queue.factors), vectors(queue.stats), q, model.centred, 0, q)
        assess(vectors(queue.factors), vectors(queue.stats), q)

    rss, total = stats[layout.RSS, 0], stats[layout.RSS, 0] + stats[layout.MSS, 0]
    freedom = stats[layout.NOBS, 0] - stats[layout.RANK, 0]
    freedom = where(freedom > 0.0, freedom, math.nan) + (math.nan if ridge > 0 else 0.0)
    sigma = vectors(queue.y_scales)[0] if known and ridge == 0 else sqrt(rss / freedom)
    undefined = (stats[layout.RANK, 0] < float(p)) | (total == 0.0)
    undefined = undefined | (sigma != sigma) if ridge == 0 else undefined
    stats[layout.STATUS, 0] += where(undefined, float(layout.DEGENERATE), 0.0)
    stats[layout.MSS, 0] /= total
    stats[layout.RANK, 0] = simd.spread(math.inf) if known else freedom
    for j in range(p):
        stats[layout.UNIT_SE, j] *= sigma

    for lane in range(queue.taken[0]):
        target, own = queue.targets[lane], matrix(queue.stats + lane, q * LANES)
        for j in range(p):
            outcomes.coef[target * p + j] = own[layout.COEF, j * LANES]
            outcomes.se[target * p + j] = own[layout.UNIT_SE, j * LANES]
        outcomes.r2[target] = own[layout.MSS, 0]
        outcomes.df[target] = np.float32(own[layout.RANK, 0])
        flags = int(own[layout.STATUS, 0])
        outcomes.status[target] = np.uint8(flags)
        if flags & layout.RSS_SHORT:
            outcomes.floor[target] = math.sqrt(own[layout.RSS_FLOOR, 0]) / queue.y_scales[lane]
    queue.taken[0] = 0


@inlined
def enqueue(queue: Queue, record: Any, size: int, width: int, target: int, min_nobs: int) -> None:
    """Put a record in the next lane, bound for row `target` of the outcomes."""
    model, outcomes, q = queue.model, queue.outcomes, queue.q
    gram, state = gram_and_state(record, size, width)
    nobs = int(state[layout.TOTALS, layout.USED])
    outcomes.nobs[target] = nobs
    if nobs < min_nobs:
        for j in range(target * (q - 1), (target + 1) * (q - 1)):
            outcomes.coef[j] = outcomes.se[j] = math.nan
        outcomes.r2[target] = math.nan
        outcomes.df[target] = np.float32(math.nan)
        outcomes.status[target] = np.uint8(layout.SKIPPED)
        return
    for k in range(model.watched_count):
        column = model.watched[k]
        outcomes.absent[target] |= int(gram[0][column, column] == 0.0) << k

    lane = queue.taken[0]
    y_scale = state[layout.SCALE, model.order[q - 1]] * state[layout.TOTALS, layout.ROOT_SCALE]
    if not queue.solved:
        stats = queue.stats + lane
        copy_in(gram, state, model.order, q, model.ridge, queue.factors + lane, stats, LANES)
        known_floor = outcomes.floor[target] * y_scale if model.rerun else 0.0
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
    model: layout.Model,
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
    first_response = model.order[-1]
    for k in range(len(targets)):
        model.order[-1] = first_response + k % responses
        record = pointer(records) + k // responses * height * width
        enqueue(queue, record, record_size(height), width, targets[k], model.min_nobs)
    flush(queue)
    model.order[-1] = first_response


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
