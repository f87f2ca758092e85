"""Estimability: which linear combinations the data decides, when columns are aliased.

Each aliased column gives a null vector v, with X·v = 0. Adding v to the coefficients changes no
fitted value, so cᵀb is estimable only if cᵀv = 0 for every v (Searle, 1971).
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sumsq.kernels.layout import ALIAS_TOLERANCE
from sumsq.linalg.combinations import lengths
from sumsq.linalg.whitening import whitening_rows
from sumsq.numerics.block import Block, ColumnView
from sumsq.numerics.projecting import Projection, double_double
from sumsq.numerics.solution import Solution

_ARITHMETIC = 1e-26  # double-double's relative error, which even exact inputs meet


class NullSpace:
    """The null vectors of a solution, and how far rounding may take cᵀv from 0."""

    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        aliased = np.flatnonzero(~solution.kept)
        self._vectors = solution.l_inverse[:, aliased]  # the response's entry is 0
        self._sizes = np.abs(self._vectors[0])
        # A bound on ‖X·v‖: what is left of the aliased column, and the rounding of the inputs.
        left_over = np.sqrt(np.abs(solution.d_lt[0, aliased, aliased]))
        rounding = solution.rank_tolerance + _ARITHMETIC * solution.norm
        self._misfit = 2 * left_over + self._sizes @ rounding
        norms = np.where(solution.norm > 0, solution.norm, np.inf)
        self._input_rounding = solution.rank_tolerance / norms

    def dependencies(self) -> np.ndarray:
        """For each aliased column, a mask of the columns in its dependency, itself included."""
        solution = self._solution
        members = self._sizes[:, :-1] > self._errors(lengths(solution.r_inverse))
        members[np.arange(len(members)), np.flatnonzero(~solution.kept)] = True
        return members

    def estimable(self, weights: np.ndarray) -> np.ndarray:
        """For each row of weights on the working coefficients, whether it is estimable."""
        products = np.abs(self._vectors[0, :, :-1] @ weights.T)
        shares = np.maximum(self._input_rounding, ALIAS_TOLERANCE)
        rounding = (self._sizes * shares)[:, :-1] @ np.abs(weights.T)
        errors = self._errors(lengths(weights @ self._solution.r_inverse))
        return np.all(products <= rounding + errors, axis=0)

    def estimable_rows(self, block: Block, input_rounding: Sequence[float]) -> np.ndarray:
        """The same for new rows x, given the relative rounding of each of their dense columns.

        xᵀv may be what a fitted row misses by, plus the rounding of x, plus the error of v at x.
        """
        mean_weight = float(self._solution.weight_sum) / self._solution.nobs
        fitted_miss = self._misfit[:, None] / math.sqrt(mean_weight)
        misses = np.zeros(block.rows, bool)
        for rows, chunk in block.chunks(self._products.outputs):
            misses[rows] = (np.abs(self._products(chunk)[0]) > fitted_miss).any(axis=0)
        # The other allowances cost as much as an interval, and few rows need them.
        doubtful = np.flatnonzero(misses)
        if len(doubtful):
            rounding = self._rounding_of_rows(input_rounding)
            for rows, chunk in block.take(doubtful).chunks(len(self._solution.columns)):
                allowed = fitted_miss + rounding(_absolute(chunk))[0]
                allowed += self._errors(lengths(self._whiten(chunk)[0, :-1].T))
                misses[doubtful[rows]] = (np.abs(self._products(chunk)[0]) > allowed).any(axis=0)
        return ~misses

    def _errors(self, unscaled_se: np.ndarray) -> np.ndarray:
        """The error of cᵀv for each v (rows) and each c (columns), given ‖cᵀR⁻¹‖.

        v is itself a regression, of the aliased column on the others, with errors of length
        `_misfit`. So it is less certain far from the fitted rows.
        """
        return np.outer(self._misfit, unscaled_se)

    @cached_property
    def _products(self) -> Projection:
        return Projection(self._solution.columns, self._solution.scale, self._vectors)

    @cached_property
    def _whiten(self) -> Projection:
        solution = self._solution
        return Projection(solution.columns, solution.scale, *whitening_rows(solution))

    def _rounding_of_rows(self, input_rounding: Sequence[float]) -> Projection:
        """Turns |x| into Σ |xⱼ·vⱼ|·εⱼ, where εⱼ is the coarser of the fit's and the new rows'."""
        columns = self._solution.columns
        new = [input_rounding[key if isinstance(key, int) else key.covariate] for key in columns]
        weights = self._sizes * np.maximum(self._input_rounding, new)
        return Projection(columns, self._solution.scale, double_double(weights))


def _absolute(block: Block) -> Block:
    views = [ColumnView(np.abs(view.high.astype(np.float64))) for view in block.views]
    return block._replace(views=views)
