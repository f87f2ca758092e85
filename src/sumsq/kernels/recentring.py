"""The Gram matrix about the means, as a full square in double-double."""

import numpy as np

from sumsq.kernels.double_double import (
    add,
    add_product,
    fetch,
    matrix_planes,
    normalised,
    put,
    starting_at,
    times,
)
from sumsq.kernels.jit import kernel
from sumsq.kernels.parts import gram_and_state, record_size
from sumsq.kernels.simd import pointer

_TILE = 32  # the side of a square that is mirrored while it is in cache


@kernel
def centre(
    record: np.ndarray,
    places: np.ndarray,
    units: np.ndarray,
    sums: np.ndarray,
    means: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[i, j] = (G[i, j] - sums[i]·means[j])·units[i]·units[j], for the columns at `places`.

    The units are powers of two, or 0 for a column that counts as zeros. So does one at -1.
    """
    gram, _ = gram_and_state(pointer(record), record_size(len(record)), record.shape[1])
    q = len(places)
    centred = matrix_planes(pointer(out), q, q)
    for top in range(0, q, _TILE):
        for left in range(0, top + 1, _TILE):
            for i in range(top, min(top + _TILE, q)):
                minus_sum = -sums[0, i], -sums[1, i]
                for j in range(left, min(left + _TILE, i + 1)):
                    row, column = max(places[i], places[j]), min(places[i], places[j])
                    cell = fetch(gram, (row, column)) if column >= 0 else (0.0, 0.0)
                    cell = normalised(add_product(cell, minus_sum, (means[0, j], means[1, j])))
                    cell = times(times(cell, units[i]), units[j])
                    put(centred, (i, j), cell)
                    put(centred, (j, i), cell)


@kernel
def complement(whole: np.ndarray, left: np.ndarray, right: np.ndarray, part: np.ndarray) -> None:
    """Replace `part` by whole - part - left·rightᵀ."""
    q = whole.shape[1]
    wholes, parts = matrix_planes(pointer(whole), q, q), matrix_planes(pointer(part), q, q)
    rights = pointer(right), pointer(right) + q
    for i in range(q):
        minus_left = -left[0, i], -left[1, i]
        total, own = starting_at(wholes, (i, 0)), starting_at(parts, (i, 0))
        for j in range(q):
            rest = add(fetch(total, j), times(fetch(own, j), -1.0))
            put(own, j, normalised(add_product(rest, minus_left, fetch(rights, j))))
