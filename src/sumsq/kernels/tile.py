"""The innermost loop: dot products of a few columns with a few others, to about 28 digits.

This is the register-blocked micro-kernel of a matrix product, with offset sums for accumulators.
"""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sumsq.kernels import simd
from sumsq.kernels.double_double import Pair, add, add_to_offset, fetch, put, starting_at
from sumsq.kernels.panel import STRIDE, Panel
from sumsq.kernels.simd import LANES, VECTOR, MatrixValue, Value

# A tile keeps 2 * SIDE² running sums in registers: AVX-512 has 32 of them, AVX2 has 16.
SIDE = 3 if simd.WIDE else 2
PLAIN, PREFETCHING, WITH_LOWS = range(3)  # the variants; the last prefetches too


def _totals(sums: list[Value]) -> Value:
    """A vector that holds the total of each of `sums`."""
    count = len(sums)
    evens, odds = range(0, 2 * LANES, 2), range(1, 2 * LANES, 2)
    for _ in range(LANES.bit_length() - 1):
        pairs = itertools.zip_longest(sums[::2], sums[1::2])
        sums = [a.pick(evens, b) + a.pick(odds, b) for a, b in pairs]
    return sums[0].pick(range(count))


def _emit(
    panel: Panel,
    gram: tuple[MatrixValue, MatrixValue],
    i: Value,
    j: Value,
    rows: Value,
    widths: list[int],
    with_lows: bool,
    ahead: tuple[Value, ...],
) -> None:
    """Emit the loop for one shape of tile, whose row m has widths[m] cells."""
    builder = i.builder
    planes = (panel.high, panel.low) if with_lows else (panel.high,)
    cells = [(m, n) for m, width in enumerate(widths) for n in range(width)]
    targets = [starting_at(gram, (i + m, j)) for m in range(len(widths))]
    for target in itertools.chain(*targets):
        simd.prefetch(target)

    def variable(value: Value) -> Value:
        return Value(builder, cgutils.alloca_once_value(builder, value.raw))

    # The offset is 4‖xᵢ‖‖xⱼ‖: by Cauchy and Schwarz, no partial sum exceeds ‖xᵢ‖‖xⱼ‖.
    offsets = {
        (m, n): ((panel.norms + i + m).read() * 4.0 * (panel.norms + j + n).read()).spread()
        for m, n in cells
    }
    highs = {cell: variable(offsets[cell]) for cell in cells}
    lows = {cell: variable(Value(builder, VECTOR(0.0))) for cell in cells}

    def add_vector_of_rows(row: Value) -> None:
        def column(first: Value, k: int) -> list[Value]:
            return [(plane + first * STRIDE + row + k * STRIDE).read(VECTOR) for plane in planes]

        for address in ahead:
            simd.prefetch(simd.floats_at(address) + row)
        for m, n in cells:
            total = highs[m, n], lows[m, n]
            put(total, 0, add_to_offset(fetch(total, 0), column(i, m), column(j, n)))

    def loop(start: Value, stop: Value, unrolled: int) -> None:
        step = simd.INT64(unrolled * LANES)
        with cgutils.for_range_slice(builder, start.raw, stop.raw, step) as (row, _):
            for k in range(unrolled):
                add_vector_of_rows(Value(builder, row) + k * LANES)

    done = Value(builder, simd.INT64(0))
    if len(cells) == SIDE**2 and not with_lows:
        # Two steps a turn let old and new sums swap registers, where one step would copy them all.
        in_pairs = rows.emit("and_", rows, simd.INT64(-2 * LANES))
        loop(done, in_pairs, unrolled=2)
        done = in_pairs
    loop(done, rows, unrolled=1)

    for m, width in enumerate(widths):
        products = (
            _totals([highs[m, n].read() - offsets[m, n] for n in range(width)]),
            _totals([lows[m, n].read() for n in range(width)]),
        )
        before = [target.read(ir.VectorType(simd.DOUBLE, width)) for target in targets[m]]
        for target, after in zip(targets[m], add(before, products), strict=True):
            target.write(after)


def _case(height: Any, on_diagonal: Any, variant: Any) -> Any:
    """A number for each shape and variant of tile, from integers or from `Value`s."""
    return height * 8 + on_diagonal * 4 + variant


@simd.native(types.none)
def tile(
    panel: Panel,
    gram: tuple[MatrixValue, MatrixValue],
    i: Value,
    j: Value,
    height: Value,
    rows: Value,
    variant: Value,
    ahead: Pair,
) -> None:
    """Add the products of `height` columns from i with SIDE columns from j <= i to `gram`.

    Each shape has a loop of its own, and a switch chooses among them.
    """
    builder = i.builder
    on_diagonal = i.emit("zext", i.emit("icmp_signed", "==", i, j), simd.INT64)
    end = builder.append_basic_block()
    switch = builder.switch(_case(height, on_diagonal, variant).raw, end)
    for tile_rows, is_diagonal in itertools.product(range(1, SIDE + 1), (False, True)):
        widths = [m + 1 if is_diagonal else SIDE for m in range(tile_rows)]
        # Only the full tile is common enough to earn a loop of its own for not prefetching.
        if tile_rows == SIDE and not is_diagonal:
            loops = [[WITH_LOWS], [PLAIN], [PREFETCHING]]
        else:
            loops = [[WITH_LOWS], [PREFETCHING, PLAIN]]
        for variants in loops:
            block = builder.append_basic_block()
            for each in variants:
                switch.add_case(simd.INT64(_case(tile_rows, is_diagonal, each)), block)
            builder.position_at_end(block)
            prefetched = () if variants == [PLAIN] else ahead
            _emit(panel, gram, i, j, rows, widths, variants == [WITH_LOWS], prefetched)
            builder.branch(end)
    builder.position_at_end(end)
