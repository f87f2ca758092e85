"""pi, TRUE and FALSE. A column of the same name comes first."""

import math
from fractions import Fraction

from sumsq.formula.function_registry import Abbreviation
from sumsq.formula.tree import Call, Node, Number


class NamedConstant(Abbreviation):
    parameters = ()

    def __init__(self, name: str, value: float, *aliases: str) -> None:
        self.name, self.aliases, self._value = name, aliases, Fraction(value)
        self.is_rounded = self._value.denominator > 1

    def definition(self, call: Call) -> Node:
        return Number(self._value)


NAMED_CONSTANTS = (
    NamedConstant("pi", math.pi),
    NamedConstant("TRUE", 1, "True", "true"),
    NamedConstant("FALSE", 0, "False", "false"),
)
