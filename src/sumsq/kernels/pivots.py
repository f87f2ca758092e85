"""Rough pivots, for a forecast. LAPACK's threads would go on spinning through the next pass."""

import numpy as np

from sumsq.kernels.jit import kernel
from sumsq.kernels.simd import pointer


@kernel
def eliminate_roughly(matrix: np.ndarray) -> None:
    """Gaussian elimination in a symmetric matrix's upper triangle. Its diagonal gets the pivots."""
    size = len(matrix)
    for i in range(size):
        row = pointer(matrix) + (i * size + i)
        for k in range(i):
            earlier = pointer(matrix) + (k * size + i)
            multiplier = earlier[0] / matrix[k, k]
            for j in range(size - i):
                row[j] -= multiplier * earlier[j]
