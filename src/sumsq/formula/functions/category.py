"""C(g, ref="b") and C(g, Sum): anything as a category, and how its levels are coded."""

import dataclasses
from collections.abc import Callable
from fractions import Fraction

from sumsq.formula.constants import read_scalar
from sumsq.formula.function_registry import (
    Parameter,
    TermFunction,
    is_flag,
    listed_in,
    option,
)
from sumsq.formula.spelling import factor_label
from sumsq.formula.tokens import Cursor
from sumsq.formula.tree import Call, Constant, Factor, Node, Term

_TREATMENT = "Treatment"
_CONTRASTS = {"sum": "Sum", "helmert": "Helmert", "poly": "Poly", "treatment": _TREATMENT}


def _read_contrasts(cursor: Cursor, read_expression: Callable[[], Node]) -> Constant | None:
    """Sum, contr.sum or "contr.sum"; and for patsy's Treatment("b"), a pair of it and the level."""
    name = _CONTRASTS.get(cursor.take().value.lower().removeprefix("contr."))
    if not cursor.accept("(") or cursor.accept(")"):
        return name
    if cursor.next.value == "reference" and cursor.after_next.kind == "=":
        cursor.take()
        cursor.take()
    level = read_scalar(cursor, read_expression)
    if name == _TREATMENT and level is not None and cursor.accept(")"):
        return name, level
    return None


CATEGORY = Parameter("g", is_category=True)
_REFERENCE_REMEDY = 'Give the baseline level as in C(g, ref="b") or C(g, ref=2).'
_OPTIONS = (
    option(
        "contrasts",
        accepts=lambda argument: True,
        read=_read_contrasts,
        aliases=("contr", "contrast"),
        remedy="The contrasts are Treatment, Sum, Helmert and Poly, as in C(g, Sum). "
        + _REFERENCE_REMEDY,
    ),
    option("ref", lambda argument: True, keyword_only=True, remedy=_REFERENCE_REMEDY),
    option(
        "levels",
        accepts=lambda argument: len(set(listed_in(argument))) == len(listed_in(argument)) > 1,
        takes_list=True,
        keyword_only=True,
        remedy='List each level once, in order, as in C(g, levels=c("low", "mid", "high")).',
    ),
    option("ordered", is_flag, keyword_only=True),
)


class AsCategory(TermFunction):
    name = "C"
    aliases: tuple[str, ...] = ("factor", "as.factor")
    parameters: tuple[Parameter, ...] = (CATEGORY, *_OPTIONS)

    def terms(self, call: Call) -> list[Term]:
        return [(category_of(call),)]

    def objection(self, call: Call) -> str | None:
        factor = category_of(call)
        if factor.contrasts and factor.references:
            return "Only treatment contrasts have a baseline. Remove ref=, or order the levels=."
        return None


class Ordered(AsCategory):
    """R gives an ordered factor polynomial contrasts."""

    name = "ordered"
    aliases = ("as.ordered",)

    def terms(self, call: Call) -> list[Term]:
        return super().terms(_as_ordered(call))

    def objection(self, call: Call) -> str | None:
        return super().objection(_as_ordered(call))


def _as_ordered(call: Call) -> Call:
    return dataclasses.replace(call, constants=(("ordered", True), *call.constants))


class Relevel(AsCategory):
    name = "relevel"
    aliases = ("fct_relevel",)
    parameters = (CATEGORY, Parameter("ref", is_constant=True), *_OPTIONS[2:])

    def terms(self, call: Call) -> list[Term]:
        return [(dataclasses.replace(category_of(call), is_relevelled=True),)]


def category_of(call: Call) -> Factor:
    """The first argument as a category, with the call's options."""
    contrasts = listed_in(call.constant("contrasts"))
    name, level = contrasts[0] if contrasts else None, contrasts[1:]
    if name is None and call.constant("ordered"):
        name = "Poly"
    references = listed_in(call.constant("ref")) or level
    return Factor(
        expression=call.operands[0],
        label=factor_label(call.operands[0]),
        category=True,
        references=tuple(Fraction(each) if isinstance(each, bool) else each for each in references),
        order=listed_in(call.constant("levels")),
        contrasts=None if name == _TREATMENT else name,
    )
