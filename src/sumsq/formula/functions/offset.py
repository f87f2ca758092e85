"""offset(x): a part of the model whose coefficient is fixed at 1."""

from sumsq.formula.function_registry import TermFunction
from sumsq.formula.spelling import factor_of
from sumsq.formula.tree import Call, Factor


class Offset(TermFunction):
    name = "offset"
    is_offset = True

    def factors(self, call: Call) -> list[Factor]:
        return [factor_of(call.operands[0])]
