"""Dates in formulas: how one is written, and the constants that could be mistaken for one."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from fractions import Fraction

from sumsq.formula.tokens import Cursor, Token, is_plain, quoted
from sumsq.formula.tree import Days, Name, Node, Number, Sum
from sumsq.formula.walk import operands

_YEAR, _MONTH, _DAY = r"[12]\d{3}", r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_DATE = "|".join(
    [
        rf"(?P<year>{_YEAR})(?P<mark>[-/.])(?P<month>{_MONTH})(?P=mark)(?P<day>{_DAY})",
        rf"{_DAY}(?P<sign>[-/.]){_DAY}(?P=sign)(?:{_YEAR}|\d\d)",
        rf"{_DAY}[-/ ]?(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ ]?{_YEAR}",
        # Spaces make arithmetic of it, unless a leading zero gives it away.
        rf"{_YEAR} *[-/] *(?:0[1-9]|{_MONTH} *[-/] *0[1-9])",
    ]
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


def how_to_write(column: str = "d", date: str = "2022-01-01") -> str:
    return f'days({column if is_plain(column) else quoted(column)}, since="{date}")'


def refuse_bare_dates(cursor: Cursor, tokens: Sequence[Token]) -> None:
    """As arithmetic, 2022-01-01 would be 2020."""
    for place, token in enumerate(tokens):
        if token.kind != "number" or len(cursor.text) - token.start < len("1/2/22"):
            continue
        match = re.compile(rf"(?:{_DATE})(?![\d.])").match(cursor.text, token.start)
        if match is None:
            continue
        date = "2022-01-01"
        if match["year"]:
            date = f"{match['year']}-{match['month']:0>2}-{match['day']:0>2}"
        before = [each for each in tokens[:place] if each.kind not in ("(", '"', "'")][-2:]
        kinds = [each.kind for each in before]
        column = before[0].value if kinds in (["name", "-"], ["quoted", "-"]) else "d"
        remedy = f"To count the days from a date, write {how_to_write(column, date)}."
        if [each.value for each in before] == ["ref", "="]:
            remedy = f'Write ref="{date}".'
        elif [each.value for each in before] == ["since", "="]:
            remedy = f'Write since="{date}".'
        raise cursor.error(
            f"This looks like a date, which cannot be written so. {remedy} If it is arithmetic, "
            "put spaces round its signs; if it is a column, put it in backticks.",
            token._replace(stop=match.end()),
        )


def days_since(column: Name, since: str) -> Days | None:
    """None unless `since` is in ISO 8601. A time without a zone is UTC."""
    try:
        moment = datetime.fromisoformat(since)
    except ValueError:
        return None
    elapsed = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    days = Fraction(elapsed // _TICK, timedelta(days=1) // _TICK)
    return Days((("+", column), ("-", Number(days))), since)


def sums_in(node: Node) -> Iterator[Sum]:
    if isinstance(node, Sum):
        yield node
    for operand in operands(node):
        yield from sums_in(operand)


def date_meant_by(constant: Fraction) -> str | None:
    """The date that a constant such as 2022 or 20220101 stands for, if it looks like one."""
    if 1900 <= (size := abs(constant)) <= 2100:
        return f"{int(size)}-01-01"
    match = re.fullmatch(r"((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?", str(size))
    return match and "-".join(match.groups("01"))
