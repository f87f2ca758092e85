"""The two passes over the rows that absorb effects: DᵀW·Z, and Z - D·A.

layout.py describes the dummies D. Here `slopes` has a plane of high parts and one of low parts. A
table such as A has a row for each column of D, and a column for each of Z.
"""

from typing import Any

import numpy as np

from sumsq.errors import BAD_CODE, SumsqError
from sumsq.kernels import layout, simd
from sumsq.kernels import panel as panels
from sumsq.kernels.double_double import (
    add_product,
    add_to,
    fetch,
    multiply,
    normalised,
    put,
    starting_at,
    vectors_at,
)
from sumsq.kernels.jit import inlined, inner, kernel
from sumsq.kernels.panel import ROWS, STRIDE
from sumsq.kernels.simd import LANES, integers, pointer, spread, vectors, where

SCRATCH = 2 * ROWS * LANES  # floats after the panel. Each term needs ROWS more.


@inner
def _load_offsets(
    offsets: Any, terms: np.ndarray, codes: np.ndarray, start: int, rows: int, width: int
) -> None:
    """Where each row's levels begin in a table. The rows that fill the last vector get 0."""
    is_outside = False
    for t in range(len(terms)):
        own = pointer(codes) + (terms[t, layout.TERM_EFFECT] * codes.shape[1] + start)
        first, levels = terms[t, layout.TERM_START], terms[t, layout.TERM_LEVELS]
        target = offsets + t * ROWS
        for r in range(rows):
            is_outside |= (own[r] < 0) | (own[r] >= levels)
            target[r] = (first + own[r]) * width
        for r in range(rows, min(rows + LANES, ROWS)):
            target[r] = 0
    if is_outside:
        raise SumsqError(BAD_CODE)


@inlined
def _slope_from(slopes: np.ndarray, number: int, start: int) -> tuple[Any, Any]:
    _, count, length = slopes.shape
    high = pointer(slopes) + (number * length + start)
    return high, high + count * length


@kernel
def mark_used(
    table: np.ndarray, columns: int, weighting: int, used: np.ndarray, work: np.ndarray
) -> int:
    """Mark the rows that a fit would use. Return how many have a missing cell, or BAD_ROW."""
    panel, _ = panels.lay_out(pointer(work), columns)
    all_dropped = 0.0
    for start in range(0, len(used), ROWS):
        rows = min(ROWS, len(used) - start)
        panels.load(panel, pointer(table), len(table), start, rows)
        count, dropped = panels.weigh_rows(panel, rows, weighting, pointer(work), False)
        if count == layout.BAD_ROW:
            return layout.BAD_ROW
        all_dropped += dropped
        target = pointer(used) + start
        for r in range(rows):
            target[r] = np.uint8(panel.high[r] > 0.0)
    return int(all_dropped)


@kernel
def add_level_sums(
    table: np.ndarray,
    columns: int,
    weighting: int,
    terms: np.ndarray,
    codes: np.ndarray,
    slopes: np.ndarray,
    with_lows: bool,
    is_compensated: np.ndarray,
    high: np.ndarray,
    low: np.ndarray,
    work: np.ndarray,
) -> int:
    """Add DᵀW·Z to high + low, whose rows are whole vectors. Return 0, or BAD_ROW.

    Only the terms that are compensated touch `low`. Without `with_lows`, Z is rounded to float64.
    """
    panel, room = panels.lay_out(pointer(work), columns)
    weighted = vectors(room), vectors(room) + ROWS  # w·z, as a vector of columns for each row
    offsets = integers(room + SCRATCH)
    n = codes.shape[1]
    zero = spread(0.0)
    for start in range(0, n, ROWS):
        rows = min(ROWS, n - start)
        panels.load(panel, pointer(table), len(table), start, rows)
        if panels.weigh_rows(panel, rows, weighting, pointer(work), False)[0] == layout.BAD_ROW:
            return layout.BAD_ROW
        if with_lows:
            panels.clear_lows(panel, rows)
        _load_offsets(offsets, terms, codes, start, rows, high.shape[1])

        for first in range(0, columns - 1, LANES):
            exists = simd.counting_from(first + 1) < float(columns)
            cells = starting_at(panels.as_floats(panel), (first + 1, 0))
            for r in range(rows):
                value = zero, zero
                if panel.high[r] > 0.0:
                    value = where(exists, simd.strided(cells[0] + r, STRIDE), zero), zero
                    if with_lows:
                        value = value[0], where(exists, simd.strided(cells[1] + r, STRIDE), zero)
                    if weighting != layout.UNWEIGHTED:
                        root = panel.high[r], panel.low[r]
                        value = multiply(value, multiply(root, root))
                put(weighted, r, value)

            sums = pointer(high) + first, pointer(low) + first
            for t in range(len(terms)):
                own = offsets + t * ROWS
                if terms[t, layout.TERM_SLOPE] != layout.NO_SLOPE:
                    slope = _slope_from(slopes, terms[t, layout.TERM_SLOPE], start)
                    for r in range(rows):
                        if panel.high[r] > 0.0:
                            at = vectors(sums[0] + own[r]), vectors(sums[1] + own[r])
                            product = fetch(weighted, r), fetch(slope, r)
                            put(at, 0, add_product(fetch(at, 0), *product))
                elif is_compensated[t]:
                    for r in range(rows):
                        at = vectors(sums[0] + own[r]), vectors(sums[1] + own[r])
                        put(at, 0, add_to(fetch(at, 0), fetch(weighted, r)))
                else:
                    for r in range(rows):
                        vectors(sums[0] + own[r])[0] += weighted[0][r]
    return 0


@kernel
def subtract_effects(
    table: np.ndarray,
    terms: np.ndarray,
    codes: np.ndarray,
    slopes: np.ndarray,
    high: np.ndarray,
    low: np.ndarray,
    out: np.ndarray,
    work: np.ndarray,
) -> None:
    """Set the two planes of `out` to Z - D·A, with the rows along its last axis.

    A is high + low, or `high` alone if `low` is empty. The rows of `out` are whole vectors, and so
    are those of `slopes`. A missing cell stays NaN.
    """
    _, columns, padded = out.shape
    panel, room = panels.lay_out(pointer(work), columns + 1)
    given = panels.as_vectors(panel)
    offsets = integers(room)
    n = codes.shape[1]
    zero = spread(0.0)
    for start in range(0, n, ROWS):
        rows = min(ROWS, n - start)
        count = (rows + LANES - 1) // LANES
        panels.load(panel, pointer(table), len(table), start, rows)
        _load_offsets(offsets, terms, codes, start, rows, high.shape[1])
        for j in range(columns):
            values = starting_at(given, (j + 1, 0))
            if not panel.has_low[j + 1]:
                for v in range(count):
                    values[1][v] = zero
            ahead = simd.floats_at(panel.ahead[j + 1])
            for t in range(len(terms)):
                own, number = offsets + t * ROWS, terms[t, layout.TERM_SLOPE]
                slope = vectors_at(_slope_from(slopes, number, start), 0)
                for v in range(count):
                    effect = -simd.gathered(pointer(high) + j, own + v * LANES), zero
                    if len(low):
                        effect = effect[0], -simd.gathered(pointer(low) + j, own + v * LANES)
                    if number == layout.NO_SLOPE:
                        put(values, v, add_to(fetch(values, v), effect))
                    else:
                        put(values, v, add_product(fetch(values, v), effect, fetch(slope, v)))

            first = pointer(out) + (j * padded + start)
            target = vectors(first), vectors(first + columns * padded)
            for v in range(count):
                simd.prefetch(ahead + v * LANES)
                put(target, v, normalised(fetch(values, v)))
