"""The penalties that are worth trying, and how well each predicts rows that it has not seen."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, SupportsFloat

import numpy as np

from sumsq.errors import SumsqError
from sumsq.linalg.factorization import Factorization
from sumsq.linalg.least_squares import Problem, RereadableProblem
from sumsq.numerics.moments import Moments
from sumsq.numerics.penalised.centred import CentredMoments
from sumsq.numerics.penalised.held_out import held_out_squares
from sumsq.numerics.penalised.path_solver import least_emptying_lasso, ridge_weights, spreads_of
from sumsq.numerics.penalised.penalised_solutions import centred
from sumsq.numerics.penalised.penalty import Penalty
from sumsq.threads import ordered_map, usable_cores

_CANDIDATES = 100
_THREAD_CELLS = 1 << 25  # of all the threads' Gram matrices together
_FEW_COLUMNS = 20  # up to here, a fold is done before a thread wakes
_TOO_EXTREME = (
    "The columns are too nearly dependent, or too extreme in size, to cross-validate "
    "these penalties. Centre and rescale them, or pass standardize=True."
)


class HeldOutErrors(NamedTuple):
    """For each penalty: Σ w·e² / Σ w over all held-out rows, and its standard error."""

    scaled_mse: np.ndarray  # which stays within float64, whatever the size of y
    scaled_se: np.ndarray
    scale: float

    @property
    @np.errstate(over="ignore")
    def mse(self) -> np.ndarray:
        return self.scaled_mse / self.scale / self.scale

    @property
    @np.errstate(over="ignore")
    def se(self) -> np.ndarray:
        return self.scaled_se / self.scale / self.scale

    def best(self, values: Sequence[float], within_one_se: bool) -> int:
        """The place of the least error, or of the largest penalty within a standard error of it."""
        least = int(np.nanargmin(self.scaled_mse))
        limit = self.scaled_mse[least] + (self.scaled_se[least] if within_one_se else 0.0)
        return int(max(np.flatnonzero(self.scaled_mse <= limit).tolist(), key=lambda m: values[m]))


class PenaltyChoice(Problem):
    """A problem that is solved at many penalties, and so centres its moments only once."""

    def __init__(self, problem: RereadableProblem) -> None:
        super().__init__(problem.model, problem.aliasing)
        self._problem, self._threads = problem, problem.threads
        self._moments, self._columns = problem.moments, problem.model.columns

    def solve(self, ridge: SupportsFloat = 0) -> Factorization:
        return self._problem.solve(ridge)

    def solve_penalised(self, penalties: Sequence[Penalty]) -> list[Factorization]:
        return self._problem.solve_penalised(penalties, self._whole)

    @cached_property
    def _whole(self) -> CentredMoments:
        if not self._moments.in_range:
            raise SumsqError(
                "The weights and values together span more magnitudes than one pass can hold. "
                "Rescale them, or give the penalty as a number."
            )
        return centred(self._moments, self._columns)

    @property
    def standard_deviations(self) -> np.ndarray:
        """Of the slopes' columns."""
        return spreads_of(self._whole, standardize=True)[0] / self._whole.scale[:-1]

    def candidates(self, name: str, others: Penalty) -> list[float]:
        """The values of "lasso" or "ridge" that are tried unless the user lists some."""
        with np.errstate(all="ignore"):
            values = self._lassos(others) if name == "lasso" else self._ridges(others)
        if not np.isfinite(values).all():
            raise SumsqError(_TOO_EXTREME)
        return list(values.tolist())

    def _lassos(self, others: Penalty) -> np.ndarray:
        """From the least that zeroes every slope down to 1e-3 of it, or 1e-2 with few rows."""
        largest = least_emptying_lasso(self._whole, others.standardize, others.positive)
        is_wide = self._moments.nobs < len(self._whole.scale) - 1
        # Where no column is correlated with y, every penalty gives the same fit.
        return (largest or 1.0) * np.geomspace(1, 1e-2 if is_wide else 1e-3, _CANDIDATES)

    def _ridges(self, others: Penalty) -> np.ndarray:
        """A ridge equal to a lone column's sum of squares halves its slope.

        These run from 100 times all the columns' together down to 1e-6 of the smallest one's.
        """
        squares = self._whole.diagonal[:-1]
        weights = ridge_weights(self._whole, others.standardize)[0]
        counts = (squares > 0) & (weights > 0)
        squares = squares[counts] / weights[counts] if counts.any() else np.ones(1)
        return np.geomspace(100 * squares.sum(), 1e-6 * squares.min(), _CANDIDATES)

    def cross_validate(
        self, folds: Sequence[Moments], penalties: Sequence[Penalty]
    ) -> HeldOutErrors:
        """The folds' errors are averaged by their weights, as in glmnet."""
        whole = self._whole.formed()
        columns = self._columns[whole.has_intercept :]

        def squares_in(held: int) -> np.ndarray:
            return held_out_squares(whole, folds, held, columns, penalties)

        cores = 1  # LAPACK, which solves for ridges, has threads of its own
        if len(columns) > _FEW_COLUMNS and not all(each.is_quadratic for each in penalties):
            room = max(_THREAD_CELLS // len(columns) ** 2, 1)
            cores = min(self._threads or usable_cores(), room)
        squares = np.array(list(ordered_map(squares_in, range(len(folds)), cores)))
        weights = np.array([[f.weight_sum * (whole.root_scale / f.root_scale) ** 2] for f in folds])
        mse = squares.sum(axis=0) / weights.sum()
        variance = (weights * (squares / weights - mse) ** 2).sum(axis=0) / weights.sum()
        if not np.isfinite(mse).any():
            raise SumsqError(_TOO_EXTREME)
        return HeldOutErrors(mse, np.sqrt(variance / (len(folds) - 1)), float(whole.scale[-1]))
