"""Add rows to records of moments, and records to each other."""

import math
from typing import Any

import numpy as np

from sumsq.kernels import layout, simd
from sumsq.kernels import panel as panels
from sumsq.kernels.double_double import (
    accumulate,
    add,
    fetch,
    multiply,
    put,
    times,
    two_sum,
    vectors_at,
)
from sumsq.kernels.float_tile import FLOAT_ERROR, add_panel_in_floats
from sumsq.kernels.jit import inner, kernel
from sumsq.kernels.panel import MOST_ROWS, ROWS, Panel
from sumsq.kernels.parts import gram_and_state, record_size
from sumsq.kernels.simd import LANES, pointer, vectors
from sumsq.kernels.tile import PLAIN, PREFETCHING, SIDE, WITH_LOWS, tile

ADD_ERROR = 8 * layout.UNIT_ROUNDOFF**2  # of one addition to G[i, j], relative to ‖xᵢ‖‖xⱼ‖
_CACHED_COLUMNS = 22 * SIDE  # kept in L2 while the others stream past
_WIDE = 128  # with more columns, panels are longer, which spreads the cost of ending a tile
_RANGE = 2.0**500  # sums of squares must stay within this factor of 1


@inner
def panel_error(rows: int) -> float:
    """A bound on the error of one panel's xᵢᵀxⱼ, relative to ‖xᵢ‖‖xⱼ‖.

    In each lane, the low part is a plain sum of m = rows / LANES terms of at most 5u, which is
    off by at most 5u²m²/2. The lesser terms cover forming those terms and adding up the lanes.
    """
    return 5 * layout.UNIT_ROUNDOFF**2 * (rows * rows / (2 * LANES) + 6 * rows + 8 * LANES)


@inner
def add_panel(panel: Panel, rows: int, gram: Any, predictors: int) -> None:
    """Add a panel's products. Columns from `predictors` on are not multiplied with each other."""
    columns, last = panel.columns, panel.columns - 1
    any_low = 0
    for j in range(columns):
        panel.norms[j] = math.sqrt(panel.squares[j])
        any_low |= panel.has_low[j]
    if any_low:
        panels.clear_lows(panel, rows)
    wanted = 1  # while it computes, each tile prefetches two more columns of the next panel
    for first in range(0, columns, _CACHED_COLUMNS):
        for i in range(first, columns, SIDE):
            height = min(SIDE, columns - i)
            for j in range(first, min(i + 1, first + _CACHED_COLUMNS), SIDE):
                if j >= predictors and j != i:
                    continue
                variant = PREFETCHING if wanted <= last else PLAIN
                if any_low:
                    for k in range(SIDE):
                        if panel.has_low[min(i + k, last)] | panel.has_low[min(j + k, last)]:
                            variant = WITH_LOWS
                ahead = panel.ahead[min(wanted, last)], panel.ahead[min(wanted + 1, last)]
                tile(panel, gram, i, j, height, rows, variant, ahead)
                wanted += 2


@inner
def _out_of_range(panel: Panel, rows: int, gram_high: Any) -> bool:
    """Whether a transformed panel has overflowed, or underflowed where that matters."""
    for j in range(panel.columns):
        squares = panel.squares[j]
        if not squares < _RANGE:
            return True
        if squares + gram_high[j, j] < 1.0 / _RANGE:
            least, greatest = panels.extremes(panel, j, rows)
            if j == 0 or least != 0.0 or greatest != 0.0:
                return True
    return False


@inner
def _log_weights(panel: Panel, rows: int) -> float:
    """Σ log w, from the exponents and the mantissas of sqrt(w), with only one logarithm."""
    exponents, mantissas = simd.spread(0.0), simd.spread(1.0)
    for v in range((rows + LANES - 1) // LANES):
        root_weight = vectors(panel.high)[v]
        root_weight = simd.where(root_weight > 0.0, root_weight, 1.0)
        exponents += simd.exponent(root_weight)
        mantissas *= root_weight / simd.binade(root_weight)
    root_of_product = simd.product(simd.sqrt(mantissas))  # the product itself could overflow
    return 2 * simd.total(exponents) * math.log(2.0) + 4 * math.log(root_of_product)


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
    strips: np.ndarray | None,
) -> int:
    """Add each segment of rows to its record; to only 15 digits, if given room for `strips`.

    Return the row reached, or BAD_ROW. With `may_stop`, that is the first row of a panel that
    does not suit the record's scales. Otherwise such a panel makes GRAM_ERROR infinite.
    """
    panel, _ = panels.lay_out(pointer(work), columns)
    _, height, width = records.shape
    equilibrated = len(equilibration) > 0
    weighted = weighting != layout.UNWEIGHTED
    panel_rows = MOST_ROWS if predictors > _WIDE and strips is None else ROWS
    stop = 0
    for number in range(len(segments)):
        segment = pointer(segments) + number * layout.SEGMENT_FIELDS
        record = pointer(records) + segment[layout.SEGMENT_RECORD] * height * width
        gram, state = gram_and_state(record, record_size(height), width)
        stop = segment[layout.SEGMENT_STOP]
        for start in range(segment[layout.SEGMENT_START], stop, panel_rows):
            rows = min(panel_rows, stop - start)
            panels.load(panel, pointer(table), len(table), start, rows)
            used, dropped = panels.weigh_rows(
                panel, rows, weighting, pointer(equilibration), equilibrated
            )
            if used == layout.BAD_ROW:
                return layout.BAD_ROW
            if used > 0:
                if state[layout.SCALE, 0] == 0.0:
                    panels.choose_units(panel, rows, state)
                panels.note_rounding(panel, rows, state, equilibrated)
                log_weights = _log_weights(panel, rows) if weighted else 0.0
                panels.transform(panel, rows, state, equilibrated or weighted)
                if _out_of_range(panel, rows, gram[0]):
                    if may_stop and state[layout.TOTALS, layout.USED] > 0:
                        return start
                    state[layout.GRAM_ERROR, columns - 1] = math.inf
                error = panel_error(rows) if strips is None else FLOAT_ERROR
                for j in range(columns):
                    squares = panel.squares[j]
                    diagonal = gram[0][j, j] + squares
                    state[layout.GRAM_ERROR, j] += error * squares + ADD_ERROR * diagonal
                if strips is None:  # Numba compiles only the branch that a call takes
                    add_panel(panel, rows, gram, predictors)
                else:
                    add_panel_in_floats(panel, rows, gram, simd.aligned(pointer(strips)))
                state[layout.TOTALS, layout.LOG_WEIGHTS] += log_weights
            state[layout.TOTALS, layout.USED] += used
            state[layout.TOTALS, layout.DROPPED] += dropped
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

    Only a row's own level is touched, so the cost does not depend on the number of levels.
    """
    panel, _ = panels.lay_out(pointer(work), columns)
    cells = panels.as_floats(panel)
    size = record_size(len(record))
    gram, state = gram_and_state(pointer(record), size, record.shape[1])
    equilibrated = len(equilibration) > 0
    first, stop = span
    all_used = 0.0
    for start in range(first, stop, ROWS):
        rows = min(ROWS, stop - start)
        panels.load(panel, pointer(table), len(table), start, rows)
        used, _ = panels.weigh_rows(panel, rows, weighting, pointer(equilibration), equilibrated)
        all_used += used
        panels.transform(panel, rows, state, equilibrated or weighting != layout.UNWEIGHTED)
        panels.clear_lows(panel, rows)
        for term in range(len(carriers)):
            for r in range(rows):
                if panel.high[r] == 0.0:  # an unused row
                    continue
                slot = slots[term, start + r]
                value = fetch(cells, (carriers[term], r))
                state[layout.COUNT, slot] += 1.0
                state[layout.GRAM_ERROR, slot] += layout.TINY if value[0] != 0.0 else 0.0

                # Its products with the dense columns, and then with the indicators so far.
                products = vectors_at(gram, (slot, 0))
                for v in range((columns + LANES - 1) // LANES):
                    dense = panels.row_of(panel, r, v * LANES)
                    put(products, v, accumulate(fetch(products, v), value, dense))
                for other in range(term + 1):
                    other_slot = slots[other, start + r]
                    other_value = fetch(cells, (carriers[other], r))
                    cell = max(slot, other_slot), min(slot, other_slot)
                    put(gram, cell, accumulate(fetch(gram, cell), value, other_value))
    for j in range(size):
        state[layout.GRAM_ERROR, j] += ADD_ERROR * all_used * gram[0][j, j]


@kernel
def widen_frame(target: np.ndarray, record: np.ndarray, columns: int, sets_shifts: bool) -> None:
    """Prepare the state of an empty record to take another, in its first `columns` columns.

    The larger values set the scales. The record that `sets_shifts` must come last.
    """
    _, new = gram_and_state(pointer(target), record_size(len(target)), target.shape[1])
    totals = pointer(target) + (len(target) - layout.STATE_ROWS + layout.TOTALS) * target.shape[1]
    (gram, _), old = gram_and_state(pointer(record), record_size(len(record)), record.shape[1])
    for cell in range(layout.ROOT_SCALE):  # USED, DROPPED and LOG_WEIGHTS
        totals[cell] += old[layout.TOTALS, cell]
    if old[layout.TOTALS, layout.USED] == 0:
        return
    root_scale = old[layout.TOTALS, layout.ROOT_SCALE]
    if totals[layout.ROOT_SCALE] == 0.0 or root_scale < totals[layout.ROOT_SCALE]:
        totals[layout.ROOT_SCALE] = root_scale
    for j in range(columns):
        scale, shift = old[layout.SCALE, j], old[layout.SHIFT, j]
        is_zero = gram[j, j] == 0.0 and shift == 0.0
        if not is_zero and (new[layout.SCALE, j] == 0.0 or scale < new[layout.SCALE, j]):
            new[layout.SCALE, j] = scale
        for row in range(layout.ROUNDING, layout.COUNT):  # ROUNDING, INPUT_ERROR and FLAGS
            new[row, j] = max(new[row, j], old[row, j])
        if sets_shifts:
            new[layout.SCALE, j] = new[layout.SCALE, j] or 1.0
            new[layout.SHIFT, j] = shift / scale * new[layout.SCALE, j]


@kernel
def add_record(
    target: np.ndarray, source: np.ndarray, places: np.ndarray, columns: int, work: np.ndarray
) -> None:
    """Add column j of `source` to column places[j] of `target`, in the target's working units.

    There the column is x'ⱼ = aⱼxⱼ + cⱼx₀, with a ratio a of scales and an offset c between shifts.
    With no `places`, the first `columns` stay where they are. `work` has 4 floats for each.
    """
    total, new = gram_and_state(pointer(target), record_size(len(target)), target.shape[1])
    gram, old = gram_and_state(pointer(source), record_size(len(source)), source.shape[1])
    if old[layout.TOTALS, layout.USED] == 0:
        return
    count = len(places) if len(places) else columns
    ratios = pointer(work)
    offsets = ratios + count, ratios + 2 * count
    new_places = simd.integers(ratios + 3 * count)
    weight_ratio = new[layout.TOTALS, layout.ROOT_SCALE] / old[layout.TOTALS, layout.ROOT_SCALE]
    unchanged = True  # so far, x' = x in the same place
    for j in range(count):
        place = places[j] if len(places) else j
        shift = old[layout.SHIFT, j]
        is_zero = gram[0][j, j] == 0.0 and shift == 0.0
        scale_ratio = 1.0 if is_zero else new[layout.SCALE, place] / old[layout.SCALE, j]
        ratio = scale_ratio * weight_ratio
        offset = times(two_sum(scale_ratio * shift, -new[layout.SHIFT, place]), weight_ratio)
        has_offset = offset[0] != 0.0
        new_places[j] = place
        ratios[j] = ratio
        put(offsets, j, offset)

        unchanged = unchanged and place == j and ratio == 1.0 and not has_offset
        if unchanged:
            for i in range(j + 1):
                put(total, (j, i), add(fetch(total, (j, i)), fetch(gram, (j, i))))
        else:
            # x'ⱼᵀx'ᵢ = aᵢ x'ⱼᵀxᵢ + cᵢ x'ⱼᵀx₀, where x'ⱼᵀxᵢ = aⱼ G[j, i] + cⱼ G[i, 0].
            with_x0 = add(times(fetch(gram, (j, 0)), ratio), multiply(offset, fetch(gram, (0, 0))))
            for i in range(j + 1):
                with_xi = times(fetch(gram, (j, i)), ratio)
                if has_offset:
                    with_xi = add(with_xi, multiply(offset, fetch(gram, (i, 0))))
                product = add(times(with_xi, ratios[i]), multiply(fetch(offsets, i), with_x0))
                cell = max(new_places[i], place), min(new_places[i], place)
                put(total, cell, add(fetch(total, cell), product))

        # As norms, the errors combine as the columns do. A tenth more covers the rounding above.
        error = ratio * math.sqrt(old[layout.GRAM_ERROR, j])
        if has_offset:
            error = 1.1 * (error + abs(offset[0]) * math.sqrt(old[layout.GRAM_ERROR, 0]))
        new[layout.GRAM_ERROR, place] += error**2 + 4 * ADD_ERROR * abs(total[0][place, place])
        if error > 0.0:
            new[layout.GRAM_ERROR, place] += layout.TINY
        new[layout.COUNT, place] += old[layout.COUNT, j]
