"""Functions that only say how to read their argument: I(a + b), as.numeric(x > 0), Q("a b")."""

from sumsq.formula.algebra import as_number
from sumsq.formula.function_registry import Abbreviation, ArithmeticFunction, Parameter
from sumsq.formula.tree import Call, Node


class AsIs(ArithmeticFunction):
    """Brackets inside which signs are arithmetic, and not operations on terms."""

    name = "I"
    takes_condition = True

    def expression(self, call: Call) -> Node:
        return call.operands[0]


class AsNumeric(Abbreviation):
    """0 or 1 for a condition or a boolean, in any term."""

    name = "as.numeric"
    aliases = ("as.double", "float")

    def definition(self, call: Call) -> Node:
        return as_number(call.operands[0])


class QuotedName(AsIs):
    """patsy's way to write a name with spaces or signs."""

    name = "Q"
    takes_condition = False
    parameters = (Parameter("name", is_quoted_column=True, remedy='Quote a name, as in Q("a b").'),)
