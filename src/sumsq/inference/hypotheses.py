"""Wald tests of linear hypotheses."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq import distributions
from sumsq.errors import SumsqError, listed
from sumsq.formula import parse_hypothesis
from sumsq.formula.hypothesis import Restriction
from sumsq.inference.estimate import Estimate
from sumsq.linalg.rational import independent_columns


class Test(NamedTuple):
    """A Wald test. `df` restrictions were tested on `df_resid` degrees of freedom."""

    hypothesis: str
    f: float
    p: float
    df: int
    df_resid: float


def test(estimate: Estimate, hypothesis: str) -> Test:
    estimate.require_errors("tests")
    stated = _independent(parse_hypothesis(hypothesis, estimate.spec.names), hypothesis)
    try:
        restrictions = estimate.factorization.restrictions(stated)
    except OverflowError:
        raise SumsqError(
            f"A constant in {hypothesis!r} is too large to test. Restate it."
        ) from None
    if estimate.aliased and not (estimable := restrictions.estimable()).all():
        failing = [each for each, is_fine in zip(stated, estimable, strict=True) if not is_fine]
        raise _not_estimable(estimate, hypothesis, failing)
    df = len(stated)
    f, df_resid = estimate.f_test(restrictions.for_wald(estimate.covariance.changes))
    return Test(hypothesis, f, distributions.f_above(f, df, df_resid), df, df_resid)


def _columns_in(restrictions: Sequence[Restriction]) -> list[int]:
    return sorted({j for each in restrictions for j in each.weights})


def _independent(restrictions: Sequence[Restriction], hypothesis: str) -> list[Restriction]:
    """Without those that follow from earlier ones."""
    columns = _columns_in(restrictions)
    weights = np.array([[r.weights.get(j, Fraction(0)) for j in columns] for r in restrictions])
    with_constants = np.column_stack([weights, np.array([r.constant for r in restrictions])])
    is_needed = independent_columns(weights @ weights.T)
    if is_needed.sum() < independent_columns(with_constants @ with_constants.T).sum():
        raise SumsqError(
            f"The hypothesis {hypothesis!r} contradicts itself or tests nothing. Restate it."
        )
    return [each for each, needed in zip(restrictions, is_needed, strict=True) if needed]


def _not_estimable(estimate: Estimate, hypothesis: str, failing: list[Restriction]) -> SumsqError:
    """The answer would depend on which of the dependent columns was dropped."""
    dependencies = estimate.factorization.null_space().dependencies()
    touched = dependencies[dependencies[:, _columns_in(failing)].any(axis=1)]
    names = [estimate.spec.names[j] for j in np.flatnonzero(touched.any(axis=0))]
    return SumsqError(
        f"The hypothesis {hypothesis!r} is not estimable: with aliased columns, the data does "
        f"not decide the separate coefficients of {listed(names)}. Test a combination that "
        f"it does decide, or fit again without {listed(estimate.aliased)}."
    )
