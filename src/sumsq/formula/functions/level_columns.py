"""i(g, x, ref=-1), as in fixest: a column for each level of g but ref, times x."""

import dataclasses

from sumsq.formula.function_registry import Parameter, TermFunction, is_column
from sumsq.formula.functions.category import category_of
from sumsq.formula.spelling import factor_label
from sumsq.formula.tree import Call, Factor, Number, Product, Term


class LevelColumns(TermFunction):
    name = "i"
    parameters = (
        Parameter(
            "g",
            accepts=is_column,
            remedy="i() takes a column first, as in i(period, treat). Compute this one first.",
        ),
        Parameter(
            "x",
            required=False,
            accepts=lambda argument: not isinstance(argument, Number),
            remedy="To leave out a level, name it with ref=, as in i(period, ref=-1).",
        ),
        Parameter(
            "ref",
            is_constant=True,
            takes_list=True,
            required=False,
            remedy='Give the levels to leave out, as in ref=-1, ref="b" or ref=c(-1, -1000).',
        ),
    )

    def terms(self, call: Call) -> list[Term]:
        category = category_of(call)
        _, *multipliers = call.operands
        if not multipliers and not category.references:
            return [(category,)]  # i(g) is C(g)
        factors = [dataclasses.replace(category, part_of=call)]
        for x in multipliers:
            # A bare name may turn out to be a category. As a product it is a number, so a
            # boolean is 0 or 1.
            factors.append(Factor(Product((("*", x),)), factor_label(x), part_of=call))
        return [tuple(factors)]
