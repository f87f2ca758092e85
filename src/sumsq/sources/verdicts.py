"""Whether text in a source that has types of its own is a category, or spells values.

The verdict is on the whole column, so that all batches agree. Most columns need no pass for it:
a column of mostly values has a batch of mostly values, and only such a batch asks.
"""

import numbers
import re
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np

from sumsq.errors import SumsqError
from sumsq.sources.base import Batch, Labels, Request, Source, Use
from sumsq.sources.cell_patterns import MISSING, begins_with_number, is_missing
from sumsq.sources.column_request import ColumnRequest
from sumsq.sources.factorize import level_counts
from sumsq.sources.text_rule import (
    Kind,
    Verdict,
    category_of,
    kind_of_cell,
    kind_of_text,
    number_or_category,
)

_DECIMAL = re.compile(r"\s*[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,9})?\s*", re.ASCII)
_NOT_FINITE = re.compile(r"\s*[+-]?(?:nan|inf|infinity)\s*", re.ASCII | re.IGNORECASE)
_NUMBERS = (numbers.Real, Decimal, np.bool_)
_CORRECT_IT = "Correct the cell or mark it as missing"


def is_number_type(kind: type) -> bool:
    return issubclass(kind, _NUMBERS) and kind is not np.timedelta64


def kind_of_level(level: Any) -> Kind | None:
    if isinstance(level, bool | np.bool_):
        return Kind.BOOLEAN
    if isinstance(level, str):
        return kind_of_cell(level)
    return Kind.NUMBER if is_number_type(type(level)) else kind_of_cell(str(level))


def parsed_cell(cell: Any, kind: Kind) -> Any:
    """The number or boolean that a cell stands for, None for a gap, or else its text."""
    if not isinstance(cell, str):
        return cell if is_number_type(type(cell)) else str(cell)
    if _DECIMAL.fullmatch(cell):
        return int(cell) if len(cell) < 20 and cell.lstrip("+-").isdigit() else Decimal(cell)
    if is_missing(cell.strip()):
        return None
    if kind is Kind.BOOLEAN:
        return cell.strip().lower() == "true"
    return float(cell) if _NOT_FINITE.fullmatch(cell) else cell


def verdict_on(labels: Labels, request: ColumnRequest) -> Verdict:
    """The whole column's, wherever this batch of it is not enough to go by."""
    kinds = list(map(kind_of_level, labels.levels))
    own: Kind | None = Kind.TEXT
    if set(kinds) != {Kind.TEXT}:  # words alone need no counting
        own = kind_of_text(zip(kinds, level_counts(labels).tolist(), strict=True), request.use)
    if request.use is Use.NUMBER and own is not Kind.TIME:
        return Verdict(own if own is Kind.BOOLEAN else Kind.NUMBER)
    if own is Kind.TEXT and Kind.SEASON not in kinds:
        return Verdict(own)
    judge = request.judge or judge_batch
    return judge(labels, request)


def judge_batch(labels: Labels, request: ColumnRequest) -> Verdict:
    """The verdict on a batch as if it were the whole column."""
    return _judge(_LevelTally().add(labels, request.locate), request)


def judge_column(source: Source, request: ColumnRequest) -> Verdict:
    """The verdict on a whole column, which takes a pass."""
    wanted = request.name, Use.LABEL

    def step(tally: _LevelTally | None, batch: Batch) -> _LevelTally:
        labels = batch.columns[wanted]
        assert isinstance(labels, Labels)
        return (tally or _LevelTally()).add(labels, batch.locate)

    tally = source.fold(Request((wanted,), request.exact), step, _LevelTally.merged, cores=1)
    return _judge(tally, request)


class ColumnJudge:
    """Judges each column of a source at most once, for any number of threads."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._verdicts: dict[tuple[str, Use], Verdict] = {}
        self._lock = threading.Lock()

    def __call__(self, labels: Labels, request: ColumnRequest) -> Verdict:
        wanted = request.name, request.use
        with self._lock:
            if wanted not in self._verdicts:
                self._verdicts[wanted] = judge_column(self._source, request)
            return self._verdicts[wanted]


@dataclass
class _LevelTally:
    """How often each level occurs and where it first does, in order of appearance."""

    counts: Counter[Any] = field(default_factory=Counter)
    places: dict[Any, tuple[Callable[[int], str], int]] = field(default_factory=dict)

    def add(self, labels: Labels, locate: Callable[[int], str]) -> "_LevelTally":
        codes, rows, sizes = np.unique(labels.codes, return_index=True, return_counts=True)
        for k in np.argsort(rows).tolist():
            if codes[k] >= 0:
                level = labels.levels[codes[k]]
                self.counts[level] += int(sizes[k])
                self.places.setdefault(level, (locate, int(rows[k])))
        return self

    def merged(self, later: "_LevelTally") -> "_LevelTally":
        return _LevelTally(self.counts + later.counts, later.places | self.places)


def _judge(tally: _LevelTally, request: ColumnRequest) -> Verdict:
    """Refuses what could be a category or could be values."""
    kinds = {level: kind_of_level(level) for level in tally.counts}
    counted_kinds = zip(kinds.values(), tally.counts.values(), strict=True)
    kind = kind_of_text(counted_kinds, request.use) or Kind.TEXT
    if kind is Kind.BOOLEAN:
        # Beside "true" and "false", a word such as "none" is likelier a third answer than a gap.
        gaps = {str(level).strip() for level in kinds if kinds[level] is None}
        return Verdict(kind if gaps <= {"", *MISSING} else Kind.TEXT)
    if kind is Kind.TEXT:
        return Verdict(kind)

    def place(level: Any) -> str:
        locate, row = tally.places[level]
        return f"{locate(row)} has {str(level)[:80]!r}"

    def refusal(contents: str, level: Any, remedy: str) -> SumsqError:
        return SumsqError(
            f"Column {request.name!r} holds {contents} {place(level)}. "
            f"{remedy}, or write {category_of(request.name)} to make it a category."
        )

    cells = [level for level in kinds if kinds[level]]
    allowed = {Kind.TIME, Kind.SEASON, Kind.PERIOD} if kind is Kind.TIME else {kind}
    for level in cells:
        if kinds[level] in allowed:
            continue
        if kind is Kind.NUMBER and begins_with_number(str(level).strip()):
            raise SumsqError(
                f"Column {request.name!r} holds numbers with more after them: {place(level)}. "
                + number_or_category(request.name)
            )
        raise refusal(f"mostly {kind.value}, but", level, _CORRECT_IT)
    if kind is Kind.TIME:
        return _judge_dates(cells, refusal)
    for level in cells:
        if isinstance(parsed_cell(level, kind), str):  # such as 1,5 or 5%
            raise refusal("formatted numbers as text:", level, "Convert it to a numeric type")
    if not (request.exact or any("." in str(level) for level in cells)):
        contents = "whole numbers as text, which could be amounts or codes:"
        raise refusal(contents, cells[0], "Convert it to a numeric type")
    return Verdict(kind)


def _judge_dates(cells: Sequence[Any], refusal: Callable[[str, Any, str], SumsqError]) -> Verdict:
    import polars as pl

    from sumsq.sources import dates

    text = pl.Series([str(cell).strip() for cell in cells])
    orders, disagree = dates.orders_that_fit(text)
    style = dates.DateStyle(orders[0], dates.unit_of(text))
    if (is_stray := dates.ticks_of(text, style).is_null()).any():
        raise refusal("mostly dates, but", cells[is_stray.arg_true()[0]], _CORRECT_IT)
    if len(orders) > 1 and disagree.any():
        contents = "dates that could have the day or the month first:"
        if style.is_clock:
            contents = "times that could be hours and minutes, or minutes and seconds:"
        raise refusal(contents, cells[disagree.arg_true()[0]], "Convert it to a date or time type")
    return Verdict(Kind.TIME, style)
