"""Rough pivots, for a forecast. LAPACK's threads would go on spinning through the next pass."""

import numpy as np

from sumsq.kernels.jit import inlined, kernel
from sumsq.kernels.simd import pointer

_ROWS_AT_ONCE = 8  # kept in L1 while the earlier rows stream past


@inlined
def _subtract_row(matrix: np.ndarray, k: int, i: int) -> None:
    size = len(matrix)
    earlier, row = pointer(matrix) + (k * size + i), pointer(matrix) + (i * size + i)
    multiplier = earlier[0] / matrix[k, k]
    for j in range(size - i):
        row[j] -= multiplier * earlier[j]


@kernel
def eliminate_roughly(matrix: np.ndarray, floors: np.ndarray) -> bool:
    """Gaussian elimination in a symmetric matrix's upper triangle. Its diagonal gets the pivots.

    Stop, and return False, at the first pivot that does not exceed its floor.
    """
    for first in range(0, len(matrix), _ROWS_AT_ONCE):
        stop = min(first + _ROWS_AT_ONCE, len(matrix))
        for k in range(stop):
            if not matrix[k, k] > floors[k]:
                return False
            for i in range(max(first, k + 1), stop):
                _subtract_row(matrix, k, i)
    return True
