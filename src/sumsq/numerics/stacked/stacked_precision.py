"""The first steps of numerics/precision.py, taken by all the fits of a stack at once.

Each step reads the rows again. A fit that still falls short must be solved by itself, and then
takes the later steps too.
"""

import numpy as np

from sumsq.kernels.layout import BOUND_SHORT, NEAR_PERFECT, RANK_UNCONFIRMED, RSS_SHORT, Outcomes
from sumsq.numerics.stacked.stacked_problem import StackedProblem

SHORTFALLS = RANK_UNCONFIRMED | RSS_SHORT | BOUND_SHORT


def raise_precision(outcomes: Outcomes, problem: StackedProblem) -> None:
    if outcomes.having(SHORTFALLS).any():
        confirm_rank(outcomes, problem)
        sum_rss(outcomes, problem)


def confirm_rank(outcomes: Outcomes, problem: StackedProblem) -> None:
    """Judge the rank on rows of equal size, so that one huge row or weight hides nothing."""
    fits = np.flatnonzero(outcomes.having(RANK_UNCONFIRMED))
    if len(fits):
        judged = problem.solve_once(problem.equilibration()).outcomes
        confirmed = fits[_same_aliased(judged.coef[fits], outcomes.coef[fits])]
        outcomes.status[confirmed] &= ~np.uint8(RANK_UNCONFIRMED)


def sum_rss(outcomes: Outcomes, problem: StackedProblem) -> None:
    """For near-perfect fits. Their residuals have the same RSS, with no large part to cancel."""
    short = np.flatnonzero(outcomes.status & SHORTFALLS == RSS_SHORT)
    for fits, again in problem.refit_residuals(short, outcomes):
        holds = ~again.having(RSS_SHORT)
        holds &= _same_aliased(again.coef, outcomes.coef[fits])
        outcomes.se[fits[holds]] = again.se[holds]
        outcomes.residual_norm[fits[holds]] = again.residual_norm[holds]
        outcomes.status[fits[holds]] &= ~np.uint8(RSS_SHORT | NEAR_PERFECT)
        is_perfect = holds & again.having(NEAR_PERFECT)
        outcomes.status[fits[is_perfect]] |= NEAR_PERFECT


def _same_aliased(coef: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (np.isnan(coef) == np.isnan(other)).all(axis=1)
