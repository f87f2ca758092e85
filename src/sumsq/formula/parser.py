"""Formulas in R's notation, with fixest's parts for absorbed effects and instruments.

formula     = arithmetic "~" sum ["|" effects] ["|" instruments]
instruments = sum "~" sum | "(" sum "~" sum ")"

term_parser.py reads a sum, and effect_parser.py the effects.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, NoReturn

from sumsq.formula.arithmetic import Arithmetic
from sumsq.formula.assembly import checked, column_factor, with_effects, with_instruments
from sumsq.formula.effect_parser import EffectParser
from sumsq.formula.name_lookup import Find, Hint, NameLookup
from sumsq.formula.term_parser import INSTRUMENTS_GO_LAST, TermParser
from sumsq.formula.tokens import Cursor, Token
from sumsq.formula.tree import Factor, FixedEffect, Formula, Node, Number, Term
from sumsq.formula.walk import names_in


def parse_formula(
    text: str,
    columns: Sequence[str] | None,
    find: Find | None = None,
    hint: Hint | None = None,
    *,
    saved: bool = False,
) -> Formula:
    """Parse a formula over the given columns, or over any names if `columns` is None.

    `find` gives the column that a spelling means, and `hint` a remedy where there is none.
    `saved` is for the output of `formula_text`, which can be longer, and a little deeper, than
    users may write.
    """
    names = NameLookup(text, "formula", columns, find, hint, saved)
    if "~" not in text:
        raise names.cursor.error("A formula needs a '~', as in y ~ x.", names.cursor.next)
    return _Parser(names).formula(saved)


def parse_expression(
    text: str,
    what: str,
    columns: Sequence[str] | None,
    find: Find | None = None,
    hint: Hint | None = None,
    *,
    saved: bool = False,
    may_be_number: bool = False,
) -> Node:
    """A condition or arithmetic that stands alone, as the value of where= or weights= does."""
    names = NameLookup(text, what, columns, find, hint, saved)
    cursor = names.cursor
    cursor.accept("~")  # as fixest writes them
    first, arithmetic = cursor.next, names.arithmetic(cursor)
    node = arithmetic.argument()
    cursor.expect("end", "an operator")
    if not (may_be_number and isinstance(node, Number)):
        arithmetic.require_variable(node, first)
    return node


class _Part(NamedTuple):
    """What follows one "|"."""

    bar: Token
    tokens: list[Token]
    tilde_depths: list[int]  # how many brackets are round each "~"


def _parts_after_bars(tokens: list[Token]) -> list[_Part]:
    parts: list[_Part] = []
    depth = 0
    for token in tokens:
        depth += (token.kind == "(") - (token.kind == ")")
        if token.kind == "|" and not depth:
            parts.append(_Part(token, [], []))
        elif parts:
            parts[-1].tokens.append(token)
            if token.kind == "~":
                parts[-1].tilde_depths.append(depth)
    return parts


class _Parser:
    def __init__(self, names: NameLookup) -> None:
        self._names, self._cursor = names, names.cursor
        self._arithmetic = names.arithmetic(names.cursor)
        self._taken: set[str] = set()  # the spellings of the columns that "." leaves out
        self._effects: list[FixedEffect] = []
        self._instrumented: tuple[Term, ...] = ()
        self._instruments: tuple[Term, ...] = ()

    def formula(self, saved: bool) -> Formula:
        cursor = self._cursor
        first = cursor.next
        if first.kind == "~":
            raise cursor.error("The response is missing. Put it before '~', as in y ~ x.", first)
        responses = self._several_responses() if cursor.is_at_call("cbind", "c") else ()
        response = responses[0] if responses else self._response()
        self._taken.update(self._names.spellings.values())
        cursor.expect("~", "'~'")
        if "|" in cursor.text:  # these parts come first, since "." depends on them
            self._read_parts(_parts_after_bars(self._names.tokens))
        parser = TermParser(cursor, self._arithmetic, self._other_columns)
        terms = [*parser.terms()]
        while saved and cursor.accept(","):  # commas keep a first stage's terms in order
            terms += parser.further_terms()
        if cursor.next.kind != "|":
            self._expect_end(cursor)
        offsets = tuple(parser.offsets.values())
        formula = Formula(response, tuple(terms), parser.intercept, offsets, responses=responses)
        if self._instrumented:
            formula = with_instruments(formula, self._instrumented, self._instruments)
        return with_effects(formula, self._effects) if self._effects else checked(formula)

    def _response(self) -> Factor:
        first = self._cursor.next
        return self._arithmetic.factor(self._arithmetic.sum(), first)

    def _several_responses(self) -> tuple[Factor, ...]:
        cursor = self._cursor
        cursor.take()
        bracket = cursor.open_bracket()
        responses = [self._response()]
        while cursor.accept(","):
            responses.append(self._response())
        cursor.close_bracket(bracket)
        return tuple(dict.fromkeys(responses))

    def _read_parts(self, parts: list[_Part]) -> None:
        self._check_layout(parts)
        for part in parts:
            cursor = self._cursor.over(part.tokens)
            arithmetic = self._names.arithmetic(cursor)
            if part.tilde_depths:
                self._read_instruments(cursor, arithmetic, in_brackets=part.tilde_depths[0] > 0)
            else:
                self._effects = EffectParser(cursor, arithmetic).effects()
        for effect in self._effects:
            self._taken.update(effect.columns)
        for factor in chain(*self._instrumented, *self._instruments):
            self._taken.update(names_in(factor.expression))

    def _check_layout(self, parts: list[_Part]) -> None:
        cursor = self._cursor
        if cursor.next.kind == "|":
            raise cursor.error(
                "Nothing comes before this '|'. For no predictors, write 1, as in y ~ 1 | firm.",
                cursor.next,
            )
        for part in parts:
            if not part.tokens:
                raise cursor.error(
                    "Nothing follows this '|'. Remove it, or add effects, as in y ~ x | firm.",
                    part.bar,
                )
        have_tilde = [bool(part.tilde_depths) for part in parts]
        if have_tilde == [True, False]:
            raise cursor.error(
                f"The parts are in the wrong order. {INSTRUMENTS_GO_LAST}", parts[1].bar
            )
        if len(parts) > 1 and have_tilde != [False, True]:
            raise cursor.error(
                "The formula has too many parts. It may have one for effects and one for "
                "instruments, as in y ~ x | firm + year | p1 + p2 ~ z1 + z2. Give clusters "
                "with cluster=.",
                parts[-1].bar,
            )

    def _read_instruments(self, cursor: Cursor, arithmetic: Arithmetic, in_brackets: bool) -> None:
        bracket = cursor.open_bracket() if in_brackets and cursor.next.kind == "(" else None
        self._instrumented = self._side(cursor, arithmetic, "instrumented terms")
        if cursor.next.kind == "|":  # lfe's (p1 | p2 ~ z1 + z2)
            raise cursor.error("Join instrumented terms with +, as in p1 + p2 ~ z.", cursor.next)
        cursor.expect("~", "'~'")
        self._instruments = self._side(cursor, arithmetic, "instruments")
        if bracket:
            cursor.close_bracket(bracket)
        self._expect_end(cursor)

    def _side(self, cursor: Cursor, arithmetic: Arithmetic, what: str) -> tuple[Term, ...]:
        """The terms on one side of the second "~"."""

        def refuse_dot(dot: Token) -> NoReturn:
            raise cursor.error(f"'.' cannot stand for {what}. Name the columns.", dot)

        first = cursor.next
        parser = TermParser(cursor, arithmetic, refuse_dot)
        terms = () if first.kind in ("~", ")", "end") else parser.terms()
        if parser.model_wide:
            raise cursor.error(
                f"0, 1 and offset() cannot be among the {what}. Put them before the first '|'.",
                parser.model_wide[0],
            )
        if not terms:
            raise cursor.error(
                f"The {what} are missing. Name them, as in y ~ x | price ~ cost.", first
            )
        return terms

    def _expect_end(self, cursor: Cursor) -> None:
        if cursor.next.kind == "~":
            raise cursor.error(f"This '~' is out of place. {INSTRUMENTS_GO_LAST}", cursor.next)
        cursor.expect("end", "an operator such as +")

    def _other_columns(self, dot: Token) -> list[Term]:
        columns, spellings = self._names.columns, self._names.spellings
        if columns is None:
            raise self._cursor.error("'.' needs data to stand for. Name the columns.", dot)
        names = [spellings.setdefault(column, column) for column in columns]
        return [(column_factor(name),) for name in names if name not in self._taken]
