"""Whitened coordinates along the scores' principal axes, for scores of very unequal size.

In the usual ones, a quiet group's variance is what is left when the scores of a noisy group cancel,
and float64 has rounded those. Along the principal axes each coordinate is rounded at its own size.
The change of basis, there and back, is made in double-double.
"""

import numpy as np

from sumsq.linalg.combinations import CoefficientChanges, Combinations
from sumsq.linalg.grading import graded
from sumsq.linalg.whitening import Whitener
from sumsq.numerics.projecting import double_double, matmul
from sumsq.numerics.solution import Solution

_ROUNDING = 1e-16


class PrincipalAxes:
    def __init__(self, solution: Solution, root: np.ndarray) -> None:
        """`root` times its transpose is the Gram matrix of the whitened scores."""
        axes, deviations, _ = np.linalg.svd(root)
        # The coordinates T·L⁻¹·x have the Gram matrix E = T·D·Tᵀ, which is I but for the rounding
        # of T. A factor E^-½ = I - (E - I) / 2 makes them orthonormal to all 32 digits.
        identity = np.eye(solution.rank)
        t = double_double(axes.T / np.sqrt(solution.pivots[0]))
        e = matmul(matmul(t, solution.pivots[:, None] * identity), t.transpose(0, 2, 1))
        half_excess = ((e[0] - identity) + e[1]) / 2
        high = identity - half_excess
        t = matmul(np.array([high, (identity - high) - half_excess]), t)
        f = matmul(t, solution.l_inverse[:, :-1][:, solution.kept])
        self._back = CoefficientChanges(f)
        self._coef, self._scale = solution.working_coef, solution.scale
        self.whitener = Whitener(solution, np.concatenate([f, solution.l_inverse[:, -1:]], axis=1))
        # The axes are themselves rounded, so each coordinate holds a trace of the largest.
        self.deviations = np.maximum(deviations, _ROUNDING * deviations[0])

    def coefficients(self) -> Combinations:
        """With their directions in these coordinates."""
        whitened = self._back.working[0, :, :-1].T
        return Combinations.normalized(whitened, self._coef, whitened[:, :0])

    def graded_r_inverse(self, sizes: np.ndarray) -> np.ndarray:
        """As a factorization's, for these coordinates divided by `sizes`."""
        return graded(self._back.mixed(np.diag(sizes)), self._scale)

    def changes(self, root: np.ndarray) -> CoefficientChanges:
        """The columns of a root of the meat in these coordinates, as changes of b."""
        # A triangular root keeps the large coordinates out of its later columns.
        triangle = np.linalg.qr(root.T).R
        triangle[np.abs(triangle) <= _ROUNDING * self.deviations] = 0.0
        return self._back.mixed(triangle)
