"""A fit's regression made again from other rows, and the columns of its two stages."""

from typing import NamedTuple

import numpy as np

from sumsq.linalg.combinations import CoefficientChanges, lengths
from sumsq.linalg.factorization import Factorization
from sumsq.linalg.least_squares import RereadableProblem
from sumsq.linalg.two_stage import Stages, TwoStages, regress
from sumsq.linalg.whitening import Whitener, whitening_rows


def solved_like(fit: Factorization, problem: RereadableProblem) -> Factorization | None:
    """The problem has all the model's columns. None if its instruments do not identify it."""
    solution, columns = fit._solution, list(problem.model.columns)
    if solution.projected is None:
        return regress(problem, [columns.index(key) for key in solution.columns])
    predictors, keys = len(solution.kept), solution.projected.first_stage.columns[:-1]
    first_stage = [columns.index(key) for key in keys]
    instrumented = [j for j in range(predictors) if j not in first_stage]
    stages = TwoStages(problem, Stages(predictors, instrumented, first_stage))
    if stages.instruments < stages.is_instrumented.sum() or stages.unidentified():
        return None
    return stages.second()


def lost_directions(fit: Factorization, refit: Factorization | None) -> np.ndarray:
    """As columns of length 1: the directions among the effects that a refit cannot estimate."""
    if refit is None:
        return np.eye(fit.rank)
    own, other = fit._solution, refit._solution
    null_vectors = other.l_inverse[0, np.flatnonzero(own.kept & ~other.kept)]
    directions = null_vectors * (other.scale / own.scale) @ own.r.T
    return (directions / lengths(directions)[:, None]).T


def effects_moved(fit: Factorization, change: CoefficientChanges) -> np.ndarray:
    """R·δ, for one change δ of the coefficients."""
    return np.asarray(fit._solution.r[:, :-1] @ change.working[0, 0, :-1])


class StageWhiteners(NamedTuple):
    instruments: Whitener  # Q of the first stages
    predictors: Whitener  # as given, times the second stage's R⁻¹; and the structural residuals

    @classmethod
    def of(cls, fit: Factorization) -> "StageWhiteners | None":
        """None unless it is a second stage."""
        solution = fit._solution
        if solution.projected is None:
            return None
        first, as_given = solution.projected.first_stage, solution._replace(projected=None)
        return cls(*(Whitener(each, *whitening_rows(each)) for each in (first, as_given)))
