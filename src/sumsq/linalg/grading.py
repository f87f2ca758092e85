"""Rotate the coefficients so that a covariance of any condition has accurate eigenvectors.

In a polynomial in calendar year the rows of R⁻¹ are nearly parallel, and float64 loses the small
eigenvalues of R⁻¹·M·R⁻ᵀ. A rotation changes no eigenvalue, and can leave rows that differ in size
but not in condition. Such a graded matrix keeps its small eigenvalues (Demmel and Veselić, 1992).
"""

import numpy as np

from sumsq.linalg.combinations import CoefficientChanges, lengths
from sumsq.numerics.projecting import double_double, matmul

_WELL_CONDITIONED = 100.0


def graded(changes: CoefficientChanges, scale: np.ndarray) -> np.ndarray:
    """Uᵀ·C with its longest rows first, where U is orthogonal and C has the changes as columns.

    C is in the user's units, but for one factor.
    """
    from scipy.linalg import qr

    rows = changes.working[:, :, :-1].transpose(0, 2, 1) * (scale[:-1, None] / scale[:-1].max())
    rows = _longest_first(np.ldexp(rows, -np.frexp(np.abs(rows).max())[1]))
    for _ in range(3):  # each rotation in float64 takes away about 15 digits of the condition
        if np.linalg.cond(rows[0] / lengths(rows[0])[:, None]) < _WELL_CONDITIONED:
            break
        rotation = qr(rows[0], pivoting=True)[0]
        rows = _longest_first(matmul(double_double(rotation.T), rows))[:, : len(changes)]
    return rows[0]


def _longest_first(rows: np.ndarray) -> np.ndarray:
    """Without those of zeros."""
    sizes = lengths(rows[0])
    return rows[:, np.argsort(-sizes)[: np.count_nonzero(sizes)]]
