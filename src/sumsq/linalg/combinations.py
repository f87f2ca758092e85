"""Linear combinations cᵀb of the coefficients, in the form that their errors are found from."""

from typing import NamedTuple

import numpy as np

from sumsq.numerics.projecting import double_double, matmul


def lengths(rows: np.ndarray) -> np.ndarray:
    """The Euclidean length of each row, even where its square is beyond float64."""
    found = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    extreme = (found < 1e-140) | (found > 1e140)
    if np.count_nonzero(extreme):
        found[extreme] = np.hypot.reduce(rows[extreme], axis=1, initial=0.0)
    return found


class CoefficientChanges:
    """Some changes of the coefficients, such as DFBETAs, kept to more digits than float64 has.

    A covariance holds here what would cancel if it passed through the effects.
    """

    def __init__(self, working: np.ndarray) -> None:
        self.working = working  # double-double, changes × (p + 1); for linalg alone

    def __len__(self) -> int:
        return self.working.shape[1]

    def __add__(self, other: "CoefficientChanges") -> "CoefficientChanges":
        return CoefficientChanges(np.concatenate([self.working, other.working], axis=1))

    def mixed(self, weights: np.ndarray) -> "CoefficientChanges":
        """Row k of `weights` makes change k from these."""
        return CoefficientChanges(matmul(double_double(weights), self.working))


class Combinations(NamedTuple):
    """Each cᵀb over its unscaled standard error ‖cᵀR⁻¹‖, with a row for each combination.

    So divided, it is a direction among the effects, and its classical standard error is σ.
    """

    directions: np.ndarray  # cᵀR⁻¹, of length 1; or 0 for a coefficient that was dropped
    values: np.ndarray  # cᵀb, less any value that a hypothesis gives it
    moves: np.ndarray  # cᵀδ, for each change δ that a covariance holds

    @classmethod
    @np.errstate(all="ignore")
    def normalized(
        cls, whitened: np.ndarray, values: np.ndarray, moves: np.ndarray
    ) -> "Combinations":
        norms = lengths(whitened)
        norms[norms == 0] = 1.0
        return cls(whitened / norms[:, None], values / norms, moves / norms[:, None])

    def take(self, rows: slice | np.ndarray) -> "Combinations":
        return Combinations(self.directions[rows], self.values[rows], self.moves[rows])
