"""A panel's products to about 15 digits, in a quarter of the operations that `tile.py` takes.

Runs of RUN products are summed in float64, and the runs by Kahan's compensated summation, so the
error does not grow with the rows. The loop is the usual one of a matrix product. A strip is LANES
columns of the panel, with a vector for each row. A tile is one strip times up to three others.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from sumsq.kernels import layout, simd
from sumsq.kernels.double_double import Pair, add, fetch, put, vectors_at
from sumsq.kernels.jit import inlined
from sumsq.kernels.panel import ROWS, STRIDE, Panel, as_vectors
from sumsq.kernels.simd import LANES, LINE, VECTOR, Value, fma, spread, vectors

RUN = 16
# Relative to ‖xᵢ‖‖xⱼ‖: u for each product of a run, 2u for adding the run, and 2u for the columns'
# low parts, which are left out. One more covers the second order.
FLOAT_ERROR = (RUN + 5) * layout.UNIT_ROUNDOFF

_STRIPS = 3  # so a tile keeps 3 * LANES sums in registers: AVX-512 has 32 of them, AVX2 has 16
_CACHED_STRIPS = 5 * _STRIPS  # kept in L2 while the others stream past
_STEP = STRIDE // LANES  # vectors from one column to the next
_STRIP = LANES * (ROWS + LINE)  # floats; off a power of two, for the cache's sets
_TILE_CELLS = _STRIPS * LANES * LANES


def room_for_strips(columns: int) -> np.ndarray:
    """Scratch for one tile in double-double, and for a panel in strips."""
    return np.empty(2 * _TILE_CELLS + (columns // LANES + 1) * _STRIP + LINE)


def _emit(left: Value, right: Value, rows: Value, strips: int, sums: Pair, ahead: Pair) -> None:
    """Emit the loop for a tile of LANES × `strips` vectors."""
    builder = left.builder
    zero = Value(builder, VECTOR(0.0))
    places = {(m, n): m * _STRIPS + n for m in range(LANES) for n in range(strips)}
    runs = {cell: Value(builder, cgutils.alloca_once_value(builder, zero.raw)) for cell in places}
    totals, lows = sums
    for place in places.values():
        (totals + place).write(zero)

    with cgutils.for_range_slice(builder, simd.INT64(0), rows.raw, simd.INT64(RUN)) as (raw, _):
        first = Value(builder, raw)
        for address in ahead:
            for r in range(0, RUN, LINE):
                simd.prefetch(simd.floats_at(address) + first + r)
        with cgutils.for_range(builder, (first + RUN).raw, first.raw) as loop:
            row = Value(builder, loop.index) * LANES
            across = [(right + row + n * _STRIP).read(VECTOR) for n in range(strips)]
            for m in range(LANES):
                value = (left + row + m).read()
                for n in range(strips):
                    runs[m, n].write(fma(across[n], value, runs[m, n].read()))
        for cell, place in places.items():
            # Kahan's step. What the total loses of this run is the start of the next.
            before, run = (totals + place).read(), runs[cell].read()
            after = before + run
            (totals + place).write(after)
            runs[cell].write(run - (after - before))
        builder.fence("acq_rel", "singlethread")  # or LLVM spills runs, to keep totals in registers

    for cell, place in places.items():
        (lows + place).write(runs[cell].read())


@simd.native(types.none)
def _tile(left: Value, right: Value, rows: Value, strips: Value, sums: Pair, ahead: Pair) -> None:
    """Set sums[m * _STRIPS + n] to the products of column m of `left` with strip n of `right`."""
    builder = left.builder
    end = builder.append_basic_block()
    switch = builder.switch(strips.raw, end)
    for count in range(1, _STRIPS + 1):
        block = builder.append_basic_block()
        switch.add_case(simd.INT64(count), block)
        builder.position_at_end(block)
        _emit(left, right, rows, count, sums, ahead)
        builder.branch(end)
    builder.position_at_end(end)


@inlined
def _into_strips(panel: Panel, rows: int, strips: int, target: Any) -> None:
    """Pad with zeros to whole runs and strips, and copy each strip with a vector for each row.

    Columns of padding may lie over the low parts, which nothing here reads.
    """
    high, _ = as_vectors(panel)
    filled, count = (rows + LANES - 1) // LANES, (rows + RUN - 1) // RUN * (RUN // LANES)
    for j in range(strips * LANES):
        first_empty = filled if j < panel.columns else 0
        for v in range(first_empty, count):
            high[j, v] = spread(0.0)
    for strip in range(strips):
        for v in range(count):
            square = vectors(panel.high) + (strip * LANES * _STEP + v)
            simd.transpose(square, _STEP, vectors(target + strip * _STRIP) + v * LANES, 1)


@inlined
def add_panel_in_floats(panel: Panel, rows: int, gram: Any, room: Any) -> None:
    """Add a panel's products, which spoils the panel."""
    strips, last = (panel.columns + LANES - 1) // LANES, panel.columns - 1
    sums, packed = (vectors(room), vectors(room + _TILE_CELLS)), room + 2 * _TILE_CELLS
    _into_strips(panel, rows, strips, packed)
    wanted = 1  # while it computes, each tile prefetches two more columns of the next panel
    for first in range(0, strips, _CACHED_STRIPS):
        for i in range(first, strips):
            height = min(LANES, panel.columns - i * LANES)
            for j in range(first, min(i + 1, first + _CACHED_STRIPS), _STRIPS):
                width = min(_STRIPS, i + 1 - j)
                for m in range(height):
                    for n in range(width):
                        high, low = vectors_at(gram, (i * LANES + m, (j + n) * LANES))
                        simd.prefetch(high)
                        simd.prefetch(low)
                ahead = panel.ahead[min(wanted, last)], panel.ahead[min(wanted + 1, last)]
                _tile(packed + i * _STRIP, packed + j * _STRIP, rows, width, sums, ahead)
                wanted += 2
                for m in range(height):
                    cells = vectors_at(gram, (i * LANES + m, j * LANES))
                    for n in range(width):
                        put(cells, n, add(fetch(cells, n), fetch(sums, m * _STRIPS + n)))
