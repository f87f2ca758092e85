"""offset(x): a part of the model whose coefficient is fixed at 1."""

from sumsq.formula.function_registry import TermFunction
from sumsq.formula.spelling import factor_of
from sumsq.formula.tree import Call, Term


class Offset(TermFunction):
    name = "offset"
    is_offset = True

    def terms(self, call: Call) -> list[Term]:
        return [(factor_of(call.operands[0]),)]
