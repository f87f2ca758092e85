"""Chosen cells of the Gram matrix about the means, in double-double."""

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

_STRIP = 32  # columns. Above the diagonal they are rows of the record, which stay in cache


@kernel
def gather(record: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """out[i, j] = G[rows[i], columns[j]], where a place of -1 stands for a column of zeros."""
    gram, _ = gram_and_state(pointer(record), record_size(len(record)), record.shape[1])
    cells = matrix_planes(pointer(out), len(rows), len(columns))
    for first in range(0, len(columns), _STRIP):
        for i in range(len(rows)):
            own = pointer(rows)[i]
            for j in range(first, min(first + _STRIP, len(columns))):
                other = pointer(columns)[j]
                row, column = max(own, other), min(own, other)
                put(cells, (i, j), fetch(gram, (row, column)) if column >= 0 else (0.0, 0.0))


@kernel
def centre(cells: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Replace each cell by (cell - sum·mean)·(its row's unit)·(its column's unit).

    `left` holds the high and low parts of each row's sum, and then its unit, a power of two or 0.
    `right` holds the same of each column's mean.
    """
    _, height, width = cells.shape
    planes = matrix_planes(pointer(cells), height, width)
    means, units = (pointer(right), pointer(right) + width), pointer(right) + 2 * width
    for i in range(height):
        row, minus_sum, unit = starting_at(planes, (i, 0)), (-left[0, i], -left[1, i]), left[2, i]
        for j in range(width):
            cell = normalised(add_product(fetch(row, j), minus_sum, fetch(means, j)))
            put(row, j, times(times(cell, unit), units[j]))


@kernel
def complement(whole: np.ndarray, left: np.ndarray, right: np.ndarray, part: np.ndarray) -> None:
    """Replace `part` by whole - part - left·rightᵀ."""
    _, height, width = whole.shape
    wholes = matrix_planes(pointer(whole), height, width)
    parts = matrix_planes(pointer(part), height, width)
    rights = pointer(right), pointer(right) + width
    for i in range(height):
        minus_left = -left[0, i], -left[1, i]
        total, own = starting_at(wholes, (i, 0)), starting_at(parts, (i, 0))
        for j in range(width):
            rest = add(fetch(total, j), times(fetch(own, j), -1.0))
            put(own, j, normalised(add_product(rest, minus_left, fetch(rights, j))))
