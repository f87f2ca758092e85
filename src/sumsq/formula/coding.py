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
    # Sets of terms are the bits of integers, since there may be thousands to intersect.
    terms_with: dict[Factor, int] = {}  # the terms so far that have each factor
    spans_constant = formula.intercept
    coding = []
    for place, term in enumerate(formula.terms):
        drops = []
        for factor in term:
            if is_category(factor):
                rest = [terms_with.get(other, 0) for other in term if other is not factor]
                rest_is_covered = not rest or reduce(and_, rest) != 0
                drops.append(rest_is_covered and spans_constant)
                spans_constant = True
            else:
                drops.append(False)
        coding.append(tuple(drops))
        for factor in term:
            terms_with[factor] = terms_with.get(factor, 0) | (1 << place)
    return tuple(coding)


def fully_coded(formula: Formula, categories: Collection[Factor]) -> set[Factor]:
    """The categories that keep their baseline level in some term."""
    coding = contrast_coding(formula, lambda factor: factor in categories)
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
