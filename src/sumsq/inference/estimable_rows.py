"""Finds the new rows that break a dependency among the fitted columns."""

import math
from collections.abc import Sequence

import numpy as np

from sumsq.inference.covariance import length
from sumsq.inference.estimability import NullSpace
from sumsq.inference.row_pass import combinations
from sumsq.kernels.layout import ALIAS_TOLERANCE, ALIAS_TOLERANCE_FLOAT32
from sumsq.numerics.block import Block, ColumnView
from sumsq.numerics.projection import Projection, double_double
from sumsq.numerics.solution import Solution


def precision_of(dtype: np.dtype) -> float:
    """The share of a new value that may be rounding."""
    if dtype.kind in "iub":
        return 0.0
    return ALIAS_TOLERANCE_FLOAT32 if dtype == np.float32 else ALIAS_TOLERANCE


class RowCheck:
    """A row x is estimable if every x·v is within the sum of three allowances: what a fitted row
    may miss by, the rounding of x, and the error of v at x.
    """

    def __init__(self, solution: Solution) -> None:
        self._solution, self._null = solution, NullSpace(solution)
        self._gaps = Projection(solution.columns, solution.scale, self._null.vectors)
        self._coordinates = Projection(solution.columns, solution.scale, *combinations(solution))
        mean_weight = float(solution.weight_sum) / solution.nobs
        self._fitted_gap = self._null.misfit[:, None] / math.sqrt(mean_weight)

    def not_estimable(self, block: Block, precisions: Sequence[float]) -> np.ndarray:
        """A mask of the rows. `precisions` has an entry for each of the block's dense columns."""
        found = np.zeros(block.rows, bool)
        for rows, piece in block.pieces(self._gaps.outputs):
            found[rows] = (np.abs(self._gaps(piece)[0]) > self._fitted_gap).any(axis=0)
        # The other allowances cost as much as an interval, and few rows need them.
        suspects = np.flatnonzero(found)
        if len(suspects):
            rounding = self._rounding(precisions)
            for rows, piece in block.take(suspects).pieces(len(self._solution.columns)):
                unit_se = length(self._coordinates(piece)[0, :-1].T)
                allowed = self._fitted_gap + rounding(_absolute(piece))[0]
                allowed += self._null.tolerance(unit_se)
                found[suspects[rows]] = (np.abs(self._gaps(piece)[0]) > allowed).any(axis=0)
        return found

    def _rounding(self, precisions: Sequence[float]) -> Projection:
        """Turns |x| into Σ |xⱼ·vⱼ|·εⱼ, where εⱼ is the coarser of the fit's and the new rows'."""
        columns = self._solution.columns
        new = [precisions[key if isinstance(key, int) else key.carrier] for key in columns]
        weights = self._null.sizes * np.maximum(self._null.precision, new)
        return Projection(columns, self._solution.scale, double_double(weights))


def _absolute(block: Block) -> Block:
    return block._replace(
        views=[ColumnView(np.abs(run.high.astype(np.float64))) for run in block.views]
    )
