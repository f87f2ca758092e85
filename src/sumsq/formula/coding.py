"""Which categories of a model drop their baseline level."""

from collections.abc import Callable, Collection, Sequence
from functools import reduce
from operator import and_

from sumsq.formula.assembly import first_stage_formula
from sumsq.formula.inputs import bare_column
from sumsq.formula.tree import Condition, Factor, Formula, Term

Coding = tuple[tuple[bool, ...], ...]


def contrast_coding(formula: Formula, is_category: Callable[[Factor], bool]) -> Coding:
    """For each factor of each term, whether it is a category that drops its baseline.

    As in R, it does when the rest of its term is empty or lies within an earlier term. In a
    model with no intercept and no absorbed effects, the first category of all keeps every level.
    Exogenous terms count as earlier than instrumented ones, so both stages code them alike.
    """
    exogenous, instrumented = formula.exogenous, formula.terms[: formula.instrumented]
    coding = _in_turn(exogenous + instrumented, formula.has_constant, is_category)
    return coding[len(exogenous) :] + coding[: len(exogenous)]


def _in_turn(
    terms: Sequence[Term], spans_constant: bool, is_category: Callable[[Factor], bool]
) -> Coding:
    # Sets of terms are the bits of integers, since there may be thousands to intersect.
    terms_with: dict[Factor, int] = {}  # the terms so far that have each factor
    coding = []
    for place, term in enumerate(terms):
        drops = []
        for factor in term:
            if factor.part_of:
                drops.append(bool(factor.references))
            elif is_category(factor):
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
    """The categories that keep their baseline level in some term, of either stage."""
    coding = contrast_coding(formula, lambda factor: factor in categories)
    found = {
        factor
        for term, contrasts in zip(formula.terms, coding, strict=True)
        for factor, contrast in zip(term, contrasts, strict=True)
        if factor in categories and not contrast
    }
    if formula.instruments:
        found |= fully_coded(first_stage_formula(formula, formula.response), categories)
    return found


def possible_fully_coded(formula: Formula) -> set[Factor]:
    """`fully_coded`, were every bare column a category. If it is empty, booleans act as 0 and 1."""
    terms = formula.terms + formula.instruments
    bare = {f for term in terms for f in term if f.category or may_be_boolean(f)}
    return fully_coded(formula, bare)


def may_be_boolean(factor: Factor) -> bool:
    return isinstance(factor.expression, Condition) or bare_column(factor.expression) is not None
