"""Solve many fits a vector at a time, one in each lane."""

import math
from typing import Any, NamedTuple

import numpy as np

from sumsq.errors import BAD_CODE, DATA_CHANGED, SumsqError
from sumsq.kernels import layout, simd
from sumsq.kernels.jit import inlined, inner, kernel
from sumsq.kernels.ldl import assess, eliminate, stage
from sumsq.kernels.simd import LANES, pointer, sqrt, vectors, where


class Queue(NamedTuple):
    """Fits that wait for the lanes to fill. The arrays are those of Model and Outcomes."""

    w: Any
    facts: Any
    row_scales: Any  # what turns each lane's response into working units
    targets: Any  # each lane's row of the outcomes, and then how many lanes are taken
    q: int
    solved: bool  # the caller brings each fit's facts, and there is no `w`
    model: Any
    outcomes: Any


def queue_cells(q: int, solved: bool = False) -> int:
    return ((0 if solved else 4 * q * q) + layout.FACT_ROWS * q + 3) * LANES + simd.LINE


@inner
def new_queue(work: Any, model: layout.Model, outcomes: layout.Outcomes, solved: bool) -> Queue:
    """`work` is zeroed, and `queue_cells` long."""
    q = len(model.order)
    w = simd.aligned(work)
    facts = w + (0 if solved else 4 * q * q * LANES)
    rest = facts + layout.FACT_ROWS * q * LANES
    for j in range(q):
        vectors(facts)[layout.DECISION * q + j] = simd.spread(
            layout.KEEP if model.ridge > 0 else layout.UNDECIDED
        )
    # Pointers, because passing arrays around would count references for every fit.
    shared = (
        pointer(model.order), pointer(model.watched), len(model.watched), model.centred,
        model.ridge, model.weighting == layout.ERRORS, model.rerun,
    )  # fmt: skip
    coef, se, r2, nobs, df, status, floor, absent = outcomes
    written = (
        pointer(coef), pointer(se), pointer(r2), pointer(nobs), pointer(df), pointer(status),
        pointer(floor), pointer(absent),
    )  # fmt: skip
    return Queue(w, facts, rest, simd.integers(rest + LANES), q, solved, shared, written)


@inner
def flush(queue: Queue) -> None:
    q, p = queue.q, queue.q - 1
    _, _, _, centred, ridge, known, _ = queue.model
    coef, se, r2, _, df, status, floor, _ = queue.outcomes
    facts = vectors(queue.facts)
    if not queue.solved:
        eliminate(vectors(queue.w), facts, q, centred, 0, q)
        assess(vectors(queue.w), facts, q)

    rss, total = facts[layout.RSS * q], facts[layout.RSS * q] + facts[layout.MSS * q]
    freedom = facts[layout.NOBS * q] - facts[layout.RANK * q]
    freedom = where(freedom > 0.0, freedom, math.nan) + (math.nan if ridge > 0 else 0.0)
    sigma = vectors(queue.row_scales)[0] if known and ridge == 0 else sqrt(rss / freedom)
    undefined = (facts[layout.RANK * q] < float(p)) | (total == 0.0)
    undefined = undefined | (sigma != sigma) if ridge == 0 else undefined
    facts[layout.STATUS * q] += where(undefined, float(layout.DEGENERATE), 0.0)
    facts[layout.MSS * q] /= total
    facts[layout.RANK * q] = simd.spread(math.inf) if known else freedom
    for j in range(p):
        facts[layout.UNIT_SE * q + j] *= sigma

    for lane in range(queue.targets[LANES]):
        target, own = queue.targets[lane], queue.facts + lane
        for j in range(p):
            coef[target * p + j] = own[(layout.COEF * q + j) * LANES]
            se[target * p + j] = own[(layout.UNIT_SE * q + j) * LANES]
        r2[target], df[target] = (
            own[layout.MSS * q * LANES],
            np.float32(own[layout.RANK * q * LANES]),
        )
        flags = int(own[layout.STATUS * q * LANES])
        status[target] = np.uint8(flags)
        if flags & layout.RSS_SHORT:
            floor[target] = math.sqrt(own[layout.RSS_FLOOR * q * LANES]) / queue.row_scales[lane]
    queue.targets[LANES] = 0


@inlined
def enqueue(queue: Queue, record: Any, size: int, width: int, target: int, min_nobs: int) -> None:
    order, watched, watched_count, _, ridge, _, rerun = queue.model
    coef, se, r2, nobs, df, status, floor, absent = queue.outcomes
    q, lane, state = queue.q, queue.targets[LANES], record + 2 * size * width
    nobs[target] = used = int(state[layout.TOTALS * width + layout.USED])
    if used < min_nobs:
        for j in range(target * (q - 1), (target + 1) * (q - 1)):
            coef[j] = se[j] = math.nan
        r2[target], df[target] = math.nan, np.float32(math.nan)
        status[target] = np.uint8(layout.SKIPPED)
        return
    for k in range(watched_count):
        absent[target] |= int(record[watched[k] * (width + 1)] == 0.0) << k
    row_scale = (
        state[layout.SCALE * width + order[q - 1]]
        * state[layout.TOTALS * width + layout.ROOT_SCALE]
    )
    if not queue.solved:
        stage(record, size, width, order, q, ridge, queue.w + lane, queue.facts + lane, LANES)
        known_floor = floor[target] * row_scale if rerun else 0.0
        queue.facts[layout.RSS_FLOOR * q * LANES + lane] = known_floor**2
    queue.row_scales[lane], queue.targets[lane], queue.targets[LANES] = row_scale, target, lane + 1
    if lane + 1 == LANES:
        flush(queue)


@kernel
def solve_records(
    records: np.ndarray,
    responses: int,
    model: layout.Model,
    outcomes: layout.Outcomes,
    targets: np.ndarray,
    facts: np.ndarray,
    work: np.ndarray,
) -> None:
    """Solve each record for its response and the `responses` - 1 columns after it, in turn.

    With the `facts` of a single fit that is already solved, only write its outcome.
    """
    queue = new_queue(pointer(work), model, outcomes, facts.size > 0)
    for cell in range(facts.size):
        queue.facts[cell * LANES] = pointer(facts)[cell]
    height, width = records.shape[1], records.shape[2]
    first = model.order[-1]
    for k in range(len(targets)):
        model.order[-1] = first + k % responses
        record = pointer(records) + k // responses * height * width
        enqueue(queue, record, (height - layout.STATE_ROWS) // 2, width, targets[k], model.min_nobs)
    flush(queue)
    model.order[-1] = first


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
    for code in codes:
        bounds[_position(code, count) + 2] += 1
    for k in range(2, len(bounds)):
        bounds[k] += bounds[k - 1]
    for row, code in enumerate(codes):
        following = _position(code, count) + 1
        places[row] = bounds[following]
        bounds[following] += 1
