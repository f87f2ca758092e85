"""Arithmetic that makes sense only on dates, or never on them. Only the data can tell."""

import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq.design.columns import numbers_in
from sumsq.errors import SumsqError
from sumsq.formula import spell
from sumsq.formula.date_literals import days_call
from sumsq.formula.function_registry import Abbreviation, transform_of
from sumsq.formula.inputs import bare_column, defined
from sumsq.formula.tree import Call, Node, Number, Sum
from sumsq.formula.walk import operands
from sumsq.sources.base import Batch, Durations
from sumsq.sources.batches import absent

_COMPACT_DATE = r"((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?"  # 202201 or 20220101


class DateRule(NamedTuple):
    column: str
    needs_dates: bool  # or else the column must not hold them
    message: str

    def check(self, batch: Batch) -> None:
        column = numbers_in(batch, self.column)
        holds_dates = bool(column.ticks_per_day) and not isinstance(column, Durations)
        if holds_dates != self.needs_dates and batch.rows and not np.all(absent(column)):
            raise SumsqError(self.message)


def date_rules(expressions: Iterable[Node]) -> Iterator[DateRule]:
    for node in expressions:
        if isinstance(node, Call) and transform_of(node).needs_dates:
            yield from _dates_required(node)
        elif isinstance(node, Call) and isinstance(transform_of(node), Abbreviation):
            if not transform_of(node).statistics(node):  # a mean may well look like a year
                yield from date_rules([defined(node)])
        else:
            yield from _dates_forbidden(node) if isinstance(node, Sum) else ()
            yield from date_rules(operands(node))


def _dates_required(call: Call) -> Iterator[DateRule]:
    for name in _columns_among_operands(call):
        message = f"{spell(call)} needs dates, but column {name!r} holds none. Convert it to dates."
        yield DateRule(name, needs_dates=True, message=message)


def _dates_forbidden(node: Sum) -> Iterator[DateRule]:
    """On dates, d - 2022 would subtract 2022 days, where the year is surely meant."""
    names = _columns_among_operands(node)
    if len(names) != 1:  # the difference of two dates is a plain number of days
        return
    (name,) = names
    for constant in (abs(each.value) for each in operands(node) if isinstance(each, Number)):
        if date := _date_meant_by(constant):
            message = (
                f"Column {name!r} holds dates, so {spell(node)} would move them by "
                f"{spell(Number(constant))} days. "
                f"To count the days from a date, write {days_call(name, date)}."
            )
            yield DateRule(name, needs_dates=False, message=message)


def _columns_among_operands(node: Node) -> list[str]:
    return [column.name for operand in operands(node) if (column := bare_column(operand))]


def _date_meant_by(constant: Fraction) -> str | None:
    """The date that a constant such as 2022 or 20220101 stands for, if it looks like one."""
    if 1900 <= constant <= 2100:
        return f"{int(constant)}-01-01"
    if match := re.fullmatch(_COMPACT_DATE, str(constant)):
        return "-".join(match.groups(default="01"))
    return None
