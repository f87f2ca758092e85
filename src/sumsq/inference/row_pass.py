"""The second pass: each row's residual, and its place in the basis X·R⁻¹."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sumsq.numerics.block import Block
from sumsq.numerics.projection import Projection
from sumsq.numerics.solution import Solution

# Closer to a leverage of 1 than this, or to the whole RSS, float64 loses the promised digits.
DELICATE = 1e-5


class Piece(NamedTuple):
    """Some rows of a block in working units, times the roots of their weights. NaN if unused."""

    rows: slice
    coordinates: np.ndarray  # rank × rows; over all rows, these are orthonormal
    residuals: np.ndarray
    root_weights: np.ndarray | float

    @property
    def leverage(self) -> np.ndarray:
        if not len(self.coordinates):
            return self.residuals * 0.0
        return np.einsum("ij,ij->j", self.coordinates, self.coordinates)


def combinations(
    solution: Solution, coordinates: bool = True, direct: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Combinations and gains that give a row's coordinates, any `direct` ones, and its residual."""
    if not coordinates:
        return solution.basis[:, -1:], np.ones(1)
    rows = [solution.basis[:, :-1][:, solution.kept], solution.basis[:, -1:]]
    whole = np.concatenate(rows if direct is None else [rows[0], direct, rows[1]], axis=1)
    gains = np.ones(whole.shape[1])
    gains[: solution.rank] /= np.sqrt(solution.pivots)
    return whole, gains


class RowPass:
    def __init__(
        self, solution: Solution, coordinates: bool = True, axes: np.ndarray | None = None
    ) -> None:
        """`axes` are other orthonormal combinations of the columns to take coordinates along."""
        rows, gains = combinations(solution, coordinates and axes is None)
        if axes is not None:
            rows, gains = np.concatenate([axes, rows], axis=1), np.ones(solution.rank + 1)
        self._project = Projection(solution.columns, solution.scale, rows, gains)
        self._solution, self._root_scale = solution, solution.root_scale
        self.rank = len(gains) - 1  # how many coordinates a row has

    def residuals_only(self) -> "RowPass":
        return RowPass(self._solution, coordinates=False)

    def __call__(self, block: Block) -> Iterator[Piece]:
        for rows, piece in block.pieces(self._project.outputs):
            values, factors = self._project(piece)[0], piece.root_weights(self._root_scale)
            if piece.weights is not None:
                values *= factors
            yield Piece(rows, values[:-1], values[-1], factors)


def used_only(values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Drop the unused rows, which lie along the last axis."""
    return values[..., ~np.isnan(residuals)] if math.isnan(residuals.sum()) else values
