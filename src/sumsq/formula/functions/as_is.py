"""I(a + b): brackets inside which signs are arithmetic, and not operations on terms."""

from sumsq.formula.function_registry import ArithmeticFunction
from sumsq.formula.tree import Call, Node


class AsIs(ArithmeticFunction):
    name = "I"

    def expression(self, call: Call) -> Node:
        return call.operands[0]
