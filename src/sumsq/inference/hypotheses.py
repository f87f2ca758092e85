"""Wald tests of linear hypotheses."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from sumsq import distributions
from sumsq.errors import SumsqError, listed
from sumsq.formula import parse_hypothesis
from sumsq.formula.coefficient_names import CoefficientNames, terms_called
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


def test(estimate: Estimate, given: Any, equals: Any = None) -> Test:
    """`given` is a text, a list of texts, or the matrix R of R·b = `equals`."""
    estimate.require_errors("tests")
    texts = [given] if isinstance(given, str) else given
    is_text = isinstance(texts, list | tuple) and all(isinstance(each, str) for each in texts)
    if not (is_text and texts):
        hypothesis = "R b = 0" if equals is None else "R b = r"
        return _wald_test(estimate, hypothesis, _of_matrix(given, equals, estimate.names))
    if equals is not None:
        raise SumsqError('equals= goes with a matrix. In a text, write the value: "a + b = 1".')
    stated, in_terms = list[Restriction](), set[int]()
    for text in texts:
        if (columns := _columns_of_term(estimate, text)) is None:
            stated += parse_hypothesis(text, estimate.spec.names)
        else:
            in_terms.update(columns)
    hypothesis = ", ".join(texts)
    return _wald_test(estimate, hypothesis, stated, _kept(estimate, hypothesis, sorted(in_terms)))


def _columns_of_term(estimate: Estimate, text: str) -> list[int] | None:
    """Those of the term that the text names, or of all that a call like poly(x, 3) stands for."""
    spec, text = estimate.spec, text.strip()
    if text in estimate:
        return None
    terms = CoefficientNames(spec.term_names)
    places = [terms.find(text)]
    if places == [None]:
        places = [terms.find(name) for name in terms_called(text)]
    if not places or None in places:
        return None
    return [j for place in places if place is not None for j in spec.term_columns[place]]


def _zero(columns: Sequence[int]) -> list[Restriction]:
    return [Restriction({j: Fraction(1)}, Fraction(0)) for j in columns]


def _kept(estimate: Estimate, hypothesis: str, columns: list[int]) -> list[int]:
    """Dropping whole terms drops their kept columns, unless another term's then takes a place."""
    kept = estimate.factorization.kept
    own = [j for j in columns if kept[j]]
    if columns and not kept.all():
        dependencies = estimate.factorization.null_space().dependencies()
        is_outside = ~np.isin(np.flatnonzero(~kept), columns)
        if not own or dependencies[is_outside][:, own].any():
            raise _not_estimable(estimate, hypothesis, _zero(columns))
    return own


def _of_matrix(matrix: Any, equals: Any, names: list[str]) -> list[Restriction]:
    try:
        rows = np.atleast_2d(np.asarray(matrix, np.float64))
        constants = np.asarray(0.0 if equals is None else equals, np.float64).ravel()
        constants = np.broadcast_to(constants, len(rows))
        is_valid = rows.shape[1:] == (len(names),) and np.isfinite([*rows.T, constants]).all()
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise SumsqError(
            'A hypothesis is a text such as "a = b", a list of texts, or a matrix of finite '
            f"numbers with a column for each of {listed(names)}, and one of equals= a row."
        )
    if not rows.any(axis=1).all() or not len(rows):
        raise SumsqError("A row of the matrix is all 0, so it restricts nothing. Remove it.")
    return [
        Restriction(
            {j: Fraction(weight) for j, weight in enumerate(row) if weight}, Fraction(value)
        )
        for row, value in zip(rows.tolist(), constants.tolist(), strict=True)
    ]


def _wald_test(
    estimate: Estimate, hypothesis: str, stated: list[Restriction], dropped: Sequence[int] = ()
) -> Test:
    """The columns `dropped` are 0 as well, which is known to be a test that the data decides."""
    zeros = _zero(dropped)
    stated = _independent(zeros + stated, hypothesis) if stated else zeros
    if not stated:
        raise SumsqError(f"The term {hypothesis!r} has no columns to test. Remove it.")
    try:
        restrictions = estimate.factorization.restrictions(stated)
    except OverflowError:
        raise SumsqError(
            f"A constant in {hypothesis!r} is too large to test. Restate it."
        ) from None
    if estimate.aliased:
        failing = [stated[k] for k in np.flatnonzero(~restrictions.estimable()) if k >= len(zeros)]
        if failing:
            raise _not_estimable(estimate, hypothesis, failing)
    df = len(stated)
    f, df_resid = estimate.joint_test(restrictions.for_wald(estimate.covariance.changes))
    return Test(hypothesis, f, distributions.f_above(f, df, df_resid), df, df_resid)


def _columns_in(restrictions: Sequence[Restriction]) -> list[int]:
    return sorted({j for each in restrictions for j in each.weights})


def _independent(restrictions: Sequence[Restriction], hypothesis: str) -> list[Restriction]:
    """Without those that follow from earlier ones."""
    columns = _columns_in(restrictions)
    weights = np.array([[r.weights.get(j, Fraction(0)) for j in columns] for r in restrictions])
    with_constants = np.column_stack([weights, np.array([r.constant for r in restrictions])])
    is_needed = independent_columns(weights.T)
    if is_needed.sum() < independent_columns(with_constants.T).sum():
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
