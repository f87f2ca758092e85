"""Analysis of variance: sequential (type 1), or marginal as in Fox and Weisberg's car (type 2)."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq import distributions
from sumsq.covariance import Covariance
from sumsq.covariance.small_sample import FTest
from sumsq.errors import SumsqError
from sumsq.inference.estimate import Estimate
from sumsq.linalg import Combinations, rounded


class TermTest(NamedTuple):
    df: int
    sum_sq: float | Fraction
    test: FTest


def require_sums_of_squares(estimate: Estimate) -> None:
    estimate.require_errors("analysis of variance")
    if estimate.parts.instruments:
        raise SumsqError(
            "Two-stage least squares does not split the response into sums of squares, so it has "
            'no analysis of variance. Use test() (--test) for a Wald test, such as "a = 0, b = 0".'
        )


def anova(estimate: Estimate, kind: int) -> dict[str, np.ndarray | list[str]]:
    """Type 3 is in questions/type_three.py."""
    require_sums_of_squares(estimate)
    if estimate.settings.cov.is_robust and (kind == 1 or estimate.aliased):
        raise SumsqError(
            f"With a {estimate.cov_type} covariance there are no sequential sums of squares "
            "to test. Use anova(type=2) on a model with no aliased column, or test()."
        )
    test_term = _sequential if kind == 1 else _marginal
    terms = range(len(estimate.spec.formula.terms))
    return anova_table(estimate, [test_term(estimate, term) for term in terms])


def anova_table(estimate: Estimate, tests: list[TermTest]) -> dict[str, np.ndarray | list[str]]:
    rows = []
    for df, sum_sq, (f, df_resid) in tests:
        if sum_sq >= 0:  # it is NaN for a term that is not estimable
            sum_sq = rounded(estimate.factorization.user_squares(sum_sq))
        rows.append((df, sum_sq, f, distributions.f_above(f, df, df_resid)))
    rows.append((estimate.df_resid, estimate.rss, math.nan, math.nan))
    columns = zip(("df", "sum_sq", "f", "p"), map(np.array, zip(*rows, strict=True)), strict=True)
    return {"term": [*estimate.spec.term_names, "Residuals"], **dict(columns)}


def _of_effects(estimate: Estimate, effects: np.ndarray) -> TermTest:
    """Under a covariance that is not robust, their directions do not matter."""
    nowhere = np.empty((len(effects), 0))
    chi2 = estimate.wald(Combinations(nowhere, effects, nowhere))
    return _of_chi2(estimate, len(effects), float(effects @ effects), chi2)


def _of_chi2(
    estimate: Estimate, df: int, sum_sq: float | Fraction, chi2: float | Fraction
) -> TermTest:
    f = rounded(chi2 / df) if df else math.nan
    return TermTest(df, sum_sq, FTest(f, estimate.covariance.df))


def _sequential(estimate: Estimate, term: int) -> TermTest:
    """A term after those before it."""
    factorization = estimate.factorization
    own = np.isin(np.flatnonzero(factorization.kept), estimate.spec.term_columns[term])
    if variance := estimate.exact_variance:
        sum_sq = factorization.squared_effects(own)
        return _of_chi2(estimate, int(own.sum()), sum_sq, sum_sq / variance)
    return _of_effects(estimate, factorization.effects[own])


def _marginal(estimate: Estimate, term: int) -> TermTest:
    """A term after all that do not contain it."""
    spec, factorization, covariance = estimate.spec, estimate.factorization, estimate.covariance
    own, factors = list(spec.term_columns[term]), set(spec.formula.terms[term])
    containing: list[int] = []
    for other, columns in zip(spec.formula.terms, spec.term_columns, strict=True):
        if factors < set(other):
            containing += columns
    if not (own and estimate.df_model):
        return _of_effects(estimate, np.empty(0))
    if estimate.aliased:  # which rules out a Wald test
        others = sorted(set(range(len(spec.names))) - {*own, *containing})
        return _of_effects(estimate, factorization.effects_after(others, own))

    restrictions, before = factorization.zero(containing + own), len(containing)
    both = restrictions.orthonormal(covariance.changes)
    effects = both.values[before:]
    if covariance.root is None:
        return _of_effects(estimate, effects)
    if covariance.changes is not None:
        both = restrictions.for_wald(covariance.changes)
    chi2 = covariance.wald(both) - covariance.wald(both.take(slice(before)))
    sum_sq = float(effects @ effects)
    if math.isnan(chi2) or estimate.is_noise(math.sqrt(sum_sq)):
        return _of_chi2(estimate, len(own), sum_sq, math.nan)
    return TermTest(len(own), sum_sq, covariance.f_test(chi2, _after(covariance, both, before)))


def _after(covariance: Covariance, both: Combinations, count: int) -> Combinations:
    """The later combinations, made uncorrelated with the first `count`: what type 2 tests."""
    loadings = covariance.loadings(both)
    slopes = np.linalg.lstsq(loadings[:count].T, loadings[count:].T)[0].T
    return Combinations.normalized(*(each[count:] - slopes @ each[:count] for each in both))
