"""C(g, ref="b"): a column as a category, whatever it holds, and its baseline level."""

from fractions import Fraction

from sumsq.formula.function_registry import Parameter, TermFunction, is_column
from sumsq.formula.spelling import spell
from sumsq.formula.tree import Call, Factor, Term


class AsCategory(TermFunction):
    name = "C"
    aliases = ("factor", "as.factor")
    parameters = (
        Parameter(
            "g", accepts=is_column, remedy="A category must be a column. Compute this one first."
        ),
        Parameter(
            "ref",
            is_constant=True,
            keyword_only=True,
            required=False,
            remedy='Give the baseline level as in C(g, ref="b") or C(g, ref=2).',
        ),
    )

    def terms(self, call: Call) -> list[Term]:
        return [(category_of(call),)]


def category_of(call: Call) -> Factor:
    """The first argument as a category, with `ref` as its baseline."""
    column, given = call.operands[0], call.constant("ref")
    levels = given if isinstance(given, tuple) else () if given is None else (given,)
    references = tuple(Fraction(level) if isinstance(level, bool) else level for level in levels)
    return Factor(column, spell(column), category=True, references=references)
