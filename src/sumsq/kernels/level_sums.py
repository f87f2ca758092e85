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
    put,
    starting_at,
    two_sum,
    vectors_at,
)
from sumsq.kernels.jit import inlined, inner, kernel
from sumsq.kernels.simd import LANES, integers, pointer, spread, vectors, where

# Each kernel takes LANES columns at a time. The panel has them by columns, and a table by rows.
ROWS = 256  # of a panel: few enough that its two forms stay in the L1 cache
_VECTORS = ROWS // LANES + 1  # of one column: off a power of two, for the cache's sets
_PLANE = _VECTORS * LANES  # vectors, of LANES columns in either form
SCRATCH = 4 * _PLANE * LANES  # floats after the panel. Each term needs ROWS more.
_CODES_PER_LINE = 16


@inlined
def _to_rows(by_columns: Any, by_rows: Any, count: int) -> None:
    for v in range(count):
        simd.transpose(by_columns + v, _VECTORS, by_rows + v * LANES, 1)


@inlined
def _to_columns(by_rows: Any, by_columns: Any, count: int) -> None:
    for v in range(count):
        simd.transpose(by_rows + v * LANES, 1, by_columns + v, _VECTORS)


@inner
def _load_offsets(
    offsets: Any, terms: np.ndarray, codes: np.ndarray, start: int, rows: int, width: int
) -> None:
    """Where each row's levels begin in a table. The rows that fill the last vector get 0."""
    is_outside = False
    for t in range(len(terms)):
        place = terms[t, layout.TERM_EFFECT] * codes.shape[1] + start
        # The codes of the panel after the next.
        for r in range(place + 2 * ROWS, place + 3 * ROWS, _CODES_PER_LINE):
            simd.prefetch(simd.floats_at(codes.ctypes.data + 4 * r))
        own = pointer(codes) + place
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
    given = panels.as_vectors(panel)
    by_columns = vectors(room), vectors(room) + _PLANE  # w·z
    by_rows = starting_at(by_columns, 2 * _PLANE)
    offsets = integers(room + SCRATCH)
    n, zero = codes.shape[1], spread(0.0)
    for r in range(ROWS):
        by_rows[1][r] = zero
    for start in range(0, n, ROWS):
        rows = min(ROWS, n - start)
        count = (rows + LANES - 1) // LANES
        panels.load(panel, pointer(table), len(table), start, rows)
        # A literal False would be a type of its own, and compile `weigh_rows` a second time.
        used, _ = panels.weigh_rows(panel, rows, weighting, pointer(work), np.bool_(False))
        if used == layout.BAD_ROW:
            return layout.BAD_ROW
        _load_offsets(offsets, terms, codes, start, rows, high.shape[1])

        for first in range(0, columns - 1, LANES):
            for lane in range(LANES):
                j = min(first + lane + 1, columns - 1)  # the last column fills the vector
                has_low = with_lows and panel.has_low[j] != 0
                ahead = simd.floats_at(panel.ahead[j])
                for v in range(count):
                    simd.prefetch(ahead + v * LANES)
                    value = given[0][j, v], (given[1][j, v] if has_low else zero)
                    root = fetch(given, (0, v))
                    if weighting != layout.UNWEIGHTED:
                        value = multiply(value, multiply(root, root))
                    by_columns[0][lane * _VECTORS + v] = where(root[0] > 0.0, value[0], zero)
                    if with_lows:
                        by_columns[1][lane * _VECTORS + v] = where(root[0] > 0.0, value[1], zero)
            _to_rows(by_columns[0], by_rows[0], count)
            if with_lows:
                _to_rows(by_columns[1], by_rows[1], count)

            sums = pointer(high) + first, pointer(low) + first
            for t in range(len(terms)):
                own = offsets + t * ROWS
                if terms[t, layout.TERM_SLOPE] != layout.NO_SLOPE:
                    slope = _slope_from(slopes, terms[t, layout.TERM_SLOPE], start)
                    for r in range(rows):
                        if panel.high[r] > 0.0:
                            at = vectors_at(sums, own[r])
                            total = add_product(fetch(at, 0), fetch(by_rows, r), fetch(slope, r))
                            put(at, 0, total)
                elif is_compensated[t]:
                    for r in range(rows):
                        at = vectors_at(sums, own[r])
                        put(at, 0, add_to(fetch(at, 0), fetch(by_rows, r)))
                else:
                    for r in range(rows):
                        vectors(sums[0] + own[r])[0] += by_rows[0][r]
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

    A is high + low. If `low` is empty there must be no slopes, and the effects of any row must add
    up with no rounding. The rows of `out` are whole vectors, and so are those of `slopes`.
    A missing cell stays NaN.
    """
    _, columns, padded = out.shape
    panel, room = panels.lay_out(pointer(work), columns + 1)
    given = panels.as_vectors(panel)
    by_columns = vectors(room), vectors(room) + _PLANE  # D·A
    by_rows = starting_at(by_columns, 2 * _PLANE)
    offsets = integers(room + SCRATCH)
    n, zero, with_lows = codes.shape[1], spread(0.0), len(low) > 0
    for start in range(0, n, ROWS):
        rows = min(ROWS, n - start)
        count = (rows + LANES - 1) // LANES
        panels.load(panel, pointer(table), len(table), start, rows)
        _load_offsets(offsets, terms, codes, start, rows, high.shape[1])

        for first in range(0, columns, LANES):
            effects = pointer(high) + first, pointer(low) + first
            for t in range(len(terms)):
                own, number = offsets + t * ROWS, terms[t, layout.TERM_SLOPE]
                slope = _slope_from(slopes, number, start)
                for r in range(count * LANES):
                    at = vectors_at(effects, own[r])
                    if not with_lows:
                        by_rows[0][r] = by_rows[0][r] + at[0][0] if t else at[0][0]
                    elif number != layout.NO_SLOPE:
                        total = add_product(fetch(by_rows, r), fetch(at, 0), fetch(slope, r))
                        put(by_rows, r, total)
                    else:
                        total = add_to(fetch(by_rows, r), fetch(at, 0)) if t else fetch(at, 0)
                        put(by_rows, r, total)
            _to_columns(by_rows[0], by_columns[0], count)
            if with_lows:
                _to_columns(by_rows[1], by_columns[1], count)

            for j in range(first, min(first + LANES, columns)):
                fitted = starting_at(by_columns, (j - first) * _VECTORS)
                place = pointer(out) + (j * padded + start)
                target = vectors(place), vectors(place + columns * padded)
                has_low, ahead = panel.has_low[j + 1] != 0, simd.floats_at(panel.ahead[j + 1])
                for v in range(count):
                    simd.prefetch(ahead + v * LANES)
                    left, error = two_sum(given[0][j + 1, v], -fitted[0][v])
                    if has_low or with_lows:
                        error += given[1][j + 1, v] if has_low else zero
                        left, error = two_sum(left, error - (fitted[1][v] if with_lows else zero))
                    put(target, v, (left, error))


@kernel
def round_to_grid(effects: np.ndarray, terms: int, errors: np.ndarray) -> None:
    """Round each column so that any `terms` of its entries add up exactly.

    `errors` gets the most that such a sum has moved.
    """
    levels, width = len(effects), effects.shape[1] // LANES
    for v in range(width):
        column, peak = vectors(pointer(effects)) + v, spread(0.0)
        for level in range(levels):
            peak = simd.larger(peak, abs(column[level * width]))
        # Adding this leaves only the bits that any sum of the terms has room for.
        offset = simd.binade(peak * float(terms)) * 6.0
        for level in range(levels):
            column[level * width] = (column[level * width] + offset) - offset
        vectors(pointer(errors))[v] = offset * (terms * layout.UNIT_ROUNDOFF)
