"""Evaluator between a column and a constant that makes sense only for dates, or never for them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sumsq.design.evaluation import numbers_in
from sumsq.errors import SumsqError
from sumsq.formula import spell
from sumsq.formula.date_literals import date_meant_by, how_to_write, sums_in
from sumsq.formula.tree import Days, Formula, Name, Number, Sum
from sumsq.formula.walk import factors_of
from sumsq.sources.base import Batch, Durations
from sumsq.sources.batches import absent


class DateRule(NamedTuple):
    column: str
    needs_dates: bool  # or else the column must not hold them
    message: str

    def check(self, batch: Batch) -> None:
        column = numbers_in(batch, self.column)
        holds_dates = bool(column.ticks_per_day) and not isinstance(column, Durations)
        if holds_dates != self.needs_dates and batch.rows and not np.all(absent(column)):
            raise SumsqError(self.message)


def date_rules(formula: Formula) -> list[DateRule]:
    factors = dict.fromkeys(factors_of(formula))
    return [rule for f in factors for node in sums_in(f.expression) for rule in _rules_of(node)]


def _rules_of(node: Sum) -> Iterator[DateRule]:
    names = [part.name for _, part in node.parts if isinstance(part, Name)]
    if len(names) != 1:  # the difference of two dates is a plain number of days
        return
    (name,) = names
    if isinstance(node, Days):
        message = f"{spell(node)} needs dates, but column {name!r} holds none. Convert it to dates."
        yield DateRule(name, True, message)
        return
    for _, part in node.parts:
        if isinstance(part, Number) and (date := date_meant_by(part.value)):
            message = (
                f"Column {name!r} holds dates, so {spell(node)} would move them by "
                f"{spell(Number(abs(part.value)))} days. "
                f"To count the days from a date, write {how_to_write(name, date)}."
            )
            yield DateRule(name, False, message)
