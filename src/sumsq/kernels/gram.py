"""Add rows to records of moments, and records to each other."""

import math
from typing import Any

import numpy as np

from sumsq.kernels import layout, simd
from sumsq.kernels import panel as panels
from sumsq.kernels.double_double import accumulate, add, fetch, multiply, put, times, two_sum
from sumsq.kernels.jit import inner, kernel
from sumsq.kernels.panel import MOST_ROWS, ROWS, STRIDE, Panel
from sumsq.kernels.simd import LANES, pointer, vectors
from sumsq.kernels.tile import FETCHING, PLAIN, SIDE, WITH_LOWS, tile

ADD_ERROR = 8 * layout.UNIT_ROUNDOFF**2  # of one addition, relative to the norms
_BAND = 22 * SIDE  # columns kept in L2 while the others stream past
_WIDE = 128  # with more columns, panels are longer, which spreads the cost of ending a tile
_RANGE = 2.0**500  # sums of squares must stay within this factor of 1


@inner
def panel_error(rows: int) -> float:
    """A bound on the error of one panel's products, relative to its columns' norms.

    Each lane adds rows / LANES rounding errors, none above 5 * UNIT_ROUNDOFF, in plain floating point.
    """
    return 5 * layout.UNIT_ROUNDOFF**2 * (rows * rows / (2 * LANES) + 6 * rows + 8 * LANES)


@inner
def add_panel(panel: Panel, rows: int, gram: Any, width: int, predictors: int) -> None:
    """Add a panel's products. Columns from `predictors` on are not multiplied with each other."""
    columns = panel.columns
    any_low = 0
    for j in range(columns):
        panel.squares[j] = math.sqrt(panel.squares[j])
        any_low |= panel.has_low[j]
    if any_low:
        panels.clear_lows(panel, rows)
    coming, last = 1, columns - 1
    for band in range(0, columns, _BAND):
        for i in range(band, columns, SIDE):
            height = min(SIDE, columns - i)
            for j in range(band, min(i + 1, band + _BAND), SIDE):
                if j < predictors or j == i:
                    lows = 0
                    for k in range(SIDE * any_low):
                        lows |= panel.has_low[i + min(k, height - 1)]
                        lows |= panel.has_low[min(j + k, columns - 1)]
                    # While it computes, a tile fetches two columns of the next rows.
                    ahead = panel.ahead[min(coming, last)], panel.ahead[min(coming + 1, last)]
                    flags = WITH_LOWS if lows else FETCHING if coming <= last else PLAIN
                    tile(panel, gram, width, i, j, height, rows, flags, ahead)
                    coming += 2


@inner
def _out_of_range(panel: Panel, rows: int, gram: Any, width: int) -> bool:
    """Whether a conditioned panel has overflowed, or underflowed where that matters."""
    for j in range(panel.columns):
        squares = panel.squares[j]
        if not squares < _RANGE:
            return True
        if squares + gram[0][j * width + j] < 1.0 / _RANGE:
            least, greatest = panels.extremes(panel, j, rows)
            if j == 0 or least != 0.0 or greatest != 0.0:
                return True
    return False


@inner
def _log_weights(panel: Panel, rows: int) -> float:
    exponents, mantissas = simd.spread(0.0), simd.spread(1.0)
    for v in range((rows + LANES - 1) // LANES):
        factor = vectors(panel.high)[v]
        factor = simd.where(factor > 0.0, factor, 1.0)
        exponents += simd.exponent(factor)
        mantissas *= factor / simd.binade(factor)
    # A whole panel's product could overflow, and its root cannot.
    return 2 * simd.total(exponents) * math.log(2.0) + 4 * math.log(
        simd.product(simd.sqrt(mantissas))
    )


@kernel
def add_rows(
    table: np.ndarray,
    segments: np.ndarray,
    records: np.ndarray,
    columns: int,
    predictors: int,
    weighting: int,
    equilibration: np.ndarray,
    may_stop: bool,
    work: np.ndarray,
) -> int:
    """Add each segment (start, stop, record) of rows to its record.

    Return the row reached, or BAD_ROW. With `may_stop`, that is the first row of a panel that
    does not suit the record's scales. Otherwise such a panel makes the record's slack infinite.
    """
    panel, _ = panels.lay_out(pointer(work), columns)
    height, width = records.shape[1], records.shape[2]
    size = (height - layout.STATE_ROWS) // 2
    balanced = len(equilibration) > 0
    stop, length = 0, MOST_ROWS if predictors > _WIDE else ROWS
    for number in range(len(segments)):
        segment = pointer(segments) + 3 * number
        stop = segment[1]
        record = pointer(records) + segment[2] * height * width
        gram, state = (record, record + size * width), record + 2 * size * width
        tally = state + layout.TOTALS * width
        for start in range(segment[0], stop, length):
            rows = min(length, stop - start)
            panels.load(panel, pointer(table), len(table), start, rows)
            used, dropped = panels.screen(panel, rows, weighting, pointer(equilibration), balanced)
            if used == layout.BAD_ROW:
                return layout.BAD_ROW
            if used > 0:
                if state[layout.SCALE * width] == 0.0:
                    panels.survey(panel, rows, state, width)
                panels.note_rounding(panel, rows, state, width, balanced)
                logs = _log_weights(panel, rows) if weighting != layout.UNWEIGHTED else 0.0
                panels.condition(
                    panel, rows, state, width, balanced or weighting != layout.UNWEIGHTED
                )
                error = panel_error(rows)
                if _out_of_range(panel, rows, gram, width):
                    if may_stop and tally[layout.USED] > 0:
                        return start
                    state[layout.GRAM_ERROR * width + columns - 1] = math.inf
                for j in range(columns):
                    after = gram[0][j * width + j] + panel.squares[j]
                    state[layout.GRAM_ERROR * width + j] += (
                        error * panel.squares[j] + ADD_ERROR * after
                    )
                add_panel(panel, rows, gram, width, predictors)
                tally[layout.LOG_WEIGHTS] += logs
            tally[layout.USED] += used
            tally[layout.DROPPED] += dropped
    return stop


@kernel
def add_indicators(
    table: np.ndarray,
    slots: np.ndarray,
    carriers: np.ndarray,
    span: tuple[int, int],
    record: np.ndarray,
    columns: int,
    weighting: int,
    equilibration: np.ndarray,
    work: np.ndarray,
) -> None:
    """Add the products of indicator columns, for rows that `add_rows` has just taken.

    In row r, term t has the value of dense column carriers[t] in column slots[t, r], and is zero
    in its other columns. So the cost does not depend on the number of levels.
    """
    panel, _ = panels.lay_out(pointer(work), columns)
    planes = panel.high, panel.low
    width = record.shape[1]
    size = (len(record) - layout.STATE_ROWS) // 2
    gram = pointer(record), pointer(record) + size * width
    state = pointer(record) + 2 * size * width
    balanced = len(equilibration) > 0
    used = 0.0
    for start in range(span[0], span[1], ROWS):
        rows = min(ROWS, span[1] - start)
        panels.load(panel, pointer(table), len(table), start, rows)
        used += panels.screen(panel, rows, weighting, pointer(equilibration), balanced)[0]
        panels.condition(panel, rows, state, width, balanced or weighting != layout.UNWEIGHTED)
        panels.clear_lows(panel, rows)
        for term in range(len(carriers)):
            for r in range(rows):
                if panel.high[r] == 0.0:
                    continue
                slot = slots[term, start + r]
                value = fetch(planes, carriers[term] * STRIDE + r)
                state[layout.COUNT * width + slot] += 1.0
                state[layout.GRAM_ERROR * width + slot] += layout.TINY if value[0] != 0.0 else 0.0
                line = vectors(gram[0] + slot * width), vectors(gram[1] + slot * width)
                for v in range((columns + LANES - 1) // LANES):
                    cells = panels.row_of(planes, r, v * LANES, columns)
                    put(line, v, accumulate(fetch(line, v), value, cells))
                for other in range(term + 1):
                    crossing = slots[other, start + r]
                    cell = max(slot, crossing) * width + min(slot, crossing)
                    factor = fetch(planes, carriers[other] * STRIDE + r)
                    put(gram, cell, accumulate(fetch(gram, cell), value, factor))
    for j in range(size):
        state[layout.GRAM_ERROR * width + j] += ADD_ERROR * used * gram[0][j * width + j]


@kernel
def common_frame(target: np.ndarray, one: np.ndarray, other: np.ndarray, columns: int) -> None:
    """Prepare an empty record for the sum of two others, in its first `columns` columns."""
    new, width = (
        pointer(target) + (len(target) - layout.STATE_ROWS) * target.shape[1],
        target.shape[1],
    )
    tally, heaviest = new + layout.TOTALS * width, -math.inf
    for record in (one, other):
        step = record.shape[1]
        gram, old = pointer(record), pointer(record) + (len(record) - layout.STATE_ROWS) * step
        for cell in range(layout.ROOT_SCALE):
            tally[cell] += old[layout.TOTALS * step + cell]
        if old[layout.TOTALS * step + layout.USED] == 0:
            continue
        # The largest values set the scales, and the heavier record the shifts.
        root_scale = old[layout.TOTALS * step + layout.ROOT_SCALE]
        tally[layout.ROOT_SCALE] = min(tally[layout.ROOT_SCALE] or math.inf, root_scale)
        weight = math.log(gram[0]) - 2 * math.log(root_scale)
        for j in range(columns):
            scale, shift = old[layout.SCALE * step + j], old[layout.SHIFT * step + j]
            if gram[j * step + j] != 0.0 or shift != 0.0:
                new[layout.SCALE * width + j] = min(
                    new[layout.SCALE * width + j] or math.inf, scale
                )
            if weight > heaviest:
                new[layout.SHIFT * width + j] = shift / scale
            for row in range(layout.ROUNDING, layout.COUNT):
                new[row * width + j] = max(new[row * width + j], old[row * step + j])
        heaviest = max(weight, heaviest)
    for j in range(columns if tally[layout.USED] else 0):
        new[layout.SCALE * width + j] = new[layout.SCALE * width + j] or 1.0
        new[layout.SHIFT * width + j] *= new[layout.SCALE * width + j]


@kernel
def add_record(
    target: np.ndarray, source: np.ndarray, places: np.ndarray, columns: int, work: np.ndarray
) -> None:
    """Add column j of `source` to column places[j] of `target`, in the target's frame.

    With no `places`, the first `columns` stay where they are. `work` has 4 floats for each.
    """
    size, source_size = (
        (len(target) - layout.STATE_ROWS) // 2,
        (len(source) - layout.STATE_ROWS) // 2,
    )
    width, step, count = target.shape[1], source.shape[1], len(places) or columns
    into = pointer(target), pointer(target) + size * width
    gram = pointer(source), pointer(source) + source_size * step
    new, old = into[1] + size * width, gram[1] + source_size * step
    if old[layout.TOTALS * step + layout.USED] == 0:
        return
    reweigh = (
        new[layout.TOTALS * width + layout.ROOT_SCALE]
        / old[layout.TOTALS * step + layout.ROOT_SCALE]
    )
    # The target's column is a ratio times the source's, plus a move times the source's column 0.
    ratios, moves = pointer(work), (pointer(work) + count, pointer(work) + 2 * count)
    homes, as_they_are = simd.integers(pointer(work) + 3 * count), True
    for j in range(count):
        homes[j] = home = places[j] if len(places) else j
        shift = old[layout.SHIFT * step + j]
        is_zero = gram[0][j * step + j] == 0.0 and shift == 0.0
        ratio = 1.0 if is_zero else new[layout.SCALE * width + home] / old[layout.SCALE * step + j]
        move = times(two_sum(ratio * shift, -new[layout.SHIFT * width + home]), reweigh)
        ratios[j] = ratio = ratio * reweigh
        put(moves, j, move)
        as_they_are = as_they_are and home == j and ratio == 1.0 and move[0] == 0.0
        if as_they_are:
            for i in range(j + 1):
                put(into, j * width + i, add(fetch(into, j * width + i), fetch(gram, j * step + i)))
        else:
            ones = add(times(fetch(gram, j * step), ratio), multiply(move, fetch(gram, 0)))
            for i in range(j + 1):
                value = times(fetch(gram, j * step + i), ratio)
                if move[0] != 0.0:
                    value = add(value, multiply(move, fetch(gram, i * step)))
                value = add(times(value, ratios[i]), multiply(fetch(moves, i), ones))
                cell = max(homes[i], home) * width + min(homes[i], home)
                put(into, cell, add(fetch(into, cell), value))
        error = ratio * math.sqrt(old[layout.GRAM_ERROR * step + j])
        if move[0] != 0.0:
            error = 1.1 * (error + abs(move[0]) * math.sqrt(old[layout.GRAM_ERROR * step]))
        new[layout.GRAM_ERROR * width + home] += error**2 + 4 * ADD_ERROR * abs(
            into[0][home * (width + 1)]
        )
        new[layout.GRAM_ERROR * width + home] += layout.TINY if error > 0.0 else 0.0
        new[layout.COUNT * width + home] += old[layout.COUNT * step + j]
