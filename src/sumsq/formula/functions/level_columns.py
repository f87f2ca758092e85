"""i(g, x, ref=-1), as in fixest: a column for each level of g but ref, times x."""

import dataclasses

from sumsq.formula.algebra import as_number
from sumsq.formula.function_registry import Parameter, TermFunction
from sumsq.formula.functions.category import CATEGORY, category_of
from sumsq.formula.spelling import factor_label
from sumsq.formula.tree import Call, Factor, Number, Term


class LevelColumns(TermFunction):
    name = "i"
    parameters = (
        CATEGORY,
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
            factors.append(Factor(as_number(x), factor_label(x), part_of=call))
        return [tuple(factors)]
