"""Stacks of moments, one record for each fit."""

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels.gram import add_rows
from sumsq.kernels.lanes import queue_cells, solve_records
from sumsq.kernels.panel import scratch
from sumsq.numerics.block import BadRow, Block
from sumsq.numerics.factoring import factor
from sumsq.numerics.moments import Moments, note_flags

_WIDE = 128  # with more columns, a matrix in every lane no longer fits the cache
_UNSOLVED = np.empty((0, 0))


def new_records(count: int, columns: int) -> np.ndarray:
    return np.zeros((count, 2 * columns + layout.STATE_ROWS, max(columns, layout.TOTALS_CELLS)))


def add_to(
    records: np.ndarray,
    slots: np.ndarray,
    block: Block,
    bounds: np.ndarray,
    equilibration: np.ndarray,
) -> None:
    """Add the rows from bounds[k] to bounds[k + 1] to records[slots[k]]."""
    if not block.has_intercept or any(run.flags or run.input_error for run in block.views):
        states = records[slots, -layout.STATE_ROWS :]
        note_flags(states, block)
        records[slots, -layout.STATE_ROWS :] = states
    segments, q = np.column_stack([bounds[:-1], bounds[1:], slots]), block.columns
    table, work = block.table(), scratch(q)
    if (
        add_rows(table, segments, records, q, q, int(block.weighting), equilibration, False, work)
        == layout.BAD_ROW
    ):
        raise BadRow


def merge_into(records: np.ndarray, slots: np.ndarray, others: np.ndarray) -> None:
    """Add others[k] to records[slots[k]]."""
    columns, width = (records.shape[1] - layout.STATE_ROWS) // 2, records.shape[2]
    mine, theirs = Moments(columns), Moments(columns)
    for slot, other in zip(slots.tolist(), others, strict=False):
        mine.record[:, :width], theirs.record[:, :width] = records[slot], other
        records[slot] = (mine + theirs).record[:, :width]


def solve(
    records: np.ndarray,
    model: layout.Model,
    outcomes: layout.Outcomes,
    targets: np.ndarray,
    responses: int = 1,
) -> int:
    """Write the fits to the rows `targets` of the outcomes. Return the count of dropped rows."""
    own, q = model._replace(order=model.order.copy()), len(model.order)
    work = np.zeros(queue_cells(q, solved=q > _WIDE))
    if q <= _WIDE:
        solve_records(records, responses, own, outcomes, targets, _UNSOLVED, work)
    for k in range(len(targets) if q > _WIDE else 0):
        record, own.order[-1] = records[k // responses], model.order[-1] + k % responses
        facts = factor(record, own.order, model.centred, model.ridge).facts
        solve_records(record[None], 1, own, outcomes, targets[k : k + 1], facts, work)
    return int(records[:, layout.TOTALS - layout.STATE_ROWS, layout.DROPPED].sum())
