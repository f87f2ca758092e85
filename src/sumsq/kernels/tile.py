"""The innermost loop: dot products of a few columns with a few others, to about 28 digits."""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sumsq.kernels import simd
from sumsq.kernels.double_double import Pair, add, add_to_offset, fetch, put
from sumsq.kernels.panel import STRIDE
from sumsq.kernels.simd import LANES, VECTOR, Value

# A tile keeps 2 * SIDE² running sums in registers: AVX-512 has 32 of them, AVX2 has 16.
SIDE = 3 if simd.WIDE else 2
PLAIN, FETCHING, WITH_LOWS = range(3)


def _totals(sums: list[Value]) -> Value:
    """A vector that holds the total of each of `sums`."""
    count = len(sums)
    evens, odds = range(0, 2 * LANES, 2), range(1, 2 * LANES, 2)
    for _ in range(LANES.bit_length() - 1):
        pairs = itertools.zip_longest(sums[::2], sums[1::2])
        sums = [a.pick(evens, b) + a.pick(odds, b) for a, b in pairs]
    return sums[0].pick(range(count))


def _emit(
    panel: Any,
    gram: Pair,
    width: Value,
    i: Value,
    j: Value,
    rows: Value,
    widths: list[int],
    lows: bool,
    ahead: tuple[Value, ...],
) -> None:
    builder = i.builder
    high, low, norms = panel[:3]
    cells = [(m, n) for m, across in enumerate(widths) for n in range(across)]
    targets = [[plane + (i + m) * width + j for plane in gram] for m in range(len(widths))]
    for target in itertools.chain(*targets):
        simd.prefetch(target)

    def variable(value: Value) -> Value:
        return Value(builder, cgutils.alloca_once_value(builder, value.raw))

    # No partial sum exceeds the product of the norms.
    offsets = {
        (m, n): ((norms + i + m).read() * 4.0 * (norms + j + n).read()).spread() for m, n in cells
    }
    kept = {cell: variable(offsets[cell]) for cell in cells}
    done = Value(builder, simd.INT64(0))
    lost = {cell: variable(Value(builder, VECTOR(0.0))) for cell in cells}

    def advance(row: Value) -> None:
        def column(first: Value, k: int) -> list[Value]:
            planes = (high, low) if lows else (high,)
            return [(plane + first * STRIDE + row + k * STRIDE).read(VECTOR) for plane in planes]

        for address in ahead:
            simd.prefetch(simd.floats_at(address) + row)
        for m, n in cells:
            sums = kept[m, n], lost[m, n]
            put(sums, 0, add_to_offset(fetch(sums, 0), column(i, m), column(j, n)))

    # Two steps a turn let old and new sums swap registers, where one step would copy them all.
    for steps in (2, 1) if len(cells) == SIDE**2 and not lows else (1,):
        span = steps * LANES
        stop = rows.emit("and_", rows, simd.INT64(-span)) if steps > 1 else rows
        with cgutils.for_range_slice(builder, done.raw, stop.raw, simd.INT64(span)) as (row, _):
            for step in range(steps):
                advance(Value(builder, row) + step * LANES)
        done = stop

    for m, across in enumerate(widths):
        part = (
            _totals([kept[m, n].read() - offsets[m, n] for n in range(across)]),
            _totals([lost[m, n].read() for n in range(across)]),
        )
        before = [target.read(ir.VectorType(simd.DOUBLE, across)) for target in targets[m]]
        for target, after in zip(targets[m], add(before, part), strict=True):
            target.write(after)


@simd.native(types.none)
def tile(
    panel: Any,
    gram: Pair,
    width: Value,
    i: Value,
    j: Value,
    height: Value,
    rows: Value,
    flags: Value,
    ahead: Pair,
) -> None:
    """Add the products of `height` columns from i with SIDE columns from j <= i to `gram`.

    `panel.squares` must hold the columns' norms by now.
    """
    builder = i.builder
    on_diagonal = i.emit("zext", i.emit("icmp_signed", "==", i, j), simd.INT64)
    end = builder.append_basic_block()
    switch = builder.switch((height * 8 + on_diagonal * 4 + flags).raw, end)
    for down, diagonal in itertools.product(range(1, SIDE + 1), (0, 1)):
        widths = [m + 1 if diagonal else SIDE for m in range(down)]
        # Only the full tile is common enough to earn code of its own for not fetching.
        is_full = down == SIDE and not diagonal
        for habits in [[WITH_LOWS], *([[PLAIN], [FETCHING]] if is_full else [[FETCHING, PLAIN]])]:
            case = builder.append_basic_block()
            for each in habits:
                switch.add_case(simd.INT64(down * 8 + diagonal * 4 + each), case)
            builder.position_at_end(case)
            fetched = () if habits == [PLAIN] else ahead
            _emit(panel, gram, width, i, j, rows, widths, habits == [WITH_LOWS], fetched)
            builder.branch(end)
    builder.position_at_end(end)
