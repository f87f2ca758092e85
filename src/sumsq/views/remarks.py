"""What happened on the way to a fit, in plain words, for warnings and summaries."""

import numpy as np

from sumsq.errors import listed
from sumsq.inference.estimate import Estimate

_MOST_NAMED = 5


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
