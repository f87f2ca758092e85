"""A text's tokens, and the columns that its names mean."""

import math
from collections.abc import Callable, Sequence

from sumsq import limits
from sumsq.errors import unknown_name
from sumsq.formula.arithmetic import Arithmetic
from sumsq.formula.date_literals import refuse_bare_dates
from sumsq.formula.habits import advice_on_name
from sumsq.formula.tokens import (
    Cursor,
    Token,
    quoted,
    require_short,
    shown,
    tokenize,
    unquoted_column,
)

Find = Callable[[str], str | None]
Hint = Callable[[str], str]


class NameLookup:
    """The arguments are those of `parse_formula`."""

    def __init__(
        self,
        text: str,
        what: str,
        columns: Sequence[str] | None,
        find: Find | None,
        hint: Hint | None,
        saved: bool,
    ) -> None:
        require_short(text, what, math.inf if saved else limits.FORMULA_CHARACTERS)
        self.columns, self.tokens = columns, tokenize(text)
        deepest = 2 * limits.FORMULA_DEPTH if saved else limits.FORMULA_DEPTH
        self.cursor = Cursor(text, self.tokens, deepest, columns or ())
        self.spellings: dict[str, str] = {}  # each column, as it was first spelled
        exact: Find = str if columns is None else {name: name for name in columns}.get
        self._find, self._hint = find or exact, hint
        if columns is not None and (span := unquoted_column(text, self.tokens, columns)):
            first, last = span
            name = text[first.start : last.stop]
            raise self.cursor.error(
                f"The data has a column named '{shown(name)}'. To use it, put it in backticks: "
                f"{shown(quoted(name))}. To mean something else, put backticks round each name "
                "in it.",
                first,
                last,
            )
        if not saved:
            refuse_bare_dates(self.cursor, self.tokens)

    def arithmetic(self, cursor: Cursor) -> Arithmetic:
        return Arithmetic(cursor, self._resolve, lambda name: self._find(name) is not None)

    def _resolve(self, token: Token) -> str:
        column = self._find(token.value)
        if column is None:
            after = self.cursor.text[token.stop :].lstrip()[:1]
            remedy = (
                (self._hint and self._hint(token.value))
                or self.cursor.backticks(token)
                or advice_on_name(token.value, after)
            )
            unknown = unknown_name(token.value[:200], self.columns or ())
            raise self.cursor.error(f"{unknown} {remedy}".strip(), token)
        return self.spellings.setdefault(column, token.value)
