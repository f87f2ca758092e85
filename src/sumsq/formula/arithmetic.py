"""Plain arithmetic: the inside of I() and of functions, equations and hypotheses."""

import operator
from collections.abc import Callable
from fractions import Fraction

from sumsq import limits
from sumsq.errors import SumsqError
from sumsq.formula.calls import read_call
from sumsq.formula.conditions import ConditionParser
from sumsq.formula.date_literals import refuse_bare_dates
from sumsq.formula.function_registry import (
    FUNCTIONS,
    ArithmeticFunction,
    Basis,
    Function,
    Transform,
    function_named,
)
from sumsq.formula.habits import advice_on_function
from sumsq.formula.spelling import factor_of
from sumsq.formula.tokens import Cursor, Token, require_short, shown, tokenize
from sumsq.formula.tree import Call, Factor, Name, Node, Number, Power, Product, Sum
from sumsq.formula.walk import exceeds_power_limit, is_too_tall, names_in

_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
# Numerators and denominators stay within float64, which also bounds the cost of folding.
_LARGEST = 10**308
_LONGEST_NUMBER = 1_100  # characters; the decimal of any such fraction is shorter, if it ends


def parse_equation(text: str) -> tuple[Node, Node]:
    """Both sides of an equation such as "y = a*x**2 + b", in which any name may appear."""
    require_short(text, "equation")
    tokens = tokenize(text)
    cursor = Cursor(text, tokens)
    refuse_bare_dates(cursor, tokens)
    arithmetic = Arithmetic(cursor, lambda token: token.value)
    left = arithmetic.expression()
    if not cursor.accept("=="):
        cursor.expect("=", "an operator or '='")
    right = arithmetic.expression()
    cursor.expect("end", "an operator")
    return left, right


class Arithmetic:
    """Recursive descent with the usual precedence. Constants are folded as they are read.

    `resolve` gives the name that a token means. A name such as pi is a constant unless it
    `is_column`. Throughout, `first` is the token at which an expression began, so that an error
    can underline the whole of it.
    """

    def __init__(
        self,
        cursor: Cursor,
        resolve: Callable[[Token], str],
        is_column: Callable[[str], bool] = lambda name: True,
    ) -> None:
        self._cursor = cursor
        self._resolve, self._is_column = resolve, is_column
        self.argument = ConditionParser(cursor, self.sum).either  # a condition, or arithmetic

    def expression(self) -> Node:
        first = self._cursor.next
        return self.within_limits(self.sum(), first)

    def within_limits(self, node: Node, first: Token) -> Node:
        """Check an expression that runs from `first` to the last token taken."""
        if isinstance(node, Name):
            return node
        if is_too_tall(node):
            raise self._cursor.too_deep(first)
        if exceeds_power_limit(node):
            raise self.too_high(first)
        return node

    def factor(self, node: Node, first: Token) -> Factor:
        """An expression that has just been read, as a variable of a model."""
        if isinstance(node, Name):
            return Factor(node, node.name)
        self.require_variable(node, first)
        return factor_of(node)

    def require_variable(self, node: Node, first: Token) -> None:
        self.within_limits(node, first)
        if not names_in(node):
            remedy = self._cursor.backticks(first) or "Name one."
            raise self._cursor.error_since(
                f"This is a constant, where a column is needed. {remedy}", first
            )

    def too_high(self, first: Token) -> SumsqError:
        return self._cursor.error_since(
            f"This takes a power past {limits.POWER}, the limit. Lower it.", first
        )

    def sum(self) -> Node:
        cursor = self._cursor
        first = cursor.next
        parts = [("+", self._product())]
        while cursor.next.kind in ("+", "-"):
            parts.append((cursor.take().kind, self._product()))
        lead = parts[0][1]
        if len(parts) == 1:
            return lead
        if isinstance(lead, Sum) and len(lead.parts) == 1:
            parts[0] = lead.parts[0]  # -a + b is one sum, not a negation within a sum
        return self._folded(Sum(tuple(parts)), first)

    def _product(self) -> Node:
        cursor = self._cursor
        first = cursor.next
        parts = [("*", self._remainder())]
        while cursor.next.kind in ("*", "/"):
            parts.append((cursor.take().kind, self._remainder()))
            if parts[-1] == ("/", Number(Fraction(0))):
                raise self._divides_by_zero(first)
        if len(parts) == 1:
            return parts[0][1]
        return self._folded(Product(tuple(parts)), first)

    def _remainder(self) -> Node:
        """R's a %% b, and the whole quotient a %/% b."""
        node = self.signed()
        if sign := self._cursor.accept("%%") or self._cursor.accept("%/%"):
            return Call("mod" if sign.kind == "%%" else "floor_divide", (node, self.signed()))
        return node

    def signed(self, in_exponent: bool = False) -> Node:
        """An operand with its signs and its exponent."""
        cursor = self._cursor
        negative = False
        while cursor.next.kind in ("+", "-"):
            if cursor.take().kind == "-":
                negative = not negative
        first = cursor.next
        node = self._operand()
        if cursor.accept("^"):
            if in_exponent:  # a^b^c nests without brackets
                cursor.descend()
            node = self.power(node, self.signed(in_exponent=True), first)
            if in_exponent:
                cursor.ascend()
        if not negative:
            return node
        return Number(-node.value) if isinstance(node, Number) else Sum((("-", node),))

    def power(self, base: Node, exponent: Node, first: Token) -> Node:
        if not isinstance(exponent, Number):
            return Power(base, exponent)
        times = exponent.value
        if isinstance(base, Number) and times.denominator == 1:
            if base.value == 0 and times < 0:
                raise self._divides_by_zero(first)
            fewest_bits = (_size(base.value).bit_length() - 1) * abs(times)
            if fewest_bits > _LARGEST.bit_length():  # known before the power is worked out
                raise self._out_of_range(first)
            return self._number(base.value ** int(times), first)
        return base if times == 1 else Power(base, exponent)

    def _operand(self) -> Node:
        cursor = self._cursor
        if cursor.next.kind == "(":
            return self._bracketed()
        if cursor.next.kind == "number":
            return self._literal(cursor.take())
        if cursor.next.kind not in ("name", "quoted"):
            raise cursor.unexpected("a name or a number")
        return self.name_or_call(cursor.take())

    def name_or_call(self, token: Token) -> Node:
        cursor = self._cursor
        if token.kind == "quoted" or cursor.next.kind != "(":
            constant = function_named(token.value) if token.kind == "name" else None
            if constant and not constant.parameters and not self._is_column(token.value):
                return Call(constant.name, ())
            return Name(self._resolve(token))
        function = self.function_of(token)
        if not isinstance(function, ArithmeticFunction) or isinstance(function, Basis):
            raise cursor.error(
                f"{function.name}() makes terms of a model, so it cannot go inside arithmetic or "
                "another function. Add it to the formula on its own.",
                token,
            )
        call = read_call(function, cursor, self.argument)
        if isinstance(function, Transform) and len(function.as_terms(call)) > 1:
            raise cursor.error_since("This is several terms. Inside arithmetic, give one.", token)
        return function.expression(call)

    def function_of(self, token: Token) -> Function:
        if function := function_named(token.value):
            return function
        remedy = self._cursor.backticks(token) or advice_on_function(token.value)
        raise self._cursor.error(
            f"There is no function '{shown(token.value)}'. {remedy or _nearest(token.value)}", token
        )

    def _bracketed(self) -> Node:
        bracket = self._cursor.open_bracket()
        node = self.argument()
        self._cursor.close_bracket(bracket)
        return node

    def _literal(self, token: Token) -> Number:
        exponent = token.value.lower().partition("e")[2] or "0"
        if len(token.value) > _LONGEST_NUMBER or abs(int(exponent)) > _LONGEST_NUMBER:
            raise self._out_of_range(token)
        return self._number(Fraction(token.value), token)

    def _folded(self, node: Sum | Product, first: Token) -> Node:
        if all(isinstance(part, Number) for _, part in node.parts):
            return self.constant_part(node, first)
        return node

    def constant_part(self, node: Sum | Product, first: Token) -> Number:
        """The sum, or the product, of those parts that are numbers."""
        total = Number(Fraction(0 if isinstance(node, Sum) else 1))
        for sign, part in node.parts:
            if isinstance(part, Number):
                total = self._number(_OPERATIONS[sign](total.value, part.value), first)
        return total

    def _number(self, value: Fraction, first: Token) -> Number:
        if _size(value) > _LARGEST:
            raise self._out_of_range(first)
        return Number(value)

    def _out_of_range(self, first: Token) -> SumsqError:
        return self._cursor.error_since(
            "This number takes more than 308 digits. Round or rescale it.", first
        )

    def _divides_by_zero(self, first: Token) -> SumsqError:
        return self._cursor.error_since("This divides by zero. Correct the constant.", first)


def _nearest(name: str) -> str:
    import difflib

    names = {spelling.lower(): each.name for spelling, each in FUNCTIONS.items() if each.parameters}
    found = difflib.get_close_matches(name[:60].lower().removeprefix("np."), names, 5, cutoff=0)
    nearest = ", ".join(dict.fromkeys(names[each] for each in found))
    return f"The nearest are {nearest}. Compute anything else as a column first."


def _size(value: Fraction) -> int:
    return max(abs(value.numerator), value.denominator)
