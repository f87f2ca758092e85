"""Which linear combinations of the coefficients the data decides, when columns are aliased.

Each aliased column gives a null vector v, with X·v = 0. Adding v to the coefficients changes no
fitted value, so c·β is estimable only if c·v = 0 for every v. All is in working units.
"""

import numpy as np

from sumsq.inference.covariance import length
from sumsq.kernels.layout import ALIAS_TOLERANCE
from sumsq.numerics.solution import Solution

_ARITHMETIC = 1e-26  # double-double's relative error, which even exact inputs meet


class NullSpace:
    """The null vectors of a solution, and how far rounding may take c·v from 0."""

    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        aliased = np.flatnonzero(~solution.kept)
        self.vectors = solution.basis[:, aliased]  # high and low parts; the response's entry is 0
        self.sizes = np.abs(self.vectors[0])
        # A bound on ‖X·v‖: what is left of the aliased column, and the rounding of the inputs.
        left_over = np.sqrt(np.abs(solution.upper[0, aliased, aliased]))
        self.misfit = 2 * left_over + self.sizes @ (solution.grain + _ARITHMETIC * solution.norm)
        # Each column's rounding, relative to its values.
        self.precision = solution.grain / np.where(solution.norm > 0, solution.norm, np.inf)

    def tolerance(self, unit_se: np.ndarray) -> np.ndarray:
        """The error of c·v for each v (rows) and each c (columns), given √(cᵀ(XᵀX)⁻¹c).

        v is itself a regression, of the aliased column on the others, with errors of length
        `misfit`. So it is less certain far from the fitted rows.
        """
        return np.outer(self.misfit, unit_se)

    def estimable(self, combinations: np.ndarray) -> np.ndarray:
        """For each row of weights on the working coefficients, whether it is estimable."""
        gaps = np.abs(self.vectors[0, :, :-1] @ combinations.T)
        precision = np.maximum(self.precision, ALIAS_TOLERANCE)
        rounding = (self.sizes * precision)[:, :-1] @ np.abs(combinations.T)
        unit_se = length(combinations @ self._solution.contrasts)
        return np.all(gaps <= rounding + self.tolerance(unit_se), axis=0)

    def dependencies(self) -> np.ndarray:
        """For each aliased column, a mask of the columns in its dependency, itself included."""
        solution = self._solution
        members = self.sizes[:, :-1] > self.tolerance(length(solution.contrasts))
        members[np.arange(len(members)), np.flatnonzero(~solution.kept)] = True
        return members
