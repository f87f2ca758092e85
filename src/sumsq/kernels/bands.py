"""The trailing update of a blocked LDLᵀ: subtract a band of finished rows from the later ones.

Row i gains Σₖ mₖ·(row k), with multipliers mₖ = -(DLᵀ)[k, i] / D[k]. The sums are offset sums. By
Cauchy and Schwarz, none in column j exceeds sqrt(Σₖ mₖ² D[k]) · sqrt(Σₖ (row k)ⱼ² / D[k]).
"""

import math
from typing import Any

import numpy as np

from sumsq.kernels.double_double import (
    add_to_offset,
    fetch,
    matrix_planes,
    multiply,
    put,
    starting_at,
    times,
    two_sum,
    vectors_at,
)
from sumsq.kernels.jit import inlined, kernel
from sumsq.kernels.parts import inverse_pivots, triangles
from sumsq.kernels.simd import LANES, LINE, aligned, matrix, pointer, spread, sqrt, vectors

_VECTORS = 4  # across a strip
BAND = _VECTORS * LANES  # the rows in a band, and the columns in a strip of it


def room_for(rows: int) -> np.ndarray:
    """Scratch for a strip and its columns' norms, and for each row's bound and multipliers."""
    return np.empty((2 * BAND + 1) * (rows + BAND) + LINE)


@inlined
def _pack_strip(
    triangle: Any, start: int, column: int, d_inverse: Any, strip: Any, norms: Any
) -> None:
    """Copy a strip of the band to aligned memory, and find sqrt(Σₖ (row k)ⱼ² / D[k])."""
    for v in range(_VECTORS):
        squares = spread(0.0)
        for k in range(BAND):
            cells = fetch(vectors_at(triangle, (start + k, column)), v)
            put(strip, _VECTORS * k + v, cells)
            squares += cells[0] * d_inverse[start + k] * cells[0]
        norms[v] = sqrt(squares)


@inlined
def _add_offset_sum(row: Any, v: int, total: Any, offset: Any) -> None:
    row_high, row_low = fetch(row, v)
    high, error = two_sum(row_high, total[0] - offset)
    put(row, v, (high, row_low + (total[1] + error)))


@inlined
def _add_strip(row: Any, strip: Any, norms: Any, multipliers: Any, bound: float) -> None:
    """Add the strip's rows, times their multipliers, to one row. The sums stay in registers."""
    zero = spread(0.0)
    a, b = (norms[0] * bound, zero), (norms[1] * bound, zero)
    c, d = (norms[2] * bound, zero), (norms[3] * bound, zero)
    for k in range(BAND):
        multiplier, first = fetch(multipliers, k), _VECTORS * k
        a = add_to_offset(a, multiplier, fetch(strip, first))
        b = add_to_offset(b, multiplier, fetch(strip, first + 1))
        c = add_to_offset(c, multiplier, fetch(strip, first + 2))
        d = add_to_offset(d, multiplier, fetch(strip, first + 3))
    for v, total in enumerate((a, b, c, d)):
        _add_offset_sum(row, v, total, norms[v] * bound)


@kernel
def subtract_band(
    factors: np.ndarray, stats: np.ndarray, start: int, first: int, last: int, work: np.ndarray
) -> None:
    """Subtract the band from `start` on from rows first to last, as `ldl.eliminate` would."""
    q, rows = stats.shape[1], last - first
    l_inverse, d_lt = triangles(pointer(factors), q)
    d_inverse = inverse_pivots(matrix(pointer(stats), q))
    room = aligned(pointer(work))
    strip = vectors(room), vectors(room + BAND**2)
    norms = vectors(room + 2 * BAND**2)
    bounds = room + (2 * BAND + 1) * BAND  # 4 sqrt(Σₖ mₖ² D[k]) for each row
    multipliers = matrix_planes(bounds + rows, rows, BAND)

    for r in range(rows):
        squares = 0.0
        for k in range(BAND):
            entry = fetch(d_lt, (start + k, first + r))
            multiplier = times(multiply(entry, fetch(d_inverse, start + k)), -1.0)
            put(multipliers, (r, k), multiplier)
            squares -= multiplier[0] * entry[0]
        bounds[r] = 4.0 * math.sqrt(squares)

    # The strips of L⁻¹ run from the left edge to the band, and those of DLᵀ from the right edge to
    # the diagonal, which the last of them may cross.
    left_strips = start // BAND + 1
    right_strips = (q - first + BAND - 1) // BAND
    for number in range(left_strips + right_strips):
        if number < left_strips:
            triangle, column = l_inverse, number * BAND
            height = rows
        else:
            triangle, column = d_lt, q - (number - left_strips + 1) * BAND
            height = min(rows, column + BAND - first)
        _pack_strip(triangle, start, column, d_inverse[0], strip, norms)
        for r in range(height):
            if bounds[r] != 0.0:
                row = vectors_at(triangle, (first + r, column))
                _add_strip(row, strip, norms, starting_at(multipliers, (r, 0)), bounds[r])
