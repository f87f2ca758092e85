"""Plain arithmetic: the inside of I() and of functions, equations and hypotheses."""

import operator
from collections.abc import Callable
from fractions import Fraction

from sumsq import limits
from sumsq.errors import SumsqError
from sumsq.formula.calls import read_call
from sumsq.formula.date_literals import refuse_bare_dates
from sumsq.formula.function_registry import FUNCTIONS, ArithmeticFunction, transform_names
from sumsq.formula.spelling import factor_of
from sumsq.formula.tokens import BACKTICKS, Cursor, Token, require_short, shown, tokenize
from sumsq.formula.tree import Factor, Name, Node, Number, Power, Product, Sum
from sumsq.formula.walk import exceeds_power_limit, height, names_in

_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
# Numerators and denominators stay within float64, which also bounds the cost of folding.
_LARGEST = 10**308
_LONGEST_NUMBER = 1_100  # characters; the decimal of any such fraction is shorter, if it ends
# Python compares and pickles trees by recursion, which much taller ones would exhaust.
_TALLEST = 3 * limits.FORMULA_DEPTH


def parse_equation(text: str) -> tuple[Node, Node]:
    """Both sides of an equation such as "y = a*x**2 + b", in which any name may appear."""
    require_short(text, "equation")
    tokens = tokenize(text)
    cursor = Cursor(text, tokens)
    refuse_bare_dates(cursor, tokens)
    arithmetic = Arithmetic(cursor, lambda token: token.value)
    left = arithmetic.expression()
    cursor.expect("=", "an operator or '='")
    right = arithmetic.expression()
    cursor.expect("end", "an operator")
    return left, right


class Arithmetic:
    """Recursive descent with the usual precedence. Constants are folded as they are read.

    `resolve` gives the name that a token means. Throughout, `first` is the token at which an
    expression began, so that an error can underline the whole of it.
    """

    def __init__(self, cursor: Cursor, resolve: Callable[[Token], str]) -> None:
        self._cursor = cursor
        self._resolve = resolve

    def expression(self) -> Node:
        first = self._cursor.next
        return self.within_limits(self.sum(), first)

    def within_limits(self, node: Node, first: Token) -> Node:
        """Check an expression that runs from `first` to the last token taken."""
        if isinstance(node, Name):
            return node
        if height(node) > _TALLEST:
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
            raise self._cursor.error_since(
                f"This is a constant, where a column is needed. {BACKTICKS}", first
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
        parts = [("*", self.signed())]
        while cursor.next.kind in ("*", "/"):
            parts.append((cursor.take().kind, self.signed()))
            if parts[-1] == ("/", Number(Fraction(0))):
                raise self._divides_by_zero(first)
        if len(parts) == 1:
            return parts[0][1]
        return self._folded(Product(tuple(parts)), first)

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
        if token.kind == "quoted" or self._cursor.next.kind != "(":
            return Name(self._resolve(token))
        function = FUNCTIONS.get(token.value)
        if not isinstance(function, ArithmeticFunction):
            raise self._cursor.error(
                f"There is no function '{shown(token.value)}' here. Arithmetic can use "
                f"{', '.join(transform_names())}; compute anything else as a column first. "
                f"{BACKTICKS}",
                token,
            )
        return function.expression(read_call(function, self._cursor, self.sum))

    def _bracketed(self) -> Node:
        bracket = self._cursor.open_bracket()
        node = self.sum()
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


def _size(value: Fraction) -> int:
    return max(abs(value.numerator), value.denominator)
