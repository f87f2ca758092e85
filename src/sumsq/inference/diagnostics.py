"""Tests of the residuals. A weighted fit's residuals are taken times the roots of their weights."""

import math
import operator
from typing import Any

import numpy as np

from sumsq.design.design import Design
from sumsq.errors import SumsqError
from sumsq.inference import distributions
from sumsq.inference.durbin_watson import durbin_watson
from sumsq.inference.estimate import Estimate
from sumsq.inference.hypotheses import require_errors
from sumsq.inference.row_pass import RowPass, used_only
from sumsq.inference.rows import require_same_rows
from sumsq.inference.sandwich import products_of
from sumsq.inference.series import Series
from sumsq.kernels import layout
from sumsq.numerics.block import Block
from sumsq.numerics.factors import factor
from sumsq.numerics.moments import Moments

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
        serial = durbin_watson(series, estimate.nobs, estimate.df_resid, float(solution.rss))
        results = [serial, _breusch_pagan(estimate, moments), _jarque_bera(powers)]
    statistics, ps = np.array(results).T
    return {
        "test": ["Durbin-Watson", "Breusch-Pagan", "Jarque-Bera"],
        "statistic": statistics,
        "p": ps,
    }


def _variance_predictors(estimate: Estimate, moments: Moments) -> np.ndarray:
    """The places of the constant and the design's coordinates, less one if those span it.

    The coordinates do not show their inputs' rounding, so float32 shares would seem not to.
    """
    places, solution = np.arange(moments.dense - 1), estimate.solution
    if estimate.spec.formula.intercept or not estimate.rank:
        return places
    w, facts = factor(moments.record, np.append(places[1:], 0))  # regresses the constant
    precision = np.max(solution.grain[:-1][solution.kept] / solution.norm[:-1][solution.kept])
    if facts[layout.RSS, 0] > (precision * facts[layout.NORM, -1]) ** 2:
        return places
    contributions = np.abs(w[0, -1, :-1]) * facts[layout.NORM, :-1]
    return np.delete(places, 1 + np.argmax(contributions))


def _breusch_pagan(estimate: Estimate, moments: Moments) -> Result:
    """Koenker's studentized form: n·R² of the squared residuals on a constant and the design.

    The constant is there even if the model has none, and this regression is unweighted, since the
    weighted residuals have equal variance under the null. Without either, n·R² is not χ².
    """
    order = np.append(_variance_predictors(estimate, moments), moments.dense - 1)
    facts = factor(moments.record, order, centred=True).facts
    rank, rss, mss = facts[[layout.RANK, layout.RSS, layout.MSS], 0]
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
