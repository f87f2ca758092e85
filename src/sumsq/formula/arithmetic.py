"""Plain arithmetic: the inside of I() and of functions, equations and hypotheses."""

import operator
from collections.abc import Callable
from fractions import Fraction

from sumsq import limits
from sumsq.errors import SumsqError
from sumsq.formula.date_literals import days_since, how_to_write, refuse_bare_dates
from sumsq.formula.tokens import BACKTICKS, Cursor, Token, require_short, shown, tokenize
from sumsq.formula.tree import FUNCTIONS, Call, Name, Node, Number, Power, Product, Sum
from sumsq.formula.walk import exceeds_power_limit, height

_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
# Numerators and denominators stay within float64, which also bounds the cost of folding.
_LARGEST = 10**308
_LONGEST_NUMBER = 1_100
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
    """Recursive descent with the usual precedence. Constants are folded as they are read."""

    def __init__(self, cursor: Cursor, resolve: Callable[[Token], str]) -> None:
        self._cursor, self._resolve = cursor, resolve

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

    def too_high(self, first: Token) -> SumsqError:
        return self._cursor.error_since(
            f"This takes a power past {limits.POWER}, the limit. Lower it.", first
        )

    def sum(self) -> Node:
        cursor = self._cursor
        first, parts = cursor.next, [("+", self._product())]
        while cursor.next.kind in ("+", "-"):
            parts.append((cursor.take().kind, self._product()))
        lead = parts[0][1]
        if len(parts) == 1:
            return lead
        if isinstance(lead, Sum) and len(lead.parts) == 1:
            parts[0] = lead.parts[0]
        return self.folded(0, parts, first) or Sum(tuple(parts))

    def _product(self) -> Node:
        cursor = self._cursor
        first, parts = cursor.next, [("*", self.signed())]
        while cursor.next.kind in ("*", "/"):
            parts.append((cursor.take().kind, self.signed()))
            if parts[-1] == ("/", Number(Fraction(0))):
                raise self._divides_by_zero(first)
        if len(parts) == 1:
            return parts[0][1]
        return self.folded(1, parts, first) or Product(tuple(parts))

    def signed(self, in_exponent: bool = False) -> Node:
        """An operand with its signs and its exponent."""
        cursor, negative = self._cursor, False
        while cursor.next.kind in ("+", "-"):
            negative ^= cursor.take().kind == "-"
        first, node = cursor.next, self.operand()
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
            if not base.value and times < 0:
                raise self._divides_by_zero(first)
            if (_size(base.value).bit_length() - 1) * abs(times) > _LARGEST.bit_length():
                raise self._out_of_range(first)
            return self._number(base.value ** int(times), first)
        return base if times == 1 else Power(base, exponent)

    def operand(self) -> Node:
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
        if token.value == "I":
            return self._bracketed()
        if token.value == "days":
            return self._days(token)
        function = token.value.removeprefix("np.").removeprefix("numpy.")
        if function not in FUNCTIONS:
            raise self._cursor.error(
                f"There is no function '{shown(token.value)}' here. Arithmetic can use "
                f"{', '.join(FUNCTIONS)}; compute anything else as a column first. {BACKTICKS}",
                token,
            )
        return Call(function, self._bracketed())

    def _days(self, first: Token) -> Node:
        cursor = self._cursor
        bracket, column = cursor.open_bracket(), self.sum()
        since = cursor.accept(",") and cursor.take().value == "since" and cursor.accept("text")
        days = days_since(column, since.value) if since and isinstance(column, Name) else None
        if days is None:
            raise cursor.error_since(
                f"Give a column and a date, with its year first, as in {how_to_write()}.", first
            )
        cursor.close_bracket(bracket)
        return days

    def _bracketed(self) -> Node:
        bracket = self._cursor.open_bracket()
        node = self.sum()
        self._cursor.close_bracket(bracket)
        return node

    def _literal(self, token: Token) -> Number:
        exponent = token.value.lower().partition("e")[2]
        if len(token.value) > _LONGEST_NUMBER or abs(int(exponent or 0)) > _LONGEST_NUMBER:
            raise self._out_of_range(token)
        return self._number(Fraction(token.value), token)

    def folded(self, start: int, parts: list[tuple[str, Node]], first: Token) -> Number | None:
        total = Number(Fraction(start))
        for sign, part in parts:
            if not isinstance(part, Number):
                return None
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
