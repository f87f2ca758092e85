"""The F tests between nested fits of the same rows, as R's anova(small, large)."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from sumsq import distributions
from sumsq.covariance.small_sample import FTest
from sumsq.design.design import Design
from sumsq.errors import SumsqError, warn
from sumsq.formula.coefficient_names import CoefficientNames
from sumsq.inference.estimate import Estimate
from sumsq.inference.per_row import row_values
from sumsq.linalg import rounded
from sumsq.questions.estimates import Columns

Rows = Callable[[], Design | None]  # a fit's design, if it still has one

_ALIKE = Fraction(1, 10**10)  # two sums over the same rows differ by far less


def compare_nested(fits: Sequence[Estimate], designs: Sequence[Rows]) -> Columns:
    """Each fit against the one before. The largest model gives σ², or its robust covariance."""
    for number, fit in enumerate(fits, 1):
        fit.require_errors("analysis of variance")
        if fit.parts.instruments:
            raise SumsqError(
                f"Fit {number} has instruments, so it does not minimise its sum of squares. "
                "Use test() on the larger fit."
            )
        _require_same_rows(fits[0], fit, number)
    largest = min(fits, key=lambda fit: fit.df_resid)
    rows = [(math.nan,) * 4]
    for number, (earlier, later) in enumerate(pairwise(fits), 2):
        df, sum_sq = earlier.df_resid - later.df_resid, _rss(earlier) - _rss(later)
        small, large = (earlier, later) if df > 0 else (later, earlier)
        if df and not _has_terms_of(large, small):
            _require_nested(fits[number - 2 : number], designs[number - 2 : number], number)
        f, df_resid = _test(small, large, largest, number) if df else FTest(math.nan, math.nan)
        rows.append((df, rounded(sum_sq), f, distributions.f_above(f, abs(df), df_resid)))
    columns: Columns = {
        "df_resid": np.array([fit.df_resid for fit in fits]),
        "rss": np.array([fit.rss for fit in fits]),
    }
    return columns | dict(zip(("df", "sum_sq", "f", "p"), np.array(rows).T.copy(), strict=True))


def _rss(fit: Estimate) -> Fraction:
    return fit.factorization.user_squares(fit.factorization.rss)


def _sums(fit: Estimate, other: Estimate) -> list[Fraction]:
    """Sums over the rows that both models must agree in."""
    factorization, sums = fit.factorization, [fit.factorization.weight_sum]
    if fit.spec.formula.offsets == other.spec.formula.offsets:  # they are taken from the response
        sums.append(factorization.user_squares(Fraction(factorization.response_norm) ** 2))
        if fit.spec.formula.has_constant and other.spec.formula.has_constant:
            sums.append(factorization.user_squares(factorization.tss))
    return sums


def _require_same_rows(first: Estimate, fit: Estimate, number: int) -> None:
    remedy = (
        "Fit both to the same rows, with the same response and weights. A missing cell drops its "
        "row only from the models that use its column."
    )
    if fit.nobs != first.nobs:
        raise SumsqError(
            f"The fits are of different rows: fit 1 has {first.nobs:,}, and fit {number} has "
            f"{fit.nobs:,}. {remedy}"
        )
    for own, other in zip(_sums(first, fit), _sums(fit, first), strict=True):
        if abs(own - other) > _ALIKE * own:
            raise SumsqError(
                f"Fits 1 and {number} are of different rows, responses or weights. {remedy}"
            )


def _has_terms_of(large: Estimate, small: Estimate) -> bool:
    own, other = large.spec.formula, small.spec.formula
    has_terms = set(map(frozenset, other.terms)) <= set(map(frozenset, own.terms))
    has_effects = set(other.absorbed) <= set(own.absorbed) and other.offsets == own.offsets
    return (
        has_terms
        and has_effects
        and large.spec.formula.has_constant >= small.spec.formula.has_constant
    )


def _require_nested(pair: Sequence[Estimate], designs: Sequence[Rows], number: int) -> None:
    """If one model holds the other, its residuals are orthogonal to the change in the fit."""
    residuals = [
        _weighted_residuals(f, d) for f, rows in zip(pair, designs, strict=True) if (d := rows())
    ]
    if len(residuals) < 2:
        warn(
            f"Fits {number - 1} and {number} have different terms, and do not hold their rows. "
            "The test holds only if the larger model contains the smaller."
        )
    elif not any(fit.factorization.is_perfect for fit in pair):
        larger, smaller = sorted(residuals, key=np.linalg.norm)
        scale = np.linalg.norm(larger) * np.linalg.norm(smaller)
        if abs(larger @ (smaller - larger)) > 1e-9 * scale:
            raise _not_nested(number, "the larger model cannot give the smaller one's fit")


def _weighted_residuals(fit: Estimate, design: Design) -> np.ndarray:
    """√w·e of the rows used, in the user's units."""
    if fit.parts.effects:
        design = fit.parts.effects.subtracted_from(design, fit.spec)
    reader = fit.factorization.residual_reader()
    chunks = row_values(fit, design, reader, lambda rows, _: rows.used_only(rows.residuals))
    return np.concatenate(list(chunks)) * fit.factorization.user_length(1.0)


def _not_nested(number: int, evidence: str) -> SumsqError:
    return SumsqError(
        f"Fits {number - 1} and {number} are not nested: {evidence}. "
        "Compare their aic or cross_validate() instead."
    )


def _test(small: Estimate, large: Estimate, largest: Estimate, number: int) -> FTest:
    df, gain = small.df_resid - large.df_resid, _rss(small) - _rss(large)
    if gain < -_ALIKE * _rss(large) and not large.factorization.is_perfect:
        raise _not_nested(number, "the larger model fits worse")
    if largest.settings.cov.is_robust:
        return _wald_test(small, large, largest)
    sigma = largest.covariance.sigma
    if not sigma >= 0 or (large.factorization.is_perfect and small.factorization.is_perfect):
        return FTest(math.nan, math.nan)
    variance = largest.factorization.user_squares(Fraction(sigma) ** 2)
    f = rounded(max(gain, Fraction(0)) / df / variance) if variance else math.inf
    return FTest(f, largest.covariance.df)


def _wald_test(small: Estimate, large: Estimate, largest: Estimate) -> FTest:
    """That the coefficients which the smaller model lacks are 0, as lmtest's waldtest."""
    names, own, other = CoefficientNames(large.names), large.spec.formula, small.spec.formula
    shared = {names.find(name) for name in small.names}
    added = [j for j in np.flatnonzero(large.factorization.kept).tolist() if j not in shared]
    is_alike = (own.offsets, set(own.absorbed)) == (other.offsets, set(other.absorbed))
    is_subset = None not in shared and len(added) == small.df_resid - large.df_resid
    if not (is_alike and is_subset and large.settings.cov.is_robust):
        raise SumsqError(
            f"With a {largest.cov_type} covariance, each model must have such a covariance and "
            "all the coefficients of the one before, with the same effects and offsets. "
            "State the difference with test(), or fit with classical errors."
        )
    return large.joint_test(large.factorization.zero(added).for_wald(large.covariance.changes))
