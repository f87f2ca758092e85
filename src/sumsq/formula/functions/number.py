"""number(x): the number that a cell of text begins with, as in 10 kg or 125 b."""

from sumsq.formula.function_registry import (
    Differentiate,
    Evaluates,
    Parameter,
    Transform,
    Value,
    is_column,
)
from sumsq.formula.tree import Call, Node


class LeadingNumber(Transform):
    name = "number"
    parameters = (Parameter("x", accepts=is_column, remedy="Give a column, as in number(dose)."),)
    is_rounded = False
    reads = "leading"

    def evaluate(self, call: Call, evaluator: Evaluates[Value]) -> Value:
        (column,) = call.operands  # the source has read it as numbers, as `reads` asks
        return evaluator.value(column)

    def derivative(self, call: Call, of: Differentiate) -> Node:
        return of(call.operands[0])
