"""Functions that choose in each row: ifelse, pmin and pmax; and is.na."""

import dataclasses
import functools

import numpy as np

from sumsq.formula.function_registry import (
    ArithmeticFunction,
    Differentiate,
    Evaluates,
    Parameter,
    Transform,
    Value,
)
from sumsq.formula.tree import Call, Condition, Node


class IfElse(Transform):
    """The branch that a row does not take may be missing or undefined there."""

    name = "ifelse"
    aliases = ("where", "if_else", "fifelse")
    parameters = (Parameter("test"), Parameter("yes"), Parameter("no"))
    takes_condition = True
    is_rounded = False
    fills_gaps = True

    def evaluate(self, call: Call, evaluator: Evaluates[Value]) -> Value:
        return evaluator.select(*call.operands)

    def derivative(self, call: Call, of: Differentiate) -> Node:
        test, yes, no = call.operands
        return dataclasses.replace(call, operands=(test, of(yes), of(no)))


class IsMissing(ArithmeticFunction):
    name = "is.na"
    aliases = ("isnan", "is_null")

    def expression(self, call: Call) -> Node:
        return Condition("is.na", call.operands)


class Extreme(Transform):
    parameters = (Parameter("x"), Parameter("y", repeats=True))

    def __init__(self, name: str, choose: np.ufunc) -> None:
        self.name, self.aliases, self._choose = name, (choose.__name__,), choose

    def evaluate(self, call: Call, evaluator: Evaluates[Value]) -> Value:
        values = map(evaluator.value, call.operands)
        return evaluator.rounded(lambda *all_: functools.reduce(self._choose, all_), *values)

    def derivative(self, call: Call, of: Differentiate) -> Node:
        """That of the first operand which is the extreme."""
        *earlier, last = call.operands
        slope = of(last)
        for operand in reversed(earlier):
            slope = Call("ifelse", (Condition("==", (operand, call)), of(operand), slope))
        return slope


EXTREMES = (Extreme("pmin", np.minimum), Extreme("pmax", np.maximum))
