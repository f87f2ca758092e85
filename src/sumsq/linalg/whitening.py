"""A second look at the rows: each one's residual, and its row of Q = W^½·X·R⁻¹."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sumsq.linalg.combinations import CoefficientChanges, Combinations, lengths
from sumsq.numerics.block import Block, Weighting
from sumsq.numerics.projecting import Projection, matmul
from sumsq.numerics.solution import Solution

_LITTLE_CANCELLED = 20  # the most that a coordinate's terms may exceed it by, for float64 to do


class NoLeverages(Exception):
    """They would cost too much, or lose their digits. Its text gives the cause."""


class WhitenedRows(NamedTuple):
    """Some rows of a block, along the last axis. A row that the fit leaves out is NaN."""

    rows: slice
    whitened: np.ndarray  # rank × rows: each column is a row of Q
    residuals: np.ndarray  # weighted: √w·e
    root_weights: np.ndarray | float  # √w, up to a factor that all rows share

    @property
    def leverage(self) -> np.ndarray:
        """h = ‖q‖², the diagonal of the hat matrix QQᵀ."""
        if not len(self.whitened):
            return self.residuals * 0.0  # which keeps the NaNs
        return np.einsum("ij,ij->j", self.whitened, self.whitened)

    @property
    def used(self) -> np.ndarray:
        return ~np.isnan(self.residuals)

    def used_only(self, values: np.ndarray) -> np.ndarray:
        return values[..., self.used] if math.isnan(self.residuals.sum()) else values


def whitening_rows(
    solution: Solution, changes: CoefficientChanges | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Combinations and factors that give a row's xᵀR⁻¹, then xᵀδ for each change, then y - xᵀb."""
    if not solution.has_factors:
        return solution.l_inverse, np.ones(1)
    l_inverse = solution.l_inverse
    rows = [l_inverse[:, :-1].compress(solution.kept, axis=1), l_inverse[:, -1:]]
    if changes is not None:
        rows.insert(1, changes.working)
    combinations = np.concatenate(rows, axis=1)
    factors = np.ones(combinations.shape[1])
    factors[: solution.rank] /= solution.root_pivots
    return combinations, factors


def _cancel_little(
    combinations: np.ndarray, factors: np.ndarray | None, norms: np.ndarray
) -> np.ndarray:
    """Which coordinates float64 gives to about 1e-15 of any row's length. Never the residual.

    A row x = Rᵀq has |xⱼ| <= ‖Xⱼ‖·‖q‖, so this bounds a coordinate's terms in units of ‖q‖.
    """
    is_safe = np.abs(combinations[0]) @ norms * factors <= _LITTLE_CANCELLED
    is_safe[-1] = False
    return is_safe


class Whitener:
    """Turns a block of fitted rows into `WhitenedRows`, a chunk at a time.

    In a second stage, Q is of the projected columns, and the residuals of those as given.
    """

    def __init__(
        self,
        solution: Solution,
        combinations: np.ndarray,
        factors: np.ndarray | None = None,
        in_floats_if_safe: bool = False,
    ) -> None:
        self._solution = solution
        columns, scale, norms = solution.columns, solution.scale, None
        if solution.projected is not None and combinations.shape[1] > 1:
            columns, scale, norms, fitted, _ = solution.projected
            residual = np.zeros_like(fitted[:, :1])
            residual[:, 0, [*range(len(solution.kept)), -1]] = combinations[:, -1]
            combinations = np.concatenate([matmul(combinations[:, :-1], fitted), residual], axis=1)
        in_floats = None
        if in_floats_if_safe:
            norms = solution.column_lengths if norms is None else norms
            in_floats = _cancel_little(combinations, factors, norms)
        self._project = Projection(columns, scale, combinations, factors, in_floats)
        self.rank = self._project.outputs - 1  # how many coordinates a row gets

    def __call__(self, block: Block) -> Iterator[WhitenedRows]:
        for rows, chunk in block.chunks(self._project.outputs):
            values, root_weights = self._project(chunk)[0], self._root_weights(chunk)
            if chunk.weights is not None:
                values *= root_weights
            yield WhitenedRows(rows, values[:-1], values[-1], root_weights)

    def _root_weights(self, block: Block) -> np.ndarray | float:
        root_scale = self._solution.root_scale
        if block.weights is None:
            return root_scale
        given = block.weights.astype(np.float64, copy=False)
        if block.weighting is Weighting.ERRORS:
            return root_scale / given
        return np.sqrt(given) * root_scale

    def raw_residuals(self, rows: WhitenedRows) -> np.ndarray:
        """y - xᵀb, unweighted and in the user's units."""
        return rows.residuals / rows.root_weights / self._solution.scale[-1]

    def fitted(self, block: Block) -> np.ndarray:
        """xᵀb, from the coefficients: y less its residual would cancel at a huge outlier."""
        return self._fitted(block)[0, 0] / self._solution.scale[-1]

    @cached_property
    def _fitted(self) -> Projection:
        coefficients = -self._solution.l_inverse[:, -1:]
        coefficients[:, :, -1] = 0.0
        return Projection(self._solution.columns, self._solution.scale, coefficients)


class PredictedRows(NamedTuple):
    """Some new rows x of a block."""

    rows: slice
    values: np.ndarray  # xᵀb, in the user's units
    whitened: np.ndarray  # rows × rank: xᵀR⁻¹
    moves: np.ndarray
    unit: float

    @property
    def unscaled_se(self) -> np.ndarray:
        """The standard errors of `values`, if σ were 1."""
        return lengths(self.whitened) * self.unit

    def combinations(self) -> Combinations:
        return Combinations.normalized(self.whitened, self.values / self.unit, self.moves)


class RowPredictor:
    """The blocks' response must be minus any offset. Then a residual is minus the prediction."""

    def __init__(
        self,
        solution: Solution,
        with_errors: bool,
        changes: CoefficientChanges | None,
        only_lengths: bool,
    ) -> None:
        """`only_lengths` says that no single coordinate of a row will matter."""
        self._rank, self._unit = solution.rank, 1 / float(solution.scale[-1])
        combinations, factors, in_floats = solution.l_inverse[:, -1:], None, None
        if with_errors:
            combinations, factors = whitening_rows(solution, changes)
            if only_lengths and solution.rank == len(solution.kept):
                in_floats = _cancel_little(combinations, factors, solution.norm)
        columns, scale = solution.columns, solution.scale
        self._project = Projection(columns, scale, combinations, factors, in_floats)

    def __call__(self, block: Block) -> Iterator[PredictedRows]:
        for rows, chunk in block.chunks(self._project.outputs):
            found = self._project(chunk)[0]
            values = 0.0 - found[-1] * self._unit
            whitened, moves = found[:-1][: self._rank].T, found[self._rank : -1].T
            yield PredictedRows(rows, values, whitened, moves, self._unit)
