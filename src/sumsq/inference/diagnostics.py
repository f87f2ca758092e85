"""Tests of the residuals. A weighted fit's residuals are taken times the roots of their weights."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumsq import distributions, statistics
from sumsq.covariance.serial.lagged_sums import sum_over_windows
from sumsq.design.design import Design
from sumsq.design.time_order import RowsInTime
from sumsq.errors import SumsqError, unknown_name
from sumsq.inference import specification_tests
from sumsq.inference.durbin_watson import durbin_watson
from sumsq.inference.estimate import Estimate
from sumsq.inference.per_row import require_same_rows
from sumsq.linalg import Block, CrossProducts
from sumsq.variants import require_count

_USUAL = ("Durbin-Watson", "Breusch-Pagan", "Jarque-Bera")
_ON_REQUEST = ("Breusch-Godfrey", "RESET")
_UNDEFINED = math.nan, math.nan  # a statistic and its p-value


class _ResidualSums(NamedTuple):
    """Of residuals e, scaled to a mean square of 1."""

    products: CrossProducts  # of the unweighted design's orthonormal columns, and then e²
    powers: np.ndarray  # Σ eᵏ, for k from 0 to 4

    def merged(self, other: "_ResidualSums") -> "_ResidualSums":
        return _ResidualSums(self.products + other.products, self.powers + other.powers)


def lists_tests(given: object) -> bool:
    """Whether an argument names tests. Otherwise it is data, which may be a path or several."""
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, list | tuple) and all(isinstance(each, str) for each in names)):
        return False
    return not any(os.path.exists(name) or set(name) & set("./\\*?") for name in names)


def _chosen(tests: str | Sequence[str] | None) -> list[str]:
    known = {name.casefold(): name for name in (*_USUAL, *_ON_REQUEST)}
    names = _USUAL if tests is None else [tests] if isinstance(tests, str) else tests
    for name in names:
        if name.casefold() not in known:
            raise unknown_name(name, list(known.values()), "test")
    return [known[name.casefold()] for name in names]


def diagnostics(
    estimate: Estimate, design: Design, tests: str | Sequence[str] | None = None, lags: int = 1
) -> dict[str, np.ndarray | list[str]]:
    estimate.require_errors("residual tests")
    require_count("lags", lags, 1)
    names = _chosen(tests)
    for name in names:
        if name in _ON_REQUEST:
            specification_tests.require_plain(estimate, name)
    if (order := estimate.settings.roles.order) and not design.roles.order:
        raise SumsqError(
            f"The fit's rows were ordered by {order!r}, which the data lacks. "
            "Add a column of that name."
        )
    if estimate.parts.effects:
        design = estimate.parts.effects.subtracted_from(design, estimate.spec)
    # This pass also checks that the rows are those of the fit, so every test needs it.
    needs_columns = "Breusch-Pagan" in names and estimate.parts.instruments is None
    sums, results = _sums(estimate, design, needs_columns), [_UNDEFINED] * len(names)
    if estimate.df_resid and not estimate.factorization.is_perfect:
        run = {
            "Durbin-Watson": lambda: _durbin_watson(estimate, design),
            "Breusch-Pagan": lambda: _breusch_pagan(estimate, sums.products),
            "Jarque-Bera": lambda: _jarque_bera(sums.powers),
            "Breusch-Godfrey": lambda: specification_tests.breusch_godfrey(estimate, design, lags),
            "RESET": lambda: specification_tests.reset(estimate, design),
        }
        results = [run[name]() for name in names]
    statistic, p = np.reshape(results, (-1, 2)).T
    return {"test": names, "statistic": statistic, "p": p}


def _durbin_watson(estimate: Estimate, design: Design) -> tuple[float, float]:
    if estimate.settings.roles.panel:  # the rows are many series, and the test is of one
        return _UNDEFINED
    series, factorization = RowsInTime(design, distinct=False), estimate.factorization
    if not estimate.spec.formula.has_bar:
        return durbin_watson(series, factorization)
    # Its distribution is known only for least squares on columns that are all at hand.
    steps = sum_over_windows(
        series,
        factorization.residual_reader(),
        lambda rows: rows.residuals[None],
        1,
        lambda residuals: float(np.sum(np.diff(residuals) ** 2)),
    )
    return steps / float(factorization.rss), math.nan


def _sums(estimate: Estimate, design: Design, with_columns: bool) -> _ResidualSums:
    factorization = estimate.factorization
    whitener = factorization.whitener() if with_columns else factorization.residual_reader()
    size = math.sqrt(factorization.rss / estimate.nobs) if factorization.rss else 1.0

    def step(sums: _ResidualSums | None, block: Block) -> _ResidualSums:
        products, powers = sums or _ResidualSums(CrossProducts(whitener.rank + 1), np.zeros(5))
        for rows in whitener(block):
            e = rows.residuals / size
            products.add(np.vstack([rows.whitened / rows.root_weights, e * e]))
            e = rows.used_only(e)
            squares = e * e
            powers += len(e), e.sum(), squares.sum(), (squares * e).sum(), (squares * squares).sum()
        return _ResidualSums(products, powers)

    sums = design.fold(step, _ResidualSums.merged)
    require_same_rows(estimate, int(sums.powers[0]), sums.powers[2] * size**2)
    return sums


def _variance_predictors(estimate: Estimate, products: CrossProducts) -> list[int]:
    """The design's columns, less one if they span the constant with no intercept.

    Whitened, they do not show their inputs' rounding, so float32 shares would seem not to.
    """
    columns = list(range(1, estimate.rank + 1))
    formula = estimate.spec.formula
    if columns and not formula.has_constant:
        constant = products.regress(0, columns)
        if constant.rss <= (estimate.factorization.input_rounding * constant.response_norm) ** 2:
            del columns[int(np.argmax(constant.contributions))]
    return columns


def _breusch_pagan(estimate: Estimate, products: CrossProducts) -> tuple[float, float]:
    """Koenker's (1981) studentized form: n·R² of e² on a constant and the design.

    The constant is there even if the model has none, and this regression is unweighted, since the
    weighted residuals have equal variance under the null. Without either, n·R² is not χ².
    Nor is it if a column is endogenous. Absorbed effects are not among the columns.
    """
    if estimate.parts.instruments:
        return _UNDEFINED
    fit = products.regress(estimate.rank + 1, [0, *_variance_predictors(estimate, products)])
    if fit.rank < 2 or fit.rss + fit.mss < 1e-20 * fit.nobs:  # nothing to test, or equal squares
        return _UNDEFINED
    statistic = fit.nobs * statistics.r_squared(fit.mss, fit.rss)
    return statistic, distributions.chi2_above(statistic, fit.rank - 1)


def _jarque_bera(powers: np.ndarray) -> tuple[float, float]:
    """From the skewness and kurtosis about the mean, with no small-sample correction."""
    n = powers[0]
    mean, second, third, fourth = powers[1:] / n
    variance = second - mean**2
    if variance < 1e-12:
        return _UNDEFINED
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    statistic = n / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)
    return statistic, distributions.chi2_above(statistic, 2)
