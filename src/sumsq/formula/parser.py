"""Formulas in R's notation, by recursive descent.

formula     = arithmetic "~" sum
sum         = ["+" | "-"] summand {("+" | "-") summand}
summand     = "0" | "1" | "offset(" arithmetic ")" | crossing
crossing    = interaction {"*" interaction}
interaction = group {":" group}
group       = ("(" sum ")" | "." | name | arithmetic function) ["^" number] | term function
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from sumsq import limits
from sumsq.errors import SumsqError, unknown_name
from sumsq.formula.arithmetic import Arithmetic
from sumsq.formula.calls import read_call
from sumsq.formula.date_literals import refuse_bare_dates
from sumsq.formula.function_registry import FUNCTIONS, TermFunction
from sumsq.formula.spelling import factor_of, factor_text
from sumsq.formula.terms import TOO_MANY_TERMS, TermAlgebra, Terms
from sumsq.formula.tokens import (
    BACKTICKS,
    Cursor,
    Token,
    is_plain,
    quoted,
    require_short,
    shown,
    tokenize,
    unquoted_column,
)
from sumsq.formula.tree import Factor, Formula, Name, Node, Number
from sumsq.formula.walk import names_in, whole_number

Find = Callable[[str], str | None]

_RESERVED = {
    "|": "'|' is reserved. Add a category with + C(g), or fit each group apart with by=.",
    "/": "'/' works only inside I(). Write I(a/b) to divide, or a + a:b to nest b in a.",
    "%in%": "'%in%' is not supported. Write a + a:b to nest b in a.",
    "^": "A power cannot go here. Put the arithmetic inside I(), as in I((x^2)^3).",
}


def parse_formula(
    text: str, columns: Sequence[str] | None, find: Find | None = None, *, saved: bool = False
) -> Formula:
    """Parse a formula over the given columns, or over any names if `columns` is None.

    `find` gives the column that a spelling means. `saved` is for the output of `formula_text`,
    which can be longer, and a little deeper, than users may write.
    """
    longest = math.inf if saved else limits.FORMULA_CHARACTERS
    deepest = 2 * limits.FORMULA_DEPTH if saved else limits.FORMULA_DEPTH
    require_short(text, "formula", longest)
    tokens = tokenize(text)
    cursor = Cursor(text, tokens, deepest)
    if columns is not None and (span := unquoted_column(text, tokens, columns)):
        first, last = span
        name = text[first.start : last.stop]
        raise cursor.error(
            f"The data has a column named '{shown(name)}'. To use it, put it in backticks: "
            f"{shown(quoted(name))}. To mean something else, put backticks round each name in it.",
            first,
            last,
        )
    if not saved:
        refuse_bare_dates(cursor, tokens)
    if "~" not in text:
        raise cursor.error("A formula needs a '~', as in y ~ x.", cursor.next)
    return _Parser(cursor, columns, find).formula()


def formula_of(response: str, predictors: Sequence[str], intercept: bool = True) -> Formula:
    """The formula of plain columns, however their names are spelled. Booleans are 0 and 1."""
    terms = tuple((_column(name),) for name in dict.fromkeys(predictors))
    # Without an intercept, a formula would give the first boolean a column for False as well.
    booleans: frozenset[Factor] | None = None if intercept else frozenset()
    return _checked(Formula(_column(response), terms, bool(intercept), booleans=booleans))


def _column(name: str) -> Factor:
    return Factor(Name(name), name)


def _checked(formula: Formula) -> Formula:
    response = formula.response
    if len(formula.terms) > limits.DESIGN_COLUMNS:
        raise SumsqError(TOO_MANY_TERMS)
    if not formula.terms and not formula.intercept:
        raise SumsqError("The model has nothing to fit. Add a predictor, or keep the intercept.")
    for term in formula.terms:
        for factor in term:
            if factor.label == response.label and factor.expression == response.expression:
                raise SumsqError(
                    f"'{shown(response.label)}' is the response, so it cannot be a predictor "
                    "too. Remove it from the predictors."
                )
    return formula


def _exact_match(columns: Sequence[str] | None) -> Find:
    if columns is None:
        return lambda name: name
    return {name: name for name in columns}.get


class _Parser:
    def __init__(self, cursor: Cursor, columns: Sequence[str] | None, find: Find | None) -> None:
        self._cursor = cursor
        self._columns = columns
        self._find = find or _exact_match(columns)
        self._arithmetic = Arithmetic(cursor, self._resolve)
        self._algebra = TermAlgebra(
            len(cursor.text), lambda message: cursor.error(message, cursor.last)
        )
        self._spellings: dict[str, str] = {}  # each column, as it was first spelled
        self._response_columns: set[str] = set()
        self._all_others: Terms | None = None  # what "." stands for, once it has been met
        self._intercept = True
        self._offsets: dict[str, Factor] = {}
        self._removing = False  # within an odd number of minus signs
        # 0, 1 and offset() belong to the whole model, so interactions must not contain them.
        self._model_wide: list[Token] = []
        self._dots = 0  # how often "." has been met

    def formula(self) -> Formula:
        cursor = self._cursor
        first = cursor.next
        if first.kind == "~":
            raise cursor.error("The response is missing. Put it before '~', as in y ~ x.", first)
        response = self._factor(self._arithmetic.sum(), first)
        self._response_columns = set(self._spellings)
        cursor.expect("~", "'~'")
        terms = self._algebra.in_order(self._sum())
        cursor.expect("end", "an operator such as +")
        return _checked(Formula(response, terms, self._intercept, tuple(self._offsets.values())))

    def _resolve(self, token: Token) -> str:
        column = self._find(token.value)
        if column is None:
            known = self._columns or ()
            hint = "" if all(map(is_plain, known)) else f" {BACKTICKS}"
            raise self._cursor.error(f"{unknown_name(token.value[:200], known)}{hint}", token)
        return self._spellings.setdefault(column, token.value)

    def _factor(self, node: Node, first: Token) -> Factor:
        if isinstance(node, Name):
            return _column(node.name)
        self._check(node, first)
        return factor_of(node)

    def _check(self, node: Node, first: Token) -> None:
        self._arithmetic.within_limits(node, first)
        if not names_in(node):
            raise self._cursor.error_since(
                f"This is a constant, where a column is needed. {BACKTICKS}", first
            )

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
        seen = len(self._model_wide)
        terms = operand()
        while self._cursor.accept(sign):
            terms = combine(terms, operand())
            if len(self._model_wide) > seen:
                raise self._cursor.error(
                    "0, 1 and offset() cannot be part of an interaction. Add them to the formula "
                    "on their own, or put arithmetic inside I(), as in I((x - 1) * z).",
                    self._model_wide[seen],
                )
        return terms

    def _group(self) -> Terms:
        cursor = self._cursor
        first = cursor.next
        if first.kind in ("(", "."):
            return self._crossed_group()
        if first.kind in ("number", "-"):
            return self._intercept_switch()
        if first.kind not in ("name", "quoted"):
            raise cursor.unexpected("a term")
        cursor.take()
        if first.kind == "name" and cursor.next.kind == "(":
            function = FUNCTIONS.get(first.value)
            if isinstance(function, TermFunction):
                return self._terms_of(function, first)
        node = self._arithmetic.name_or_call(first)
        if cursor.accept("^"):
            node = self._arithmetic.power(node, Number(Fraction(self._exponent(first))), first)
        return self._algebra.main_effects([self._factor(node, first)])

    def _terms_of(self, function: TermFunction, first: Token) -> Terms:
        call = read_call(function, self._cursor, self._arithmetic.sum)
        for operand in call.operands:
            self._arithmetic.within_limits(operand, first)
        factors = []
        for factor in function.factors(call):
            self._check(factor.expression, first)
            factors.append(factor)
        if not function.is_offset:
            return self._algebra.main_effects(factors)
        if self._removing:
            raise self._cursor.error_since(
                "An offset cannot be removed. To negate it, write offset(-x).", first
            )
        for offset in factors:
            self._offsets[factor_text(offset)] = offset
        self._model_wide.append(first)
        return {}

    def _crossed_group(self) -> Terms:
        cursor = self._cursor
        first = cursor.next
        seen = len(self._model_wide)
        dots = self._dots
        if cursor.accept("."):
            terms = self._other_columns(first)
        else:
            cursor.open_bracket()
            terms = self._sum()
            cursor.close_bracket(first)
        if not cursor.accept("^"):
            return terms
        times = self._exponent(first)
        # (x - 1)^2 and (a - b)^2 are surely meant as squares, though R reads them as x and a.
        has_model_wide = len(self._model_wide) > seen
        has_terms_to_cross = len(terms) >= 2 or self._dots > dots
        if has_model_wide or not has_terms_to_cross:
            raise self._needs_arithmetic("A power of brackets crosses the terms in them", first)
        return self._algebra.power(terms, times)

    def _other_columns(self, dot: Token) -> Terms:
        if self._columns is None:
            raise self._cursor.error("'.' needs data to stand for. Name the columns.", dot)
        if self._all_others is None:
            self._all_others = self._algebra.main_effects(
                _column(self._spellings.setdefault(name, name))
                for name in self._columns
                if name not in self._response_columns
            )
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
            raise self._cursor.error_since(
                "The only numbers that are terms are 1, the intercept, and 0, for none. Put "
                "arithmetic inside I(), as in I(2 * x), and a name that starts with a digit in "
                "backticks.",
                first,
            )
        is_subtracted = negative != self._removing
        # +1 and -0 keep the intercept; -1 and +0 drop it.
        self._intercept = cursor.last.value == ("0" if is_subtracted else "1")
        self._model_wide.append(first)
        return {}

    def _needs_arithmetic(self, reason: str, first: Token) -> SumsqError:
        return self._cursor.error_since(
            f"{reason}. For arithmetic, write I({self._cursor.text_since(first)}).", first
        )
