"""What happened on the way to a fit, in plain words, for warnings and summaries."""

import numpy as np

from sumsq.errors import listed
from sumsq.inference.estimability import NullSpace
from sumsq.inference.estimate import Estimate

_MOST_NAMED = 5
_MOST_TERMS = 30  # a longer list of all the model's terms is not spelled out


def aliased_columns(estimate: Estimate) -> str:
    """Names each aliased column, and the earlier ones that explain it."""
    names, aliased = estimate.spec.names, np.flatnonzero(~estimate.solution.kept)
    sentences = []
    for j in aliased[:_MOST_NAMED]:
        others = estimate.explainers(j)
        cause = f"a linear combination of {listed(others, 6)}" if others else "zero in every row"
        sentences.append(f"{names[j]!r} is aliased: it is {cause}.")
    if rest := [names[j] for j in aliased[_MOST_NAMED:]]:
        sentences.append(f"Also aliased: {listed(rest)}.")
    return " ".join(sentences)


def dependent_terms(estimate: Estimate) -> list[str]:
    """Names every term in each dependency, since none of their coefficients can be read alone."""
    spec, has_intercept = estimate.spec, estimate.spec.formula.intercept
    terms = ["Intercept"] * has_intercept + spec.term_names
    widths = [1] * has_intercept + [len(span) for span in spec.term_columns]
    term_of = np.repeat(np.arange(len(terms)), widths)
    # A column of zeros depends on no other, so dropping it changes nothing.
    shared = [each for each in NullSpace(estimate.solution).dependencies() if each.sum() > 1]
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
    if estimate.settings.aliased == "pinv":
        choice = "the choice of the minimum norm"
    return [
        *(f"The data cannot tell apart the effects of {each}." for each in lists),
        f"The coefficients and tests of these terms depend on {choice}.",
    ]


def single_levels(estimate: Estimate) -> list[str]:
    """Categories that a term's baseline leaves with no column at all."""
    spec = estimate.spec
    empty = [
        term for term, span in zip(spec.formula.terms, spec.term_columns, strict=True) if not span
    ]
    alone = dict.fromkeys(f for term in empty for f in term if len(spec.levels.get(f, ())) == 1)
    return [
        f"{factor.label!r} has the one level {spec.levels[factor][0]!r} in the rows used, "
        "so it adds no coefficient."
        for factor in alone
    ]
