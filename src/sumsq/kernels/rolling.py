"""Moments of every window of a series, at a cost per row that does not depend on the window.

The series is cut into blocks as long as the window, so each window is a suffix of one block plus
a prefix of the next (van Herk, 1992; Gil and Werman, 1993). Nothing is ever subtracted: a departed
row would leave its rounding behind.

Prefixes grow as the window moves, but suffixes must be summed backwards beforehand. To bound the
memory, only one suffix in each stride is kept, as a checkpoint from which the others are rebuilt.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels import panel as panels
from sumsq.kernels.double_double import accumulate, add, fetch, matrix_planes, put
from sumsq.kernels.gram import ADD_ERROR, add_panel, panel_error
from sumsq.kernels.jit import inlined, inner, kernel
from sumsq.kernels.lanes import enqueue, flush, new_queue
from sumsq.kernels.panel import ROWS, Panel
from sumsq.kernels.parts import record_size
from sumsq.kernels.simd import LANES, aligned, matrix, pointer, spread, vectors


class _Scan(NamedTuple):
    """What a pass over the series needs.

    A sum of rows is the two planes of a Gram matrix, and then one vector that counts the rows.
    """

    panel: Panel
    table: Any
    views: int
    weighting: int
    equilibration: Any
    equilibrated: bool
    state: Any
    width: int  # of a Gram matrix, in floats, which fill whole vectors
    count_at: int  # where a sum's count is


def stride_for(window: int, columns: int) -> int:
    """How many suffixes are held at once. sqrt(window) takes least memory, but more is quicker."""
    fit_in_cache = min(256, 2**16 // columns**2)
    return min(window, ROWS, max(math.isqrt(window), fit_in_cache, 8))


def sums_cells(window: int, longest: int, record_cells: int, columns: int) -> int:
    """The room that `roll` needs after its panel, for series of up to `longest` rows."""
    stride = stride_for(window, columns)
    checkpoints = window // stride if window < longest else 0
    return (stride + checkpoints + 5) * record_cells


@inner
def _load(scan: _Scan, start: int, rows: int) -> tuple[float, float]:
    panels.load(scan.panel, scan.table, scan.views, start, rows)
    return panels.weigh_rows(
        scan.panel, rows, scan.weighting, scan.equilibration, scan.equilibrated
    )


@inner
def _pack(scan: _Scan, start: int, rows: int) -> tuple[float, float]:
    """Fill the panel, in working units. Return the rows used and dropped, as `weigh_rows` does."""
    counts = _load(scan, start, rows)
    panels.note_rounding(scan.panel, rows, scan.state, scan.equilibrated)
    weighted = scan.equilibrated or scan.weighting != layout.UNWEIGHTED
    panels.transform(scan.panel, rows, scan.state, weighted)
    panels.clear_lows(scan.panel, rows)
    return counts


@inner
def _choose_shifts(scan: _Scan, start: int, stop: int) -> None:
    """Shift by a block's first usable row, which all windows that end in the block contain."""
    rows, state = min(LANES, stop - start), scan.state
    _load(scan, start, rows)
    high, _ = panels.as_floats(scan.panel)
    row = 0
    while row < rows and high[0, row] == 0.0:
        row += 1
    for j in range(1, scan.panel.columns):
        may_shift = row < rows and not int(state[layout.FLAGS, j]) & layout.UNSHIFTED
        state[layout.SHIFT, j] = high[j, row] * state[layout.SCALE, j] if may_shift else 0.0


@inner
def _add_rows(scan: _Scan, target: Any, source: Any, start: int, stop: int) -> None:
    """target = source + the rows from start to stop."""
    for v in range(scan.count_at // LANES + 1):
        vectors(target)[v] = vectors(source)[v]
    columns = scan.panel.columns
    for first in range(start, stop, ROWS):
        rows = min(ROWS, stop - first)
        used, _ = _pack(scan, first, rows)
        target[scan.count_at] += used
        add_panel(scan.panel, rows, matrix_planes(target, columns, scan.width), columns)


@inlined
def _add_row(scan: _Scan, target: Any, source: Any, row: int) -> None:
    """target = source + one row of the panel."""
    panel = scan.panel
    columns, across = panel.columns, scan.width // LANES
    cells = panels.as_floats(panel)
    before = matrix_planes(vectors(source), columns, across)
    after = matrix_planes(vectors(target), columns, across)
    for v in range(across):
        others = panels.row_of(panel, row, v * LANES)
        for i in range(v * LANES, columns):
            put(after, (i, v), accumulate(fetch(before, (i, v)), fetch(cells, (i, row)), others))
    target[scan.count_at] = source[scan.count_at] + (1.0 if panel.high[row] != 0.0 else 0.0)


@inlined
def _join(scan: _Scan, record: Any, suffix: Any, prefix: Any, error: float) -> None:
    """record = suffix + prefix. Its relative error is a panel's `error`, and an addition a row."""
    columns, across = scan.panel.columns, scan.width // LANES
    earlier = matrix_planes(vectors(suffix), columns, across)
    later = matrix_planes(vectors(prefix), columns, across)
    both = matrix_planes(vectors(record), columns, across)
    for v in range(across):
        for i in range(v * LANES, columns):
            put(both, (i, v), add(fetch(earlier, (i, v)), fetch(later, (i, v))))
    used = suffix[scan.count_at] + prefix[scan.count_at]
    state, gram = scan.state, matrix(record, scan.width)
    state[layout.TOTALS, layout.USED] = used
    for j in range(columns):
        state[layout.GRAM_ERROR, j] = (error + ADD_ERROR * used) * gram[j, j]


@kernel
def roll(
    table: np.ndarray,
    tasks: np.ndarray,
    window: int,
    stride: int,
    record: np.ndarray,
    equilibration: np.ndarray,
    model: layout.StackModel,
    outcomes: layout.Outcomes,
    work: np.ndarray,
    queue_work: np.ndarray,
) -> int:
    """Fit the windows of each task, in the scales that `record` brings.

    Return how many of the windows' last rows were dropped, or BAD_ROW.
    """
    columns, width = record_size(len(record)), record.shape[1]
    # An aligned copy: a vector store that straddles two pages would double the time of a window.
    panel, joined = panels.lay_out(pointer(work), columns)
    for cell in range(record.size):
        joined[cell] = pointer(record)[cell]
    gram_cells = 2 * columns * width
    scan = _Scan(
        panel=panel,
        table=pointer(table),
        views=len(table),
        weighting=model.weighting,
        equilibration=pointer(equilibration),
        equilibrated=len(equilibration) > 0,
        state=matrix(joined + gram_cells, width),
        width=width,
        count_at=gram_cells,
    )
    queue = new_queue(pointer(queue_work), model, outcomes, False)

    sum_cells = gram_cells + LANES
    empty = aligned(joined + record.size)
    prefix = empty + sum_cells
    suffixes = prefix + sum_cells
    checkpoints = suffixes + stride * sum_cells
    for v in range(sum_cells // LANES):
        vectors(empty)[v] = spread(0.0)
    error = panel_error(min(window, ROWS))
    all_dropped = 0.0

    for number in range(len(tasks)):
        task = pointer(tasks) + number * layout.TASK_FIELDS
        series_start = task[layout.TASK_SERIES_START]
        first, stop = task[layout.TASK_FIRST], task[layout.TASK_STOP]
        row_to_target = task[layout.TASK_TARGET] - first
        for block in range(first - (first - series_start) % window, stop, window):
            begin, end = max(first, block), min(block + window, stop)
            has_suffixes = block > series_start
            strides = (end - begin + stride - 1) // stride
            _choose_shifts(scan, block, end)
            _add_rows(scan, prefix, empty, block, begin)

            # Checkpoint k is the suffix for the last window of stride k.
            if has_suffixes:
                later, later_start = empty, block
                for k in range(strides - 1, -1, -1):
                    checkpoint = checkpoints + k * sum_cells
                    suffix_start = min(begin + (k + 1) * stride, end) - window
                    _add_rows(scan, checkpoint, later, suffix_start, later_start)
                    later, later_start = checkpoint, suffix_start

            for k in range(strides):
                start = begin + k * stride
                rows = min(stride, end - start)
                if has_suffixes:
                    suffix = suffixes + (rows - 1) * sum_cells
                    _add_rows(scan, suffix, checkpoints + k * sum_cells, start, start)  # a copy
                    _pack(scan, start - window + 1, rows)
                    for r in range(rows - 2, -1, -1):
                        suffix = suffixes + r * sum_cells
                        _add_row(scan, suffix, suffix + sum_cells, r)
                used, dropped = _pack(scan, start, rows)
                if used == layout.BAD_ROW:
                    return layout.BAD_ROW
                all_dropped += dropped
                for r in range(rows):
                    _add_row(scan, prefix, prefix, r)
                    suffix = suffixes + r * sum_cells if has_suffixes else empty
                    _join(scan, joined, suffix, prefix, error)
                    target = start + r + row_to_target
                    enqueue(queue, joined, columns, width, target, model.min_nobs)
    flush(queue)
    return int(all_dropped)
