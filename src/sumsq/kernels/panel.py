"""Copy a few hundred rows of the caller's data into a cache-sized panel, ready to multiply.

The data is read through raw addresses, so no layout or dtype ever compiles a second time.
A pass calls `load`, `weigh_rows` and `transform` on each panel, in that order.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from sumsq.errors import DATA_CHANGED, SumsqError
from sumsq.kernels import layout, simd
from sumsq.kernels.double_double import (
    add,
    fetch,
    multiply,
    put,
    reciprocal,
    root,
    starting_at,
    times,
    two_sum,
)
from sumsq.kernels.jit import inner
from sumsq.kernels.simd import (
    LANES,
    MatrixValue,
    Value,
    anywhere,
    fma,
    larger,
    largest,
    spread,
    vectors,
    where,
)

ROWS, MOST_ROWS = 512, 1024
STRIDE = MOST_ROWS + 8  # off a power of two, so that columns fall in different cache sets
_SAFE = 2.0**60  # columns within this factor of 1 need no scaling
_SHRINK = 2.0**-16  # keeps a row's sum of magnitudes finite
_DOUBLE_DOUBLE = -1  # in place of a dtype, for a view with low parts


class Panel(NamedTuple):
    """Some rows, column by column, with STRIDE floats for each column.

    Column 0 is the constant, so it holds sqrt(w), and 0 marks an unused row. The weights as they
    were given follow the last column. The other pointers have a cell for each column.
    """

    high: Any
    low: Any  # unwritten where `has_low` is 0, until `clear_lows`
    squares: Any  # ‖x‖², from `transform`
    norms: Any  # ‖x‖, from `gram.add_panel`
    has_low: Any
    dtypes: Any
    ahead: Any  # the address of the column's share of the next rows, to prefetch
    columns: int


def scratch(columns: int, extra: int = 0) -> np.ndarray:
    """Room for a panel, and for `extra` floats after it. `row_of` reads past its end."""
    return np.empty((2 * STRIDE + 5) * (columns + 1) + max(LANES * STRIDE, extra) + 3 * simd.LINE)


@inner
def lay_out(work: Any, columns: int) -> tuple[Panel, Any]:
    """The panel in a scratch array, and the room after it."""
    count = columns + 1
    high = simd.aligned(work)
    low = high + count * STRIDE
    squares = low + count * STRIDE
    norms = squares + count
    has_low = simd.integers(norms + count)
    dtypes = has_low + count
    ahead = dtypes + count
    panel = Panel(high, low, squares, norms, has_low, dtypes, ahead, columns)
    return panel, simd.aligned(squares + 5 * count)


@simd.native(types.UniTuple(simd.Matrix(types.float64), 2))
def as_floats(panel: Panel) -> list[MatrixValue]:
    """The planes, in which [j, r] is row r of column j."""
    width = Value(panel.high.builder, simd.INT64(STRIDE))
    return [MatrixValue(plane, width) for plane in (panel.high, panel.low)]


@simd.native(types.UniTuple(simd.Matrix(simd.vector), 2))
def as_vectors(panel: Panel) -> list[MatrixValue]:
    """The planes, in which [j, v] is the v-th vector of rows of column j."""
    width = Value(panel.high.builder, simd.INT64(STRIDE // LANES))
    return [MatrixValue(vectors(plane), width) for plane in (panel.high, panel.low)]


@simd.native(types.UniTuple(types.int64, LANES))
def _offsets(first: Value, last: Value, stride: Value) -> list[Value]:
    """The offsets in bytes of a vector of rows, none past the row `last`."""
    rows = (first + lane for lane in range(LANES))
    return [where(row.emit("icmp_signed", "<", row, last), row, last) * stride for row in rows]


def _read_as(dtype: np.dtype, addresses: list[Value]) -> tuple[Value, Value]:
    floating = {4: ir.FloatType(), 8: simd.DOUBLE}
    cell = floating[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
    lanes = simd.joined([a.read(cell) for a in addresses])
    convert = {"f": "fpext", "i": "sitofp", "u": "uitofp"}[dtype.kind]
    if dtype.kind == "f" or dtype.itemsize < 8:
        return lanes.emit(convert, lanes, simd.VECTOR), Value(lanes.builder, simd.VECTOR(0.0))
    # A 64-bit integer may not fit in a float, but each of its halves does.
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


def _bytes_of(view: Value, field: int, bounds_field: int) -> Value:
    address = (view + field).read()
    cells = address.emit("inttoptr", address, ir.IntType(8).as_pointer())
    if layout.CHECK_BOUNDS:
        cells.bounds = [(view + bounds_field + end).read().raw for end in range(2)]
    return cells


@simd.native(types.UniTuple(simd.Pointer(types.uint8), 2))
def _addresses(view: Value) -> tuple[Value, Value]:
    """Where a view's high parts and its low parts begin."""
    return (
        _bytes_of(view, layout.VIEW_ADDRESS, layout.VIEW_BOUNDS),
        _bytes_of(view, layout.VIEW_LOW_ADDRESS, layout.VIEW_LOW_BOUNDS),
    )


@inner
def _load_view(high: Any, low: Any, view: Any, address: Any, start: int, rows: int) -> None:
    """Copy one plane of a view to `high`. Only 64-bit integers spill into `low`."""
    row_stride, column_stride = view[layout.VIEW_ROW_STRIDE], view[layout.VIEW_COLUMN_STRIDE]
    columns, dtype = view[layout.VIEW_COLUMNS], view[layout.VIEW_DTYPE]
    step = STRIDE // LANES
    copied = 0
    if dtype == layout.FLOAT64 and row_stride == 8:  # whole vectors can be copied as they are
        copied = rows // LANES
        for j in range(columns):
            source = vectors(address + (j * column_stride + start * row_stride))
            for v in range(copied):
                high[j * step + v] = source[v]
    elif dtype == layout.FLOAT64 and column_stride == 8 and columns >= LANES:  # or transposed
        copied = rows // LANES
        for v in range(copied):
            row = address + (start + v * LANES) * row_stride
            for first in range(0, columns, LANES):
                j = min(first, columns - LANES)  # the last square overlaps the one before it
                simd.transpose(row + 8 * j, row_stride, high + (j * step + v), step)
    # Walk along whichever way the data lies in memory.
    together = columns if abs(column_stride) < abs(row_stride) else 1
    for first in range(0, columns, together):
        for v in range(copied, (rows + LANES - 1) // LANES):
            offsets = _offsets(start + v * LANES, start + rows - 1, row_stride)
            for j in range(first, first + together):
                value_high, value_low = _read(address + j * column_stride, offsets, dtype)
                high[j * step + v] = value_high
                if dtype == layout.INT64 or dtype == layout.UINT64:
                    low[j * step + v] = value_low


@inner
def load(panel: Panel, table: Any, views: int, start: int, rows: int) -> None:
    """Copy some rows. The last is repeated to fill its vector."""
    first = 1
    for number in range(views):
        view = table + number * layout.VIEW_FIELDS
        columns, dtype = view[layout.VIEW_COLUMNS], view[layout.VIEW_DTYPE]
        if first + columns > panel.columns + 1:
            raise SumsqError(DATA_CHANGED)
        high, low = vectors(panel.high + first * STRIDE), vectors(panel.low + first * STRIDE)
        high_address, low_address = _addresses(view)
        _load_view(high, low, view, high_address, start, rows)
        if view[layout.VIEW_LOW_ADDRESS]:
            _load_view(low, low, view, low_address, start, rows)
            dtype = _DOUBLE_DOUBLE
        has_low = dtype == _DOUBLE_DOUBLE or dtype == layout.INT64 or dtype == layout.UINT64

        # If the data lies by rows, each column prefetches an equal share of the next ones' bytes.
        row_stride, column_stride = view[layout.VIEW_ROW_STRIDE], view[layout.VIEW_COLUMN_STRIDE]
        by_rows = columns > 1 and abs(column_stride) < abs(row_stride)
        share = rows * row_stride // columns if by_rows else column_stride
        next_row = view[layout.VIEW_ADDRESS] + (start + rows) * row_stride
        for j in range(columns):
            panel.ahead[first + j] = next_row + j * share
            panel.dtypes[first + j] = dtype
            panel.has_low[first + j] = int(has_low)
        first += columns


@inner
def weigh_rows(
    panel: Panel, rows: int, weighting: int, equilibration: Any, equilibrated: bool
) -> tuple[float, float]:
    """Fill column 0. Return the rows used and the rows dropped, or BAD_ROW for the former.

    To confirm the rank test, rows are `equilibrated` instead: each is divided by about
    1 + Σ |xⱼ| equilibration[j], where `equilibration` is one over a column's typical magnitude.
    """
    high, low = as_vectors(panel)
    zero, one = spread(0.0), spread(1.0)
    used = dropped = bad = zero
    for v in range((rows + LANES - 1) // LANES):
        row_norm = zero  # NaN if any value is missing, and otherwise infinite if any is
        for j in range(1, panel.columns):
            row_norm = fma(abs(high[j, v]), equilibration[j] if equilibrated else _SHRINK, row_norm)
        weight, root_weight = one, (one, zero)
        if weighting != layout.UNWEIGHTED:
            weight = high[panel.columns, v]
            bad = where((weight < 0.0) | (weight == math.inf), one, bad)
            if weighting == layout.ERRORS:
                bad = where(weight == 0.0, one, bad)
                root_weight = reciprocal((weight, zero))
            else:
                root_weight = root(weight)
        is_counted = (simd.counting_from(v * LANES) < float(rows)) & (weight != 0.0)
        is_used = is_counted & (row_norm == row_norm) & (weight == weight)
        if equilibrated:
            root_weight = 1.0 / simd.binade(row_norm + 1.0), zero
        else:
            bad = where(is_used & (row_norm == math.inf), one, bad)
        used += where(is_used, one, zero)
        dropped += where(is_used, zero, where(is_counted, one, zero))
        high[0, v] = where(is_used, root_weight[0], zero)
        low[0, v] = where(is_used, root_weight[1], zero)
    return float(layout.BAD_ROW) if anywhere(bad > 0.0) else simd.total(used), simd.total(dropped)


@inner
def extremes(panel: Panel, column: int, rows: int) -> tuple[float, float]:
    """The least and the greatest value of a column's used rows."""
    high, _ = as_vectors(panel)
    minus_least = greatest = spread(-math.inf)
    for v in range((rows + LANES - 1) // LANES):
        value = where(high[0, v] > 0.0, high[column, v], math.nan)
        minus_least = larger(minus_least, -value)
        greatest = larger(greatest, value)
    return -largest(minus_least), largest(greatest)


@inner
def choose_units(panel: Panel, rows: int, state: Any) -> None:
    """From a first panel, scale the columns of extreme size, and shift those far from zero."""
    for j in range(panel.columns):
        least, greatest = extremes(panel, j, rows)
        peak = max(-least, greatest)
        scale = 1.0
        if peak > _SAFE or 0.0 < peak < 1.0 / _SAFE:
            scale = 1.0 / simd.binade(min(max(peak, 2.0**-1000), 2.0**1000))
        if j == 0:
            state[layout.TOTALS, layout.ROOT_SCALE] = scale
            state[layout.SCALE, j] = 1.0
            continue
        state[layout.SCALE, j] = scale
        if greatest - least < peak / 16 and not int(state[layout.FLAGS, j]) & layout.UNSHIFTED:
            state[layout.SHIFT, j] = least * scale


@inner
def note_rounding(panel: Panel, rows: int, state: Any, equilibrated: bool) -> None:
    """Set ROUNDING for the columns that hold anything but exact whole numbers.

    An `equilibrated` pass confirms only what float64's rounding explains, so it takes float32 as
    float64.
    """
    high, low = as_vectors(panel)
    for j in range(1, panel.columns):
        dtype = panel.dtypes[j]
        as_float32 = dtype == layout.FLOAT32 and not equilibrated
        tolerance = layout.ALIAS_TOLERANCE_FLOAT32 if as_float32 else layout.ALIAS_TOLERANCE
        is_integer = dtype > layout.FLOAT32
        if is_integer or state[layout.ROUNDING, j] >= tolerance:
            continue
        if int(state[layout.FLAGS, j]) & layout.WHOLE_NUMBERS:
            continue
        # From this size on, a float is whole only because it was rounded.
        limit = 2.0**24 if dtype == layout.FLOAT32 else 2.0**53
        if dtype == _DOUBLE_DOUBLE:
            limit = math.inf
        for v in range((rows + LANES - 1) // LANES):
            value = high[j, v]
            last_part = low[j, v] if dtype == _DOUBLE_DOUBLE else value
            has_fraction = (simd.floor(value) != value) | (simd.floor(last_part) != last_part)
            if anywhere((has_fraction | (abs(value) >= limit)) & (high[0, v] > 0.0)):
                state[layout.ROUNDING, j] = tolerance
                break


@inner
def transform(panel: Panel, rows: int, state: Any, weighted: bool) -> None:
    """Bring every column to working units, zero the unused rows, and sum the squares."""
    planes = high, low = as_vectors(panel)
    count = (rows + LANES - 1) // LANES
    zero, one = spread(0.0), spread(1.0)
    root_scale = state[layout.TOTALS, layout.ROOT_SCALE]
    # Column 0 goes last, because it tells the others which rows are used.
    for j in range(panel.columns - 1, -1, -1):
        scale, shift = state[layout.SCALE, j], state[layout.SHIFT, j]
        has_low = j > 0 and panel.has_low[j] != 0
        squares = largest_low = zero
        if weighted or has_low or shift != 0.0:
            for v in range(count):
                value = one, zero
                if j > 0:
                    value = high[j, v] * scale, (low[j, v] * scale if has_low else zero)
                if shift != 0.0:
                    value = add(value, (-shift, 0.0))
                if weighted:
                    value = multiply(value, times(fetch(planes, (0, v)), root_scale))
                is_used = high[0, v] > 0.0
                value = where(is_used, value[0], zero), where(is_used, value[1], zero)
                put(planes, (j, v), value)
                squares = fma(value[0], value[0], squares)
                largest_low = larger(largest_low, abs(value[1]))
        else:  # scaling by a power of two is exact, so no low parts arise
            other = zero
            for v in range(count):
                scaled = where(high[0, v] > 0.0, high[j, v] * scale if j else one, zero)
                high[j, v] = scaled
                squares, other = other, fma(scaled, scaled, squares)  # two chains hide the latency
            squares += other
        panel.squares[j] = simd.total(squares)
        panel.has_low[j] = int(anywhere(largest_low > 0.0))


@inner
def clear_lows(panel: Panel, rows: int) -> None:
    """Make the low parts readable in the columns that have none."""
    _, low = as_vectors(panel)
    for j in range(panel.columns):
        if not panel.has_low[j]:
            for v in range((rows + LANES - 1) // LANES):
                low[j, v] = spread(0.0)


@simd.native(types.UniTuple(simd.vector, 2))
def row_of(panel: Any, row: Value, first: Value) -> list[Value]:
    """A vector of one row's cells from column `first` on, with zeros past the last column."""
    limit = row.emit("sitofp", panel.columns, simd.DOUBLE).spread()
    exists = limit.emit("fcmp_ordered", ">", limit, simd.counting_from(first))
    zero = Value(row.builder, simd.DOUBLE(0.0))
    stride = Value(row.builder, simd.INT64(STRIDE))
    starts = starting_at(as_floats(panel), (first, row))
    return [where(exists, simd.strided(start, stride), zero) for start in starts]
