"""Moments of every window of a series, at a cost per row that does not depend on the window.

The series is cut into blocks as long as the window, so each window is a suffix of one block plus
a prefix of the next (van Herk, 1992; Gil and Werman, 1993). Nothing is ever subtracted: a departed
row would leave its rounding behind.

Prefixes grow as the window moves, but suffixes must be summed backwards beforehand. To bound the
memory, only one suffix in each stride is kept, as a checkpoint from which the others are rebuilt.

Windows of uneven lengths are cut likewise: a block lasts while its windows hold its first row.
Weights that halve with age are measured from that row too, so they stay in range in any series.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels import panel as panels
from sumsq.kernels.double_double import accumulate, add, fetch, matrix_planes, multiply, put, times
from sumsq.kernels.gram import ADD_ERROR, add_panel, panel_error
from sumsq.kernels.jit import inlined, inner, kernel
from sumsq.kernels.lanes import enqueue, flush, new_queue
from sumsq.kernels.panel import ROWS, Panel
from sumsq.kernels.parts import record_size
from sumsq.kernels.simd import LANES, aligned, matrix, pointer, spread, vectors

# No window reaches back further, so a block's weights lie between 2^-256 and 2^256. Their products
# with the data then have room for their low parts.
MOST_HALF_LIVES = 256
_MOST_EXPONENT = MOST_HALF_LIVES // 2 + 1  # of a weight's root
_POWERS_OF_TWO = 2.0 ** np.arange(-_MOST_EXPONENT, _MOST_EXPONENT + 1)
_MANY_ROWS = 32  # from here on, a tile adds rows sooner than a loop does
NO_DECAY = np.empty((0, 3))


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
    sum_cells: int
    decays: bool
    roots: Any  # of the weights that halve with age, as `ages.root_weights` writes them
    origin: Any  # one cell: the exponent among those roots that counts as 0
    joined: Any  # the record of one window
    error: float  # relative, of the sum of one panel
    empty: Any  # the sum of no rows
    prefix: Any  # the sum from a block's first row to the current window's last
    suffixes: Any  # a sum for each window of the current stride
    checkpoints: Any  # a sum for each stride of the current block


def stride_for(window: int, columns: int) -> int:
    """How many suffixes are held at once. sqrt(window) takes least memory, but more is quicker."""
    fit_in_cache = min(256, 2**16 // columns**2)
    return min(window, ROWS, max(math.isqrt(window), fit_in_cache, 8))


def sums_cells(window: int, longest: int, record_cells: int, columns: int) -> int:
    """The room that `roll` needs after its panel, for series of up to `longest` rows."""
    stride = stride_for(window, columns)
    checkpoints = window // stride if window < longest else 0
    return (stride + checkpoints + 5) * record_cells


@inlined
def _new_scan(
    table: np.ndarray,
    record: np.ndarray,
    equilibration: np.ndarray,
    weighting: int,
    roots: np.ndarray,
    longest: int,
    stride: int,
    work: np.ndarray,
) -> _Scan:
    """For windows of up to `longest` rows. `work` has a panel, and then `sums_cells` more."""
    columns, width = record_size(len(record)), record.shape[1]
    # An aligned copy: a vector store that straddles two pages would double the time of a window.
    panel, joined = panels.lay_out(pointer(work), columns)
    for cell in range(record.size):
        joined[cell] = pointer(record)[cell]
    gram_cells = 2 * columns * width
    sum_cells = gram_cells + LANES
    origin = joined + record.size
    empty = aligned(origin + 1)
    for v in range(sum_cells // LANES):
        vectors(empty)[v] = spread(0.0)
    decays = len(roots) > 0 and len(equilibration) == 0
    return _Scan(
        panel=panel,
        table=pointer(table),
        views=len(table),
        weighting=weighting,
        equilibration=pointer(equilibration),
        equilibrated=len(equilibration) > 0,
        state=matrix(joined + gram_cells, width),
        width=width,
        count_at=gram_cells,
        sum_cells=sum_cells,
        decays=decays,
        roots=matrix(pointer(roots), 3),
        origin=origin,
        joined=joined,
        error=panel_error(min(longest, ROWS)),
        empty=empty,
        prefix=empty + sum_cells,
        suffixes=empty + 2 * sum_cells,
        checkpoints=empty + (2 + stride) * sum_cells,
    )


@inlined
def _decay_root(scan: _Scan, row: int) -> tuple[float, float]:
    """The root of a row's weight, in the units of the block."""
    exponent = int(scan.roots[row, 2] - scan.origin[0])
    power = _POWERS_OF_TWO[min(max(exponent, -_MOST_EXPONENT), _MOST_EXPONENT) + _MOST_EXPONENT]
    return times((scan.roots[row, 0], scan.roots[row, 1]), power)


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
    if scan.decays:
        cells = panels.as_floats(scan.panel)
        for r in range(rows):
            put(cells, (0, r), multiply(fetch(cells, (0, r)), _decay_root(scan, start + r)))
    weighted = scan.decays or scan.equilibrated or scan.weighting != layout.UNWEIGHTED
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


@inlined
def _copy(scan: _Scan, target: Any, source: Any) -> None:
    for v in range(scan.sum_cells // LANES):
        vectors(target)[v] = vectors(source)[v]


@inner
def _add_rows(scan: _Scan, target: Any, source: Any, start: int, stop: int) -> None:
    """target = source + the rows from start to stop."""
    _copy(scan, target, source)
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
def _join(scan: _Scan, suffix: Any) -> None:
    """joined = suffix + prefix. Its relative error is that of a panel, and an addition a row."""
    record, prefix = scan.joined, scan.prefix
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
        state[layout.GRAM_ERROR, j] = (scan.error + ADD_ERROR * used) * gram[j, j]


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
    no_roots = record[:0]
    scan = _new_scan(table, record, equilibration, model.weighting, no_roots, window, stride, work)
    queue = new_queue(pointer(queue_work), model, outcomes, False)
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
            _add_rows(scan, scan.prefix, scan.empty, block, begin)

            # Checkpoint k is the suffix for the last window of stride k.
            if has_suffixes:
                later, later_start = scan.empty, block
                for k in range(strides - 1, -1, -1):
                    checkpoint = scan.checkpoints + k * scan.sum_cells
                    suffix_start = min(begin + (k + 1) * stride, end) - window
                    _add_rows(scan, checkpoint, later, suffix_start, later_start)
                    later, later_start = checkpoint, suffix_start

            for k in range(strides):
                start = begin + k * stride
                rows = min(stride, end - start)
                if has_suffixes:
                    suffix = scan.suffixes + (rows - 1) * scan.sum_cells
                    _copy(scan, suffix, scan.checkpoints + k * scan.sum_cells)
                    _pack(scan, start - window + 1, rows)
                    for r in range(rows - 2, -1, -1):
                        suffix = scan.suffixes + r * scan.sum_cells
                        _add_row(scan, suffix, suffix + scan.sum_cells, r)
                used, dropped = _pack(scan, start, rows)
                if used == layout.BAD_ROW:
                    return layout.BAD_ROW
                all_dropped += dropped
                for r in range(rows):
                    _add_row(scan, scan.prefix, scan.prefix, r)
                    suffix = scan.suffixes + r * scan.sum_cells if has_suffixes else scan.empty
                    _join(scan, suffix)
                    fit = start + r + row_to_target
                    enqueue(queue, scan.joined, scan.panel.columns, scan.width, fit, model.min_nobs)
    flush(queue)
    return int(all_dropped)


@inlined
def _build_suffixes(scan: _Scan, checkpoint: Any, starts: Any, count: int) -> None:
    """The suffixes from each of `count` starts. The last of them is the checkpoint."""
    _copy(scan, scan.suffixes + (count - 1) * scan.sum_cells, checkpoint)
    packed_from = starts[count - 1]
    for k in range(count - 2, -1, -1):
        suffix = scan.suffixes + k * scan.sum_cells
        later, start, stop = suffix + scan.sum_cells, starts[k], starts[k + 1]
        if start == stop:
            _copy(scan, suffix, later)
        elif stop - start >= _MANY_ROWS:
            _add_rows(scan, suffix, later, start, stop)
            packed_from = start
        else:
            if start < packed_from:
                packed_from = max(starts[0], stop - ROWS)
                _pack(scan, packed_from, stop - packed_from)
            for row in range(start, stop):
                _add_row(scan, suffix, later if row == start else suffix, row - packed_from)


@kernel
def roll_unevenly(
    table: np.ndarray,
    starts: np.ndarray,
    lasts: np.ndarray,
    span: tuple[int, int],
    longest: int,
    stride: int,
    roots: np.ndarray,
    record: np.ndarray,
    equilibration: np.ndarray,
    model: layout.StackModel,
    outcomes: layout.Outcomes,
    work: np.ndarray,
    queue_work: np.ndarray,
) -> None:
    """Fit a span of the windows. Window k has the rows from starts[k] to lasts[k], both included.

    Neither ever falls, no window has more than `longest` rows, and none of the rows is bad.
    """
    scan = _new_scan(table, record, equilibration, model.weighting, roots, longest, stride, work)
    queue = new_queue(pointer(queue_work), model, outcomes, False)
    root_scale = scan.state[layout.TOTALS, layout.ROOT_SCALE]

    begin, stop = span
    while begin < stop:
        block, end = lasts[begin], begin + 1
        while end < stop and starts[end] <= block:
            end += 1
        strides = (end - begin + stride - 1) // stride
        if scan.decays:
            scan.origin[0] = scan.roots[block, 2]
        _choose_shifts(scan, block, lasts[end - 1] + 1)

        # Checkpoint k is the suffix for the last window of stride k.
        later, later_start = scan.empty, block
        for k in range(strides - 1, -1, -1):
            checkpoint = scan.checkpoints + k * scan.sum_cells
            suffix_start = starts[min(begin + (k + 1) * stride, end) - 1]
            _add_rows(scan, checkpoint, later, suffix_start, later_start)
            later, later_start = checkpoint, suffix_start

        _copy(scan, scan.prefix, scan.empty)
        prefix_stop = block
        for k in range(strides):
            first = begin + k * stride
            count = min(stride, end - first)
            checkpoint = scan.checkpoints + k * scan.sum_cells
            _build_suffixes(scan, checkpoint, pointer(starts) + first, count)
            packed_from = packed_to = prefix_stop
            for fit in range(first, first + count):
                last = lasts[fit]
                if last + 1 - prefix_stop >= _MANY_ROWS:
                    _add_rows(scan, scan.prefix, scan.prefix, prefix_stop, last + 1)
                    packed_to = last + 1
                else:
                    if last >= packed_to:
                        packed_from = prefix_stop
                        packed_to = min(lasts[first + count - 1] + 1, packed_from + ROWS)
                        _pack(scan, packed_from, packed_to - packed_from)
                    for row in range(prefix_stop, last + 1):
                        _add_row(scan, scan.prefix, scan.prefix, row - packed_from)
                prefix_stop = last + 1
                _join(scan, scan.suffixes + (fit - first) * scan.sum_cells)
                if scan.decays:  # in the user's units, a window's last row has a weight of 1
                    own_scale = root_scale * _decay_root(scan, last)[0]
                    scan.state[layout.TOTALS, layout.ROOT_SCALE] = own_scale
                enqueue(queue, scan.joined, scan.panel.columns, scan.width, fit, model.min_nobs)
                scan.state[layout.TOTALS, layout.ROOT_SCALE] = root_scale
        begin = end
    flush(queue)


@kernel
def count_dropped(
    table: np.ndarray, span: tuple[int, int], columns: int, weighting: int, work: np.ndarray
) -> int:
    """How many of a span of rows have a missing value, or BAD_ROW."""
    panel, unused = panels.lay_out(pointer(work), columns)
    all_dropped = 0.0
    for start in range(span[0], span[1], ROWS):
        rows = min(ROWS, span[1] - start)
        panels.load(panel, pointer(table), len(table), start, rows)
        used, dropped = panels.weigh_rows(panel, rows, weighting, unused, False)
        if used == layout.BAD_ROW:
            return layout.BAD_ROW
        all_dropped += dropped
    return int(all_dropped)
