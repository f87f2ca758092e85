"""Tests of the residuals. A weighted fit's residuals are taken times the roots of their weights."""

import math
import operator
from typing import Any

import numpy as np

from sumsq.core.block import Block
from sumsq.core.factors import factor
from sumsq.core.moments import Moments
from sumsq.design.design import Design
from sumsq.errors import SumsqError
from sumsq.inference import distributions
from sumsq.inference.estimate import Estimate
from sumsq.inference.hypotheses import require_errors
from sumsq.inference.row_pass import RowPass, used_only
from sumsq.inference.rows import require_same_rows
from sumsq.inference.sandwich import products_of
from sumsq.inference.series import Series
from sumsq.kernels import layout as at

Result = tuple[float, float]  # a statistic and its p-value


def diagnostics(estimate: Estimate, design: Design) -> dict[str, Any]:
    require_errors(estimate, "residual tests")
    if (order := estimate.settings.roles.order) and not design.roles.order:
        raise SumsqError(
            f"The fit's rows were ordered by {order!r}, which the data lacks. "
            "Add a column of that name."
        )
    solution, pieces = estimate.solution, RowPass(estimate.solution)
    spread = math.sqrt(solution.rss / estimate.nobs) or 1.0

    def step(state: tuple[Moments, np.ndarray] | None, block: Block) -> tuple[Moments, np.ndarray]:
        moments, powers = state or (None, np.zeros(5))
        for piece in pieces(block):
            e = piece.residuals / spread
            moments = products_of(
                np.vstack([piece.coordinates / piece.root_weights, e * e]), moments
            )
            e = used_only(e, e)
            squares = e * e
            powers += len(e), e.sum(), squares.sum(), (squares * e).sum(), (squares * squares).sum()
        assert moments is not None
        return moments, powers

    moments, powers = design.fold(step, lambda a, b: tuple(map(operator.add, a, b)))
    require_same_rows(estimate, design, int(powers[0]), powers[2] * spread**2)
    results = [(math.nan, math.nan)] * 3
    if estimate.df_resid and not solution.rss_is_rounding:
        series = Series(design, pieces, distinct=False)
        results = [_durbin_watson(estimate, series), _breusch_pagan(moments), _jarque_bera(powers)]
    statistics, ps = np.array(results).T
    return {
        "test": ["Durbin-Watson", "Breusch-Pagan", "Jarque-Bera"],
        "statistic": statistics,
        "p": ps,
    }


def _durbin_watson(estimate: Estimate, series: Series) -> Result:
    """Against positive autocorrelation. The p-value is Durbin and Watson's beta approximation,
    from the statistic's exact mean and variance under this design.
    """
    n, df = estimate.nobs, estimate.df_resid

    def steps_squared(rows: np.ndarray) -> np.ndarray:
        steps = np.diff(rows)
        return steps @ steps.T

    def neighbouring_steps(rows: np.ndarray) -> float:
        steps = np.diff(rows)
        return float(np.einsum("ij,ij->", steps[:, 1:], steps[:, :-1]))

    gram = series.total(lambda p: np.vstack([p.coordinates, p.residuals]), 1, steps_squared, False)
    statistic, gram = gram[-1, -1] / float(estimate.solution.rss), gram[:-1, :-1]
    curvature = 2 * np.trace(gram) - 2 * series.total(
        lambda p: p.coordinates, 2, neighbouring_steps, False
    )
    mean = (2 * (n - 1) - np.trace(gram)) / df
    squares = 2 * (3 * n - 4) - 2 * curvature + np.sum(gram * gram)
    variance = 2 * (squares - df * mean**2) / (df * (df + 2))
    if df < 2 or variance <= 0:
        return statistic, math.nan
    shape = mean * (4 - mean) / variance - 1
    return statistic, distributions.beta_below(
        statistic / 4, shape * mean / 4, shape * (1 - mean / 4)
    )


def _breusch_pagan(moments: Moments) -> Result:
    """Koenker's studentized form: n·R² of the squared residuals on a constant and the design."""
    facts = factor(moments.record, np.arange(moments.dense), centred=True).facts
    rank, rss, mss = facts[[at.RANK, at.RSS, at.MSS], 0]
    if rank < 2 or rss + mss < 1e-20 * moments.nobs:  # nothing to test, or equal squares
        return math.nan, math.nan
    statistic = moments.nobs * mss / (rss + mss)
    return statistic, distributions.chi2_above(statistic, rank - 1)


def _jarque_bera(powers: np.ndarray) -> Result:
    """From the skewness and kurtosis about the mean, with no small-sample correction."""
    n, (mean, second, third, fourth) = powers[0], powers[1:] / powers[0]
    variance = second - mean**2
    if variance < 1e-12:
        return math.nan, math.nan
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    statistic = n / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)
    return statistic, distributions.chi2_above(statistic, 2)
