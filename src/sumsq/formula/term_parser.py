"""A sum of terms in R's notation, by recursive descent.

sum         = ["+" | "-"] summand {("+" | "-") summand}
summand     = "0" | "1" | "offset(" arithmetic ")" | crossing
crossing    = interaction {"*" interaction}
interaction = group {":" group}
group       = ("(" sum ")" | "." | name | arithmetic function) ["^" number] | term function
            | "(" condition ")"
"""

from collections.abc import Callable, Iterable
from fractions import Fraction

from sumsq import limits
from sumsq.errors import SumsqError
from sumsq.formula.arithmetic import Arithmetic
from sumsq.formula.calls import read_call
from sumsq.formula.conditions import MIRRORED
from sumsq.formula.function_registry import (
    ArithmeticFunction,
    Basis,
    Function,
    TermFunction,
    Transform,
    is_call_of,
)
from sumsq.formula.spelling import factor_text
from sumsq.formula.terms import TermAlgebra, Terms
from sumsq.formula.tokens import Cursor, Token
from sumsq.formula.tree import Factor, Node, Number, Term
from sumsq.formula.walk import whole_number

INSTRUMENTS_GO_LAST = (
    "Instruments go last, after a '|': write y ~ x | price ~ cost, or with absorbed effects, "
    "y ~ x | firm | price ~ cost."
)
_RESERVED = {
    "/": "'/' works only inside I(). Write I(a/b) to divide, or a + a:b to nest b in a.",
    "%in%": "'%in%' works only inside I(), as in I(g %in% c(1, 2)). Write a + a:b to nest b in a.",
    "^": "A power cannot go here. Put the arithmetic inside I(), as in I((x^2)^3).",
}
_NOT_IN_BRACKETS = {
    "|": "'|' cannot go inside brackets, and there are no random effects such as (1 | g). "
    "Write y ~ x | g for fixed effects, y ~ x | g[t] for a slope in each group too, and "
    "y ~ x | p1 + p2 ~ z1 + z2 for instruments.",
    "~": INSTRUMENTS_GO_LAST,
}


class TermParser:
    """`other_columns` gives the columns that "." stands for, or refuses it."""

    def __init__(
        self,
        cursor: Cursor,
        arithmetic: Arithmetic,
        other_columns: Callable[[Token], Iterable[Term]],
    ) -> None:
        self.intercept = True
        self.offsets: dict[str, Factor] = {}
        # 0, 1 and offset() belong to the whole model, so interactions must not contain them.
        self.model_wide: list[Token] = []
        self._cursor = cursor
        self._arithmetic = arithmetic
        self._other_columns = other_columns
        self._algebra = TermAlgebra(
            len(cursor.text), lambda message: cursor.error(message, cursor.last)
        )
        self._all_others: Terms | None = None  # what "." stands for, once it has been met
        self._removing = False  # within an odd number of minus signs
        self._dots = 0  # how often "." has been met

    def terms(self) -> tuple[Term, ...]:
        return self._algebra.in_order(self._sum())

    def further_terms(self) -> tuple[Term, ...]:
        """Another sum, whose order owes nothing to those before it."""
        self._algebra.forget_mentions()
        self._all_others = None
        return self.terms()

    def _sum(self) -> Terms:
        cursor = self._cursor
        was_removing = self._removing
        terms: Terms = {}
        while True:
            if cursor.accept("-"):
                self._removing = not was_removing
                self._algebra.remove(terms, self._crossing())
                self._removing = was_removing
            else:
                cursor.accept("+")
                self._algebra.add(terms, self._crossing())
            if cursor.next.kind in _RESERVED:
                raise cursor.error(_RESERVED[cursor.next.kind], cursor.next)
            if cursor.next.kind not in ("+", "-"):
                return terms

    def _crossing(self) -> Terms:
        return self._chain("*", self._interaction, self._algebra.cross)

    def _interaction(self) -> Terms:
        return self._chain(":", self._group, self._algebra.interact)

    def _chain(
        self, sign: str, operand: Callable[[], Terms], combine: Callable[[Terms, Terms], Terms]
    ) -> Terms:
        seen = len(self.model_wide)
        terms = operand()
        while self._cursor.accept(sign):
            terms = combine(terms, operand())
            if len(self.model_wide) > seen:
                raise self._cursor.error(
                    "0, 1 and offset() cannot be part of an interaction. Add them to the formula "
                    "on their own, or put arithmetic inside I(), as in I((x - 1) * z).",
                    self.model_wide[seen],
                )
        return terms

    def _group(self) -> Terms:
        cursor = self._cursor
        first = cursor.next
        if first.kind == "(" and not MIRRORED.keys().isdisjoint(cursor.kinds_in_brackets()):
            condition = self._arithmetic.signed()  # (x > 0), which R takes without I()
            return self._algebra.main_effects([(self._arithmetic.factor(condition, first),)])
        if first.kind in ("(", "."):
            return self._crossed_group()
        if first.kind in ("number", "-"):
            return self._intercept_switch()
        if first.kind not in ("name", "quoted"):
            if first.kind == "[" and "~" in cursor.text[first.stop :]:  # as in linearmodels
                raise cursor.error(INSTRUMENTS_GO_LAST, first)
            raise cursor.unexpected("a term")
        cursor.take()
        if first.kind == "name" and cursor.next.kind == "(":
            function = self._arithmetic.function_of(first)
            if isinstance(function, TermFunction):
                return self._terms_of(function, first)
            nodes = self._expressions_of(function)
        else:
            nodes = [self._arithmetic.name_or_call(first)]
        if cursor.accept("^"):
            exponent = Number(Fraction(self._exponent(first)))
            if any(is_call_of(node, Basis) for node in nodes):
                raise cursor.error_since("A spline has no powers. Give it more knots.", first)
            nodes = [self._arithmetic.power(node, exponent, first) for node in nodes]
        return self._algebra.main_effects((self._arithmetic.factor(each, first),) for each in nodes)

    def _expressions_of(self, function: Function) -> list[Node]:
        assert isinstance(function, ArithmeticFunction)
        call = read_call(function, self._cursor, self._arithmetic.argument)
        calls = function.as_terms(call) if isinstance(function, Transform) else [call]
        return list(map(function.expression, calls))

    def _terms_of(self, function: TermFunction, first: Token) -> Terms:
        call = read_call(function, self._cursor, self._arithmetic.argument)
        for operand in call.operands:
            self._arithmetic.within_limits(operand, first)
        terms = []
        for term in function.terms(call):
            for factor in term:
                self._arithmetic.require_variable(factor.expression, first)
            terms.append(term)
        if not function.is_offset:
            return self._algebra.main_effects(terms)
        if self._removing:
            raise self._cursor.error_since(
                "An offset cannot be removed. To negate it, write offset(-x).", first
            )
        for (offset,) in terms:
            self.offsets[factor_text(offset)] = offset
        self.model_wide.append(first)
        return {}

    def _crossed_group(self) -> Terms:
        cursor = self._cursor
        first = cursor.next
        seen = len(self.model_wide)
        dots = self._dots
        if cursor.accept("."):
            terms = self._dot(first)
        else:
            cursor.open_bracket()
            terms = self._sum()
            if cursor.next.kind in _NOT_IN_BRACKETS:
                raise cursor.error(_NOT_IN_BRACKETS[cursor.next.kind], cursor.next)
            cursor.close_bracket(first)
        if not cursor.accept("^"):
            return terms
        times = self._exponent(first)
        # (x - 1)^2 and (a - b)^2 are surely meant as squares, though R reads them as x and a.
        has_model_wide = len(self.model_wide) > seen
        has_terms_to_cross = len(terms) >= 2 or self._dots > dots
        if has_model_wide or not has_terms_to_cross:
            raise self._needs_arithmetic("A power of brackets crosses the terms in them", first)
        return self._algebra.power(terms, times)

    def _dot(self, dot: Token) -> Terms:
        if self._all_others is None:
            self._all_others = self._algebra.main_effects(self._other_columns(dot))
        self._dots += 1
        return self._all_others

    def _exponent(self, first: Token) -> int:
        times = whole_number(self._arithmetic.signed(in_exponent=True))
        if times is None or times < 1:
            raise self._needs_arithmetic("Only whole powers from 1 up work outside I()", first)
        if times > limits.POWER:
            raise self._arithmetic.too_high(first)
        return times

    def _intercept_switch(self) -> Terms:
        cursor = self._cursor
        first = cursor.next
        negative = cursor.accept("-") is not None
        if cursor.next.kind != "number":
            raise cursor.error("Two operators are in a row. Remove one.", first)
        if cursor.take().value not in ("0", "1"):
            remedy = cursor.backticks(cursor.last) or "Put arithmetic inside I(), as in I(2 * x)."
            raise self._cursor.error_since(
                f"The only numbers that are terms are 1, the intercept, and 0, for none. {remedy}",
                first,
            )
        is_subtracted = negative != self._removing
        # +1 and -0 keep the intercept; -1 and +0 drop it.
        self.intercept = cursor.last.value == ("0" if is_subtracted else "1")
        self.model_wide.append(first)
        return {}

    def _needs_arithmetic(self, reason: str, first: Token) -> SumsqError:
        return self._cursor.error_since(
            f"{reason}. For arithmetic, write I({self._cursor.text_since(first)}).", first
        )
