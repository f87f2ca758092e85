"""Coordinates along the scores' principal axes, for scores of very unequal size.

In the basis X·R⁻¹, a quiet group's variance is what is left when the scores of a noisy group
cancel, and float64 has rounded those. Along the principal axes each coordinate is rounded at its
own size. The change of basis, there and back, is made in double-double.
"""

import numpy as np

from sumsq.inference.covariance import NOISE
from sumsq.inference.row_pass import RowPass
from sumsq.numerics.projection import double_double, matmul
from sumsq.numerics.solution import Solution


class PrincipalAxes:
    def __init__(self, solution: Solution, axes: np.ndarray, sizes: np.ndarray) -> None:
        """`axes` and `sizes` are the singular vectors and values of the rows' scores."""
        # With L⁻¹ the solution's basis and D its pivots, (XᵀX)⁻¹ = L⁻ᵀ·D⁻¹·L⁻¹. For any T, and
        # F = T·L⁻¹, that is Fᵀ·E⁻¹·F with E = T·D·Tᵀ. Here E is I but for rounding: E⁻¹ = 2I - E.
        turn = double_double(axes.T / np.sqrt(solution.pivots))
        pivots = solution.upper.diagonal(axis1=1, axis2=2)[:, :-1][:, solution.kept]
        identity = np.eye(solution.rank)
        gram = matmul(matmul(turn, pivots[:, None] * identity), turn.transpose(0, 2, 1))
        forward = matmul(turn, solution.basis[:, :-1][:, solution.kept])
        excess = (gram[0] - identity) + gram[1]
        high = identity - excess
        self._back = matmul(np.array([high, (identity - high) - excess]), forward)
        self.pieces = RowPass(solution, axes=forward)
        # The axes are themselves rounded, so each coordinate holds a trace of the largest.
        self.sizes = np.maximum(sizes, NOISE / 100 * sizes[0])

    @property
    def contrasts(self) -> np.ndarray:
        """Row j turns these coordinates into working coefficient j."""
        return self._back[0, :, :-1].T

    def direct(self, root: np.ndarray) -> np.ndarray:
        """A root of the meat in these coordinates, as `Covariance.direct`."""
        # A triangular root keeps the large coordinates out of its later columns.
        triangle = np.linalg.qr(root.T).R
        triangle[np.abs(triangle) <= NOISE / 100 * self.sizes] = 0.0
        return matmul(double_double(triangle), self._back)
