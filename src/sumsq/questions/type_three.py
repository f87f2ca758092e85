"""Type 3 analysis of variance: the tests that each term is 0 under sum contrasts.

Such a coefficient is a contrast among the levels of its own categories, averaged over those of all
others. That is a combination of the fit's coefficients, whatever their coding.
"""

import math
from collections.abc import Collection, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq.covariance.small_sample import FTest
from sumsq.design.spec import Spec
from sumsq.formula import Factor
from sumsq.formula.function_registry import numeric_columns
from sumsq.formula.inputs import bare_column
from sumsq.formula.tree import Condition
from sumsq.inference.anova import TermTest, anova_table, require_sums_of_squares
from sumsq.inference.estimate import Estimate
from sumsq.questions.term_layout import coding_of

_BOOLEAN_CODING = np.array([[0.0], [1.0]])


class _CodedTerm(NamedTuple):
    columns: range
    codings: dict[str | Factor, np.ndarray]  # a category's by its label; the identity for the rest

    @property
    def numbers(self) -> set[Factor]:
        return {key for key in self.codings if isinstance(key, Factor)}

    def indices(self) -> dict[str | Factor, np.ndarray]:
        """For each factor, which of its columns is in each of the term's."""
        widths = [coding.shape[1] for coding in self.codings.values()]
        found = np.unravel_index(np.arange(len(self.columns)), widths, order="F") if widths else ()
        return dict(zip(self.codings, found, strict=True))


def _coded_terms(spec: Spec, booleans: Collection[Factor]) -> Iterator[_CodedTerm]:
    for term, contrasts, columns in zip(
        spec.formula.terms, spec.contrasts, spec.term_columns, strict=False
    ):
        codings: dict[str | Factor, np.ndarray] = {}
        for factor, is_contrast in zip(term, contrasts, strict=True):
            if factor in booleans:
                codings[factor.label] = _BOOLEAN_CODING
            elif factor not in spec.levels:
                codings[factor] = np.eye(len(numeric_columns(factor.expression)))
            elif factor.part_of:  # i() names its columns outright
                codings[factor] = np.eye(coding_of(spec, factor, is_contrast).shape[1])
            else:  # the levels in one order, though two terms may have different baselines
                order = np.argsort([str(level) for level in spec.levels[factor]])
                codings[factor.label] = coding_of(spec, factor, is_contrast)[order]
        yield _CodedTerm(columns, codings)


def _weights(term: _CodedTerm, other: _CodedTerm) -> np.ndarray:
    """The block of the hypothesis matrix for `term` that lies in the columns of `other`."""
    rows, columns = term.indices(), other.indices()
    weights = np.ones((len(term.columns), len(other.columns)))
    for key, coding in other.codings.items():
        if key not in term.codings:
            weights *= coding.mean(axis=0)[columns[key]]
    for key, own in term.codings.items():
        coding = other.codings.get(key, np.ones((len(own), 1)))
        if own.shape[1] < len(own):  # a contrast: each level less the last
            coding = coding[:-1] - coding[-1]
        weights *= coding[rows[key]][:, columns[key]] if key in columns else coding[rows[key]]
    return weights


def _booleans(spec: Spec) -> set[Factor]:
    """The booleans in interactions that the fit codes as 0 and 1, and sum contrasts as ±1."""
    terms = [set(term) for term in spec.formula.terms]
    crossed = {f for term in terms for f in term if f not in spec.levels and term - {f} in terms}
    found = {factor for factor in crossed if isinstance(factor.expression, Condition)}
    bare = {f: column.name for f in crossed if (column := bare_column(f.expression))}

    return found | {factor for factor, name in bare.items() if name in spec.types.booleans}


def type_three(fit: Estimate) -> dict[str, np.ndarray | list[str]]:
    require_sums_of_squares(fit)
    terms = list(_coded_terms(fit.spec, _booleans(fit.spec)))
    others = [_CodedTerm(range(1), {})] * fit.spec.formula.intercept + terms
    return anova_table(fit, [_test(fit, term, others) for term in terms])


def _test(fit: Estimate, term: _CodedTerm, others: list[_CodedTerm]) -> TermTest:
    df, changes = len(term.columns), fit.covariance.changes
    if not df:
        return TermTest(0, 0.0, FTest(math.nan, math.nan))
    weights = np.zeros((df, len(fit.spec.names)))
    for other in others:
        if other.columns and other.numbers == term.numbers:
            weights[:, other.columns] = _weights(term, other)
    stated = [
        ({j: Fraction(weight) for j, weight in enumerate(row) if weight}, Fraction(0))
        for row in weights.tolist()
    ]
    restrictions = fit.factorization.restrictions(stated)
    if fit.aliased and not restrictions.estimable().all():
        return TermTest(df, math.nan, FTest(math.nan, math.nan))
    orthonormal = restrictions.orthonormal(changes)
    test = fit.joint_test(orthonormal if changes is None else restrictions.for_wald(changes))
    return TermTest(df, float(orthonormal.values @ orthonormal.values), test)
