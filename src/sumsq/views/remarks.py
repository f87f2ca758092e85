"""What happened on the way to a fit, in plain words, for warnings and summaries."""

import numpy as np

from sumsq.design.spec import Spec
from sumsq.errors import listed
from sumsq.linalg import Factorization

_MOST_NAMED = 5
_MOST_TERMS = 30  # a longer list of all the model's terms is not spelled out


def aliased_columns(spec: Spec, factorization: Factorization) -> str:
    """Names each aliased column, and the earlier ones that explain it."""
    names, aliased = spec.names, np.flatnonzero(~factorization.kept)
    sentences = []
    for j in aliased[:_MOST_NAMED]:
        others = [names[k] for k in factorization.explainers(j)]
        cause = f"a linear combination of {listed(others, 6)}" if others else "zero in every row"
        if spec.formula.absorbed:
            beside = f" together with {listed(others, 6)}" if others else ""
            cause = f"explained by the absorbed effects{beside}"
        sentences.append(f"{names[j]!r} is aliased: it is {cause}.")
    if rest := [names[j] for j in aliased[_MOST_NAMED:]]:
        sentences.append(f"Also aliased: {listed(rest)}.")
    return " ".join(sentences)


def dependent_terms(spec: Spec, factorization: Factorization, is_pinv: bool) -> list[str]:
    """Names every term in each dependency, since none of their coefficients can be read alone."""
    terms, widths = spec.term_names, [len(columns) for columns in spec.term_columns]
    if spec.formula.intercept:
        terms, widths = ["Intercept", *terms], [1, *widths]
    term_of = np.repeat(np.arange(len(terms)), widths)
    dependencies = factorization.null_space().dependencies()
    # A column of zeros depends on no other, so dropping it changes nothing.
    shared = [each for each in dependencies if each.sum() > 1]
    groups = list(dict.fromkeys(frozenset(term_of[each].tolist()) for each in shared))
    if not groups:
        return []
    if len(groups) > _MOST_NAMED:
        groups[_MOST_NAMED - 1 :] = [frozenset().union(*groups[_MOST_NAMED - 1 :])]

    def named(group: frozenset[int]) -> str:
        if len(group) == len(terms) > _MOST_TERMS:
            return f"all {len(terms):,} terms"
        return listed((terms[k] for k in sorted(group)), len(group))

    lists = dict.fromkeys(map(named, groups))
    choice = "which column was dropped"
    if is_pinv:
        choice = "the choice of the minimum norm"
    return [
        *(f"The data cannot tell apart the effects of {each}." for each in lists),
        f"The coefficients and tests of these terms depend on {choice}.",
    ]


def single_levels(spec: Spec) -> list[str]:
    """Categories that a term's baseline leaves with no column at all."""
    empty = [
        term for term, span in zip(spec.formula.terms, spec.term_columns, strict=True) if not span
    ]
    alone = dict.fromkeys(f for term in empty for f in term if len(spec.levels.get(f, ())) == 1)
    return [
        f"{factor.label!r} has the one level {spec.levels[factor][0]!r} in the rows used, "
        "so it adds no coefficient."
        for factor in alone
    ]


def not_unique(spec: Spec, factorization: Factorization) -> str:
    assert factorization.interchangeable is not None
    return (
        f"The solution is not unique: {spec.names[factorization.interchangeable]!r} has a slope of "
        "0, but it is a linear combination of other columns, and could take over from them at no "
        "cost. The fitted values would be the same. Remove it."
    )
