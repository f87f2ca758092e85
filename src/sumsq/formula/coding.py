"""Which categories of a model drop their baseline level."""

from collections.abc import Callable, Collection
from functools import reduce
from operator import and_

from sumsq.formula.tree import Factor, Formula, Name


def contrast_coding(
    formula: Formula, is_category: Callable[[Factor], bool]
) -> tuple[tuple[bool, ...], ...]:
    """For each factor of each term, whether it is a category that drops its baseline.

    As in R, it does when the rest of its term is empty or lies within an earlier term. In a
    model with no intercept, the first category of all keeps every level.
    """
    earlier: dict[Factor, int] = {}  # a bit for each term so far that has the factor
    needs_constant = not formula.intercept
    coding = []
    for place, term in enumerate(formula.terms):
        holders = [earlier.get(factor, 0) for factor in term]
        drops = []
        for at, factor in enumerate(term):
            if not is_category(factor):
                drops.append(False)
                continue
            rest_is_covered = reduce(and_, holders[:at] + holders[at + 1 :], -1) != 0
            drops.append(rest_is_covered and not needs_constant)
            needs_constant = False
        coding.append(tuple(drops))
        for factor, bits in zip(term, holders, strict=True):
            earlier[factor] = bits | 1 << place
    return tuple(coding)


def fully_coded(formula: Formula, categories: Collection[Factor]) -> set[Factor]:
    """The categories that keep their baseline level in some term."""
    coding = contrast_coding(formula, categories.__contains__)
    return {
        factor
        for term, contrasts in zip(formula.terms, coding, strict=True)
        for factor, contrast in zip(term, contrasts, strict=True)
        if factor in categories and not contrast
    }


def possible_fully_coded(formula: Formula) -> set[Factor]:
    """`fully_coded`, were every bare column a category. If it is empty, booleans act as 0 and 1."""
    bare = {f for term in formula.terms for f in term if isinstance(f.expression, Name)}
    return fully_coded(formula, bare)
