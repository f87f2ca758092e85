"""The bulk of a wide factorisation: subtract a band of finished rows from the later ones."""

import math
from typing import Any

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels.double_double import add_to_offset, fetch, multiply, put, times, two_sum
from sumsq.kernels.jit import inlined, kernel
from sumsq.kernels.simd import LANES, LINE, aligned, pointer, spread, sqrt, vectors

BAND = 4 * LANES  # the rows in a band, and the columns in a strip of it


def room_for(rows: int) -> np.ndarray:
    return np.empty((2 * BAND + 1) * (rows + BAND) + LINE)


@inlined
def _copy_strip(planes: Any, source: int, q: int, inverses: Any, strip: Any, lengths: Any) -> None:
    """Align one strip of the band, and find its columns' lengths in orthonormal coordinates."""
    for v in range(4):
        squares = spread(0.0)
        for k in range(BAND):
            row = vectors(planes[0] + (source + k * q)), vectors(planes[1] + (source + k * q))
            cells = fetch(row, v)
            put(strip, 4 * k + v, cells)
            squares += cells[0] * inverses[k] * cells[0]
        lengths[v] = sqrt(squares)


@inlined
def _settle(line: Any, v: int, sums: Any, offset: Any) -> None:
    high, lost = two_sum(line[0][v], sums[0] - offset)
    put(line, v, (high, line[1][v] + (sums[1] + lost)))


@inlined
def _add_strip(line: Any, strip: Any, lengths: Any, factors: Any, reach: float) -> None:
    """Add the strip's rows, times their factors, to one row. The four sums stay in registers."""
    zero = spread(0.0)
    a, b = (lengths[0] * reach, zero), (lengths[1] * reach, zero)
    c, d = (lengths[2] * reach, zero), (lengths[3] * reach, zero)
    for k in range(BAND):
        factor = fetch(factors, k)
        a = add_to_offset(a, factor, fetch(strip, 4 * k))
        b = add_to_offset(b, factor, fetch(strip, 4 * k + 1))
        c = add_to_offset(c, factor, fetch(strip, 4 * k + 2))
        d = add_to_offset(d, factor, fetch(strip, 4 * k + 3))
    for v, sums in enumerate((a, b, c, d)):
        _settle(line, v, sums, lengths[v] * reach)


@kernel
def subtract_band(
    w: np.ndarray, facts: np.ndarray, start: int, first: int, last: int, work: np.ndarray
) -> None:
    """Subtract the band from `start` on from rows first to last, as `ldl.eliminate` would.

    Some cells below the diagonal of the upper planes are overwritten.
    """
    q, rows, cells, known = facts.shape[1], last - first, pointer(w), pointer(facts)
    basis, upper = (cells, cells + q * q), (cells + 2 * q * q, cells + 3 * q * q)
    inverses = known + layout.INVERSE_HIGH * q, known + layout.INVERSE_LOW * q
    room = aligned(pointer(work))
    strip, lengths = (vectors(room), vectors(room + BAND**2)), vectors(room + 2 * BAND**2)
    reaches = room + (2 * BAND + 1) * BAND
    factors = reaches + rows, reaches + rows * (BAND + 1)
    for r in range(rows):
        squares = 0.0
        for k in range(BAND):
            entry = fetch(upper, (start + k) * q + first + r)
            factor = times(multiply(entry, fetch(inverses, start + k)), -1.0)
            put(factors, r * BAND + k, factor)
            squares -= factor[0] * entry[0]
        reaches[r] = 4.0 * math.sqrt(squares)
    strips = start // BAND + 1
    for number in range(strips + (q - first + BAND - 1) // BAND):
        planes = basis if number < strips else upper
        column = number * BAND if number < strips else q - (number - strips + 1) * BAND
        _copy_strip(planes, start * q + column, q, inverses[0] + start, strip, lengths)
        for r in range(rows if number < strips else min(rows, column + BAND - first)):
            if reaches[r] != 0.0:
                target = (first + r) * q + column
                line = vectors(planes[0] + target), vectors(planes[1] + target)
                _add_strip(
                    line, strip, lengths, (factors[0] + r * BAND, factors[1] + r * BAND), reaches[r]
                )
