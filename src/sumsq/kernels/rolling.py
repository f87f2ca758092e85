"""Moments of every window of a series, at a cost per row that does not depend on the window.

The series is cut into blocks as long as the window, so each window is a suffix of one block plus
a prefix of the next. Nothing is ever subtracted: a departed row would leave its rounding behind.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels import panel as panels
from sumsq.kernels.double_double import accumulate, add, fetch, put
from sumsq.kernels.gram import ADD_ERROR, add_panel, panel_error
from sumsq.kernels.jit import inlined, inner, kernel
from sumsq.kernels.lanes import enqueue, flush, new_queue
from sumsq.kernels.panel import ROWS, STRIDE
from sumsq.kernels.simd import LANES, aligned, pointer, spread, vectors


class _Scan(NamedTuple):
    """A sum of rows is a Gram matrix's two planes, and then one vector that counts the rows."""

    panel: Any
    table: Any
    views: int
    weighting: int
    equilibration: Any
    balanced: bool
    state: Any
    width: int
    plane: int  # floats in one plane


def stride_for(window: int, columns: int) -> int:
    """How many suffixes are held at once. The others are rebuilt from one sum per stride."""
    return min(window, ROWS, max(math.isqrt(window), min(256, (1 << 16) // columns**2), 8))


def sums_cells(window: int, longest: int, record_cells: int, columns: int) -> int:
    stride = stride_for(window, columns)
    return (stride + (window // stride if window < longest else 0) + 5) * record_cells


@inner
def _screened(scan: _Scan, start: int, rows: int) -> tuple[float, float]:
    panels.load(scan.panel, scan.table, scan.views, start, rows)
    return panels.screen(scan.panel, rows, scan.weighting, scan.equilibration, scan.balanced)


@inner
def _pack(scan: _Scan, start: int, rows: int) -> tuple[float, float]:
    counts = _screened(scan, start, rows)
    panels.note_rounding(scan.panel, rows, scan.state, scan.width, scan.balanced)
    weighted = scan.balanced or scan.weighting != layout.UNWEIGHTED
    panels.condition(scan.panel, rows, scan.state, scan.width, weighted)
    panels.clear_lows(scan.panel, rows)
    return counts


@inner
def _shift_to(scan: _Scan, start: int, stop: int) -> None:
    """Shift by a block's first usable row, which all windows that end in the block contain."""
    rows, state, width = min(LANES, stop - start), scan.state, scan.width
    _screened(scan, start, rows)
    row = 0
    while row < rows and scan.panel.high[row] == 0.0:
        row += 1
    for j in range(1, scan.panel.columns):
        movable = row < rows and not int(state[layout.FLAGS * width + j]) & layout.UNSHIFTED
        value = scan.panel.high[j * STRIDE + row] * state[layout.SCALE * width + j]
        state[layout.SHIFT * width + j] = value if movable else 0.0


@inner
def _sum_of(scan: _Scan, target: Any, source: Any, start: int, stop: int) -> None:
    """target = source + the rows from start to stop."""
    for v in range(2 * scan.plane // LANES + 1):
        vectors(target)[v] = vectors(source)[v]
    for first in range(start, stop, ROWS):
        rows = min(ROWS, stop - first)
        target[2 * scan.plane] += _pack(scan, first, rows)[0]
        add_panel(scan.panel, rows, (target, target + scan.plane), scan.width, scan.panel.columns)


@inlined
def _add_row(scan: _Scan, target: Any, source: Any, row: int) -> None:
    """target = source + one row of the panel."""
    panel, lanes = scan.panel, scan.width // LANES
    cells = panel.high, panel.low
    before = vectors(source), vectors(source + scan.plane)
    after = vectors(target), vectors(target + scan.plane)
    for v in range(lanes):
        others = panels.row_of(cells, row, v * LANES, panel.columns)
        for i in range(v * LANES, panel.columns):
            own = fetch(cells, i * STRIDE + row)
            put(after, i * lanes + v, accumulate(fetch(before, i * lanes + v), own, others))
    target[2 * scan.plane] = source[2 * scan.plane] + (panel.high[row] != 0.0)


@inlined
def _join(scan: _Scan, record: Any, suffix: Any, prefix: Any, error: float) -> None:
    columns, width, lanes = scan.panel.columns, scan.width, scan.width // LANES
    a, b = (
        (vectors(suffix), vectors(suffix + scan.plane)),
        (vectors(prefix), vectors(prefix + scan.plane)),
    )
    both = vectors(record), vectors(record + scan.plane)
    for v in range(lanes):
        for i in range(v * LANES, columns):
            put(both, i * lanes + v, add(fetch(a, i * lanes + v), fetch(b, i * lanes + v)))
    used = suffix[2 * scan.plane] + prefix[2 * scan.plane]
    scan.state[layout.TOTALS * width + layout.USED] = used
    for j in range(columns):
        scan.state[layout.GRAM_ERROR * width + j] = (error + ADD_ERROR * used) * record[
            j * (width + 1)
        ]


@kernel
def roll(
    table: np.ndarray,
    tasks: np.ndarray,
    window: int,
    stride: int,
    record: np.ndarray,
    equilibration: np.ndarray,
    model: layout.Model,
    outcomes: layout.Outcomes,
    work: np.ndarray,
    queue_work: np.ndarray,
) -> int:
    """For each task (series start, first, stop, target), fit the windows that end from first on.

    `record` brings the scales. Return how many of those last rows were dropped, or BAD_ROW.
    """
    columns, width = (len(record) - layout.STATE_ROWS) // 2, record.shape[1]
    panel, rest = panels.lay_out(pointer(work), columns)
    # An aligned copy: a vector store that straddles two pages would double the time of a window.
    plane, merged = columns * width, rest
    for cell in range(record.size):
        merged[cell] = pointer(record)[cell]
    scan = _Scan(
        panel, pointer(table), len(table), model.weighting,
        pointer(equilibration), len(equilibration) > 0, merged + 2 * plane, width, plane,
    )  # fmt: skip
    queue = new_queue(pointer(queue_work), model, outcomes, False)
    cells = 2 * plane + LANES
    nothing = aligned(rest + record.size)
    prefix, suffixes = nothing + cells, nothing + 2 * cells
    checkpoints = suffixes + stride * cells
    for v in range(cells // LANES):
        vectors(nothing)[v] = spread(0.0)
    error, dropped = panel_error(min(window, ROWS)), 0.0

    for number in range(len(tasks)):
        task = pointer(tasks) + 4 * number
        series, first, stop, target = task[0], task[1], task[2], task[3]
        for block in range(first - (first - series) % window, stop, window):
            begin, end = max(first, block), min(block + window, stop)
            _shift_to(scan, block, end)
            _sum_of(scan, prefix, nothing, block, begin)
            strides = (end - begin + stride - 1) // stride
            later, edge = nothing, block
            for k in range(strides - 1 if block > series else -1, -1, -1):
                reach = min(begin + (k + 1) * stride, end) - window
                _sum_of(scan, checkpoints + k * cells, later, reach, edge)
                later, edge = checkpoints + k * cells, reach
            for k in range(strides):
                start = begin + k * stride
                rows = min(stride, end - start)
                if block > series:
                    _sum_of(
                        scan, suffixes + (rows - 1) * cells, checkpoints + k * cells, start, start
                    )
                    _pack(scan, start - window + 1, rows)
                    for r in range(rows - 2, -1, -1):
                        _add_row(scan, suffixes + r * cells, suffixes + (r + 1) * cells, r)
                used, gaps = _pack(scan, start, rows)
                if used == layout.BAD_ROW:
                    return layout.BAD_ROW
                dropped += gaps
                for r in range(rows):
                    _add_row(scan, prefix, prefix, r)
                    _join(
                        scan,
                        merged,
                        suffixes + r * cells if block > series else nothing,
                        prefix,
                        error,
                    )
                    enqueue(
                        queue, merged, columns, width, target + start + r - first, model.min_nobs
                    )
    flush(queue)
    return int(dropped)
