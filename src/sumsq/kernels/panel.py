"""Copy a few hundred rows of the caller's data into a cache-sized panel, ready to multiply.

The data is read through raw addresses, so no layout or dtype ever compiles a second time.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from sumsq.errors import DATA_CHANGED, SumsqError
from sumsq.kernels import layout, simd
from sumsq.kernels.double_double import add, fetch, multiply, put, reciprocal, root, times, two_sum
from sumsq.kernels.jit import inner
from sumsq.kernels.simd import LANES, Value, anywhere, fma, larger, largest, spread, vectors, where

ROWS, MOST_ROWS = 512, 1024
STRIDE = MOST_ROWS + 8  # off a power of two, so that columns fall in different cache sets
STEP = STRIDE // LANES  # the same, in vectors
_SAFE = 2.0**60  # columns within this factor of 1 need no scaling
_GAUGE = 2.0**-16  # keeps a row's sum of magnitudes finite


class Panel(NamedTuple):
    """Column 0 is the root of the weight, 0 in unused rows. Raw weights follow the last column."""

    high: Any
    low: Any
    squares: Any  # each column's sum of squares
    has_low: Any
    dtypes: Any
    ahead: Any  # for each column, the address of its share of the next rows, to prefetch
    columns: int


def scratch(columns: int, extra: int = 0) -> np.ndarray:
    """Room for a panel, and for `extra` floats after it. `row_of` reads past its end."""
    return np.empty((2 * STRIDE + 4) * (columns + 1) + max(LANES * STRIDE, extra) + 3 * simd.LINE)


@inner
def lay_out(work: Any, columns: int) -> tuple[Panel, Any]:
    """The panel in a scratch array, and the room after it."""
    count = columns + 1
    high = simd.aligned(work)
    small = high + 2 * count * STRIDE
    whole = simd.integers(small + count)
    panel = Panel(
        high, high + count * STRIDE, small, whole, whole + count, whole + 2 * count, columns
    )
    return panel, simd.aligned(small + 4 * count)


@simd.native(types.UniTuple(types.int64, LANES))
def _offsets(first: Value, last: Value, stride: Value) -> list[Value]:
    rows = (first + lane for lane in range(LANES))
    return [where(row.emit("icmp_signed", "<", row, last), row, last) * stride for row in rows]


def _read_as(dtype: np.dtype, addresses: list[Value]) -> tuple[Value, Value]:
    floating = {4: ir.FloatType(), 8: simd.DOUBLE}
    cell = floating[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
    lanes = simd.joined([a.read(cell) for a in addresses])
    convert = {"f": "fpext", "i": "sitofp", "u": "uitofp"}[dtype.kind]
    if dtype.kind == "f" or dtype.itemsize < 8:
        return lanes.emit(convert, lanes, simd.VECTOR), Value(lanes.builder, simd.VECTOR(0.0))
    bottom = lanes.emit("and_", *lanes.alike(lanes, 0xFFFFFFFF))
    return two_sum(*(half.emit(convert, half, simd.VECTOR) for half in (lanes - bottom, bottom)))


@simd.native(types.UniTuple(simd.vector, 2))
def _read(address: Value, offsets: tuple[Value, ...], dtype: Value) -> list[Value]:
    """One cell from each of several rows, exactly, as (high, low)."""
    builder = address.builder
    results = [Value(builder, cgutils.alloca_once(builder, simd.VECTOR)) for _ in range(2)]
    cases = [builder.append_basic_block() for _ in layout.DTYPES]
    end = builder.append_basic_block()
    switch = builder.switch(dtype.raw, cases[0])
    for code, case in enumerate(cases):
        switch.add_case(simd.INT64(code), case)
        builder.position_at_end(case)
        put(results, 0, _read_as(layout.DTYPES[code], [address + offset for offset in offsets]))
        builder.branch(end)
    builder.position_at_end(end)
    return [result.read() for result in results]


def _bytes_of(run: Value, field: int, bounds_field: int) -> Value:
    address = (run + field).read()
    cells = address.emit("inttoptr", address, ir.IntType(8).as_pointer())
    if layout.CHECK_BOUNDS:
        cells.bounds = [(run + bounds_field + end).read().raw for end in range(2)]
    return cells


@simd.native(types.UniTuple(simd.Pointer(types.uint8), 2))
def _addresses(run: Value) -> tuple[Value, Value]:
    """Where a run's high parts and its low parts begin."""
    return _bytes_of(run, 0, 6), _bytes_of(run, 5, 8)


@inner
def _load_run(panel: Panel, planes: Any, run: Any, address: Any, start: int, rows: int) -> None:
    down, across, count, dtype = run[1], run[2], run[3], run[4]
    high, low = planes
    done = 0
    if dtype == layout.FLOAT64 and down == 8:
        done = rows // LANES
        for j in range(count):
            source = vectors(address + (j * across + start * down))
            for v in range(done):
                high[j * STEP + v] = source[v]
    # Walk along whichever way the data lies in memory.
    together = count if abs(across) < abs(down) else 1
    for first in range(0, count, together):
        for v in range(done, (rows + LANES - 1) // LANES):
            offsets = _offsets(start + v * LANES, start + rows - 1, down)
            for j in range(first, first + together):
                value = _read(address + j * across, offsets, dtype)
                high[j * STEP + v] = value[0]
                if dtype == layout.INT64 or dtype == layout.UINT64:
                    low[j * STEP + v] = value[1]


@inner
def load(panel: Panel, table: Any, runs: int, start: int, rows: int) -> None:
    """Copy some rows. The last is repeated to fill its vector."""
    column = 1
    for number in range(runs):
        run = table + number * layout.VIEW_FIELDS
        high, low = vectors(panel.high + column * STRIDE), vectors(panel.low + column * STRIDE)
        if column + run[3] > panel.columns + 1:
            raise SumsqError(DATA_CHANGED)
        highs, lows = _addresses(run)
        _load_run(panel, (high, low), run, highs, start, rows)
        if run[5]:
            _load_run(panel, (low, low), run, lows, start, rows)
        by_rows = run[3] > 1 and abs(run[2]) < abs(run[1])
        share = rows * run[1] // run[3] if by_rows else run[2]
        for j in range(column, column + run[3]):
            panel.ahead[j] = run[0] + (start + rows) * run[1] + (j - column) * share
            panel.dtypes[j] = run[4] if run[5] == 0 else -1
            panel.has_low[j] = int(run[5] != 0 or run[4] == layout.INT64 or run[4] == layout.UINT64)
        column += run[3]


@inner
def screen(
    panel: Panel, rows: int, weighting: int, equilibration: Any, balanced: bool
) -> tuple[float, float]:
    """Fill column 0. Return the rows used and the rows dropped, or BAD_ROW for the former.

    For the rank test, `balanced` weighs every row to about the same size instead, where
    `equilibration` holds one over each column's typical magnitude.
    """
    high = vectors(panel.high)
    zero, one = spread(0.0), spread(1.0)
    used = dropped = bad = zero
    for v in range((rows + LANES - 1) // LANES):
        size = zero
        for j in range(1, panel.columns):
            size = fma(abs(high[j * STEP + v]), equilibration[j] if balanced else _GAUGE, size)
        weight, factor = one, (one, zero)
        if weighting != layout.UNWEIGHTED:
            weight = high[panel.columns * STEP + v]
            bad = where((weight < 0.0) | (weight == math.inf), one, bad)
            if weighting == layout.ERRORS:
                bad = where(weight == 0.0, one, bad)
                factor = reciprocal((weight, zero))
            else:
                factor = root(weight)
        counts = (simd.counting_from(v * LANES) < float(rows)) & (weight != 0.0)
        is_used = counts & (size == size) & (weight == weight)
        if balanced:
            factor = 1.0 / simd.binade(size + 1.0), zero
        else:
            bad = where(is_used & (size == math.inf), one, bad)
        used += where(is_used, one, zero)
        dropped += where(is_used, zero, where(counts, one, zero))
        high[v] = where(is_used, factor[0], zero)
        vectors(panel.low)[v] = where(is_used, factor[1], zero)
    return float(layout.BAD_ROW) if anywhere(bad > 0.0) else simd.total(used), simd.total(dropped)


@inner
def extremes(panel: Panel, column: int, rows: int) -> tuple[float, float]:
    """The least and the greatest value of a column's used rows."""
    high = vectors(panel.high)
    bottom = top = spread(-math.inf)
    for v in range((rows + LANES - 1) // LANES):
        value = where(high[v] > 0.0, high[column * STEP + v], math.nan)
        bottom, top = larger(bottom, -value), larger(top, value)
    return -largest(bottom), largest(top)


@inner
def survey(panel: Panel, rows: int, state: Any, width: int) -> None:
    """Choose each column's scale and shift from a first panel."""
    for j in range(panel.columns):
        least, greatest = extremes(panel, j, rows)
        peak = max(-least, greatest)
        scale = 1.0
        if peak > _SAFE or 0.0 < peak < 1.0 / _SAFE:
            scale = 1.0 / simd.binade(min(max(peak, 2.0**-1000), 2.0**1000))
        if j == 0:
            state[layout.TOTALS * width + layout.ROOT_SCALE], scale = scale, 1.0
        elif (
            greatest - least < peak / 16
            and not int(state[layout.FLAGS * width + j]) & layout.UNSHIFTED
        ):
            state[layout.SHIFT * width + j] = least * scale
        state[layout.SCALE * width + j] = scale


@inner
def note_rounding(panel: Panel, rows: int, state: Any, width: int, balanced: bool) -> None:
    """Mark the columns that hold anything but whole numbers.

    The `balanced` pass confirms only what float64's rounding explains. float32's takes more care.
    """
    high, low = vectors(panel.high), vectors(panel.low)
    for j in range(1, panel.columns):
        dtype = panel.dtypes[j]
        is_coarse = dtype == layout.FLOAT32 and not balanced
        tolerance = layout.ALIAS_TOLERANCE_FLOAT32 if is_coarse else layout.ALIAS_TOLERANCE
        if dtype > layout.FLOAT32 or state[layout.ROUNDING * width + j] >= tolerance:
            continue
        if int(state[layout.FLAGS * width + j]) & layout.WHOLE_NUMBERS:
            continue
        ceiling = math.inf if dtype < 0 else 2.0**24 if dtype == layout.FLOAT32 else 2.0**53
        for v in range((rows + LANES - 1) // LANES):
            value = high[j * STEP + v]
            rest = low[j * STEP + v] if dtype < 0 else value
            broken = (simd.floor(value) != value) | (simd.floor(rest) != rest)
            if anywhere((broken | (abs(value) >= ceiling)) & (high[v] > 0.0)):
                state[layout.ROUNDING * width + j] = tolerance
                break


@inner
def condition(panel: Panel, rows: int, state: Any, width: int, weighted: bool) -> None:
    """Scale, shift and weigh every column, zero the unused rows, and sum the squares."""
    planes = high, low = vectors(panel.high), vectors(panel.low)
    count = (rows + LANES - 1) // LANES
    zero = spread(0.0)
    root_scale = state[layout.TOTALS * width + layout.ROOT_SCALE]
    # Column 0 goes last, because it tells the others which rows are used.
    for j in range(panel.columns - 1, -1, -1):
        scale, shift = state[layout.SCALE * width + j], state[layout.SHIFT * width + j]
        has_low = j > 0 and panel.has_low[j] != 0
        squares = lows = zero
        if weighted or has_low or shift != 0.0:
            for v in range(count):
                value = spread(1.0), zero
                if j > 0:
                    value = (
                        high[j * STEP + v] * scale,
                        low[j * STEP + v] * scale if has_low else zero,
                    )
                if shift != 0.0:
                    value = add(value, (-shift, 0.0))
                if weighted:
                    value = multiply(value, times(fetch(planes, v), root_scale))
                is_used = high[v] > 0.0
                value = where(is_used, value[0], zero), where(is_used, value[1], zero)
                put(planes, j * STEP + v, value)
                squares, lows = fma(value[0], value[0], squares), larger(lows, abs(value[1]))
        else:
            other = zero
            for v in range(count):
                plain = where(high[v] > 0.0, high[j * STEP + v] * scale if j else spread(1.0), zero)
                high[j * STEP + v] = plain
                squares, other = other, fma(plain, plain, squares)  # two chains hide the latency
            squares += other
        panel.squares[j] = simd.total(squares)
        panel.has_low[j] = int(anywhere(lows > 0.0))


@inner
def clear_lows(panel: Panel, rows: int) -> None:
    """Make the low parts readable in the columns that have none."""
    for j in range(panel.columns):
        if not panel.has_low[j]:
            for v in range((rows + LANES - 1) // LANES):
                vectors(panel.low)[j * STEP + v] = spread(0.0)


@simd.native(types.UniTuple(simd.vector, 2))
def row_of(planes: Any, row: Value, first: Value, columns: Value) -> list[Value]:
    """One row's cells from column `first` on, and zeros past the last column."""
    limit = columns.emit("sitofp", columns, simd.DOUBLE).spread()
    exists = limit.emit("fcmp_ordered", ">", limit, simd.counting_from(first))
    stride, zero = Value(row.builder, simd.INT64(STRIDE)), Value(row.builder, simd.DOUBLE(0.0))
    return [
        where(exists, simd.strided(each + row + first * STRIDE, stride), zero) for each in planes
    ]
