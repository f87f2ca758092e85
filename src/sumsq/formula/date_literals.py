"""Dates written in a formula without days(). As arithmetic, 2022-01-01 would be 2020."""

import re
from collections.abc import Sequence
from datetime import datetime

from sumsq.errors import SumsqError
from sumsq.formula.function_registry import FUNCTIONS
from sumsq.formula.tokens import Cursor, Token, quoted_if_needed

# The patterns are left for `re` to compile on first use, since few formulas need them.
_YEAR = r"[12]\d{3}"
_MONTH = r"(?:0?[1-9]|1[0-2])"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_DATE = rf"""(?x) (?:
    (?P<year>{_YEAR}) (?P<mark>[-/.]) (?P<month>{_MONTH}) (?P=mark) (?P<day>{_DAY})
    | (?= {_MONTH} [-/.] | {_DAY} [-/.] {_MONTH} [-/.] )  # the month is first or second
      {_DAY} (?P<sign>[-/.]) {_DAY} (?P=sign) (?:{_YEAR}|\d\d)
    | {_DAY} [-/ ]? (?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* [-/ ]? {_YEAR}
    # Spaces make arithmetic of it, unless a leading zero gives it away.
    | {_YEAR} [ ]*[-/][ ]* (?: 0[1-9] | {_MONTH} [ ]*[-/][ ]* 0[1-9] )
) (?! [\d.] | [eE][-+]?\d )  # the last number ends here
"""
_SHORTEST_DATE = len("1/2/22")
_LEADING_ZERO = r"\b0\d"

# These match an outline of the tokens, with x for a name and 1 for a number: x/1/1/1.
_OUTLINE = {"name": "x", "quoted": "x", "number": "1", "text": '"', "unclosed": "`"}
_CONSTANT = r"-? (?: 1 | \( [-+*/^1]++ \) )"
_MULTIPLIER = rf"""(?x)
    (?<=[x)]) (?: [*/^] {_CONSTANT} )++  # x/12/30/24
    # 1/12/30*x, but not after a minus sign: d - 1/2/22*g may mean (d - 1/2/22)*g.
    | (?<=[(+=,]) {_CONSTANT} (?: [*/^] {_CONSTANT} )*+ [*/^] (?=[x(])
"""


def moment_of(text: object) -> datetime | None:
    """The date or time that some text spells in ISO 8601, with its hyphens."""
    if not (isinstance(text, str) and re.match(r"\d{4}-\d\d-\d\d", text)):
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def days_call(column: str, date: str) -> str:
    """The right way to write a date, for a message."""
    return f'days({quoted_if_needed(column)}, since="{date}")'


def refuse_bare_dates(cursor: Cursor, tokens: Sequence[Token]) -> None:
    """Raise for the first numbers that read as a date, where a date could be meant."""
    dates = {
        place: date
        for place, token in enumerate(tokens)
        if (token.kind == "number" or (token.kind == "text" and tokens[place - 1].kind in "+-"))
        and token.start + _SHORTEST_DATE <= len(cursor.text)
        and (date := re.compile(_DATE).match(cursor.text, token.start + (token.kind == "text")))
    }
    if not dates:
        return
    multipliers = _places_of_multipliers(tokens)
    for place, date in dates.items():
        # Nothing is multiplied by a date, but no one writes a multiplier as 01.
        if place not in multipliers or re.search(_LEADING_ZERO, date[0]):
            raise _refusal(cursor, tokens[:place], date)


def _places_of_multipliers(tokens: Sequence[Token]) -> set[int]:
    """The tokens of each constant that multiplies, divides or raises a column."""
    outline = "".join(_OUTLINE.get(token.kind, token.kind[0]) for token in tokens)
    return {place for match in re.finditer(_MULTIPLIER, outline) for place in range(*match.span())}


def _refusal(cursor: Cursor, earlier: Sequence[Token], date: re.Match[str]) -> SumsqError:
    example, token = "2022-01-01", Token("text", date[0], date.start(), date.end())
    if date["year"]:
        example = f"{date['year']}-{date['month']:0>2}-{date['day']:0>2}"
    lead_in = [token for token in earlier if token.kind not in ("(", '"', "'")]
    match lead_in[-2:]:
        case [Token(kind="name", value=keyword), Token(kind="=")] if _is_keyword(keyword):
            remedy = f'Write {keyword}="{example}".'
        case [Token(kind="name" | "quoted", value=column), Token(kind="-")]:
            remedy = f"To count the days from a date, write {days_call(column, example)}."
        case [_, Token(kind="<" | "<=" | ">" | ">=" | "==" | "!=")]:
            remedy = f'To compare with a date, put it in quotes: "{example}".'
        case _:
            remedy = f"To count the days from a date, write {days_call('d', example)}."
    return cursor.error(
        f"This looks like a date, which cannot be written so. {remedy} If it is arithmetic, "
        f"put spaces round its signs. {cursor.backticks(token)}".strip(),
        token,
    )


def _is_keyword(name: str) -> bool:
    parameters = (each for function in FUNCTIONS.values() for each in function.parameters)
    return any(each.keyword_only and each.name == name for each in parameters)
