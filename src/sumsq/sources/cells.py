"""Columns of Python objects and of text."""

import math
import numbers
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from sumsq.errors import SumsqError
from sumsq.ratios import ratio_of_numbers
from sumsq.sources.base import ColumnValues, Labels, Numbers, Use
from sumsq.sources.batches import take_numbers
from sumsq.sources.cell_patterns import MISSING_VALUES
from sumsq.sources.column_request import ColumnRequest
from sumsq.sources.factorize import factorize_objects, level_counts, plain_level, relabel
from sumsq.sources.levels import of_one_type
from sumsq.sources.text_rule import Kind, Verdict, category_of, kind_of_cell, kind_of_text
from sumsq.sources.times import DURATIONS, MOMENTS, from_times, numpy_time

_DECIMAL = re.compile(r"\s*[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,9})?\s*", re.ASCII)
_NOT_FINITE = re.compile(r"\s*[+-]?(?:nan|inf|infinity)\s*", re.ASCII | re.IGNORECASE)
_MISSING_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})
_NUMBERS = (numbers.Real, Decimal, np.bool_)
_UNUSABLE: dict[str, Any] = {
    "complex numbers": (complex, np.complexfloating),
    "binary data": (bytes, bytearray, memoryview),
    "nested values": (list, tuple, dict, set, frozenset, np.ndarray, np.void),
}
# Far below the least float64. Past it, a short text could stand for a vast denominator.
_SMALLEST_EXPONENT = -1000


def from_cells(cells: Sequence[Any], request: ColumnRequest) -> ColumnValues:
    cells, kinds = _screened(cells, request)
    if not request.wants_labels:
        if all(_is_number(kind) for kind in kinds):
            return _numbers(cells, kinds, request)
        for family, dtype in ((MOMENTS, "M8"), (DURATIONS, "m8")):
            if all(issubclass(kind, family) for kind in kinds):
                times = [None if cell is None else numpy_time(cell) for cell in cells]
                return from_times(np.array(times, dtype), request)
    return from_coded(factorize_objects(cells), request, categorical=False)


def from_coded(coded: Labels, request: ColumnRequest, categorical: bool) -> ColumnValues:
    """Read codes whose levels are any cells. Only a `categorical` is a category for certain."""
    levels, kinds = _screened(list(coded.levels), request)
    if kinds - {str}:
        levels = [None if level != level else level for level in levels]
    coded = relabel(coded, levels)
    if request.use is Use.NUMBER or (request.use is Use.AUTO and not categorical):
        verdict = _verdict(coded, request)
        if verdict.kind is Kind.TIME:
            return _times_of_levels(coded, verdict, request)
        if verdict.kind is not Kind.TEXT or request.use is Use.NUMBER:
            return _numbers_of_levels(coded, verdict.kind, request)
    if not kinds - {str}:
        return coded
    return relabel(coded, of_one_type([plain_level(level) for level in coded.levels]))


def judge_text(
    batches: Iterable[tuple[Labels, Callable[[int], str]]], name: str, exact: bool
) -> Verdict:
    """What a whole column of text holds. Refuses what could be a category or could be values."""
    counts = Counter[Any]()
    places: dict[Any, tuple[Callable[[int], str], int]] = {}  # where each level first is
    for labels, locate in batches:
        codes, rows, sizes = np.unique(labels.codes, return_index=True, return_counts=True)
        for k in np.argsort(rows).tolist():
            if codes[k] >= 0:
                counts[level := labels.levels[codes[k]]] += int(sizes[k])
                places.setdefault(level, (locate, int(rows[k])))
    kinds = {level: _kind_of_level(level) for level in counts}
    kind = kind_of_text(zip(kinds.values(), counts.values(), strict=True)) or Kind.TEXT
    if kind in (Kind.TEXT, Kind.BOOLEAN):
        return Verdict(kind)

    def refusal(contents: str, level: Any, remedy: str) -> SumsqError:
        locate, row = places[level]
        return SumsqError(
            f"Column {name!r} holds {contents} {locate(row)} has {str(level)[:80]!r}. "
            f"{remedy}, or write {category_of(name)} to make it a category."
        )

    cells = [level for level in counts if kinds[level]]
    for level in cells:
        if kinds[level] is not kind:
            remedy = "Correct the cell or mark it as missing"
            raise refusal(f"mostly {kind.value}, but", level, remedy)
    if kind is Kind.TIME:
        return _judge_dates(cells, refusal)
    for level in cells:
        if isinstance(_parsed(level, kind), str):  # such as 1,5 or 5%
            raise refusal("formatted numbers as text:", level, "Convert it to a numeric type")
    if not (exact or any("." in str(level) for level in cells)):
        contents = "whole numbers as text, which could be amounts or codes:"
        raise refusal(contents, cells[0], "Convert it to a numeric type")
    return Verdict(kind)


def _judge_dates(cells: list[Any], refusal: Callable[[str, Any, str], SumsqError]) -> Verdict:
    import polars as pl

    from sumsq.sources import dates

    text = pl.Series([str(cell).strip() for cell in cells])
    orders, disagree = dates.orders_that_fit(text)
    style = dates.DateStyle(orders[0], dates.unit_of(text))
    if (is_stray := dates.ticks_of(text, style).is_null()).any():
        stray = cells[is_stray.arg_true()[0]]
        raise refusal("mostly dates, but", stray, "Correct the cell or mark it as missing")
    if len(orders) > 1 and disagree.any():
        contents = "dates that could have the day or the month first:"
        raise refusal(contents, cells[disagree.arg_true()[0]], "Convert it to a date type")
    return Verdict(Kind.TIME, style)


def _screened(cells: Sequence[Any], request: ColumnRequest) -> tuple[Sequence[Any], set[type]]:
    """The cells with None for each marker of a missing one, and the types of the others."""
    kinds = set(map(type, cells))
    markers = {kind for kind in kinds if kind.__name__ in _MISSING_TYPES}
    if markers - {type(None)}:
        cells = [None if type(cell) in markers else cell for cell in cells]
    kinds -= markers
    # NaN is how pandas marks a gap among words and booleans.
    if float in kinds and (kinds & {bool, np.bool_} or not all(map(_is_number, kinds))):
        cells = [None if type(cell) is float and cell != cell else cell for cell in cells]
        kinds = set(map(type, cells)) - {type(None)}
    for kind in kinds - {str, float, int}:
        for contents, types in _UNUSABLE.items():
            if issubclass(kind, types):
                raise request.unusable(contents)
        if kind.__hash__ is None:
            raise request.unusable(f"objects of type {kind.__name__}")
    return cells, kinds


def _is_number(kind: type) -> bool:
    return issubclass(kind, _NUMBERS) and kind is not np.timedelta64


def _first_cell(labels: Labels, chosen: np.ndarray, locate: Callable[[int], str]) -> str:
    """Where the first cell with one of the chosen levels is, and what it says."""
    if not chosen.any():
        return ""
    row = int(np.append(chosen, False)[labels.codes].argmax())
    return f"{locate(row)} has {str(labels.levels[labels.codes[row]])[:80]!r}"


def _kind_of_level(level: Any) -> Kind | None:
    if isinstance(level, str):
        return kind_of_cell(level)
    if isinstance(level, bool | np.bool_):
        return Kind.BOOLEAN
    return Kind.NUMBER if _is_number(type(level)) else kind_of_cell(str(level))


def _verdict(labels: Labels, request: ColumnRequest) -> Verdict:
    """The whole column's, wherever this batch of it is not enough to go by."""
    kinds = list(map(_kind_of_level, labels.levels))
    own: Kind | None = Kind.TEXT
    if not kinds or kinds.count(Kind.TEXT) < len(kinds):  # words alone need no counting
        own = kind_of_text(zip(kinds, level_counts(labels).tolist(), strict=True))
    if request.use is Use.NUMBER and own is not Kind.TIME:
        return Verdict(own if own is Kind.BOOLEAN else Kind.NUMBER)
    # A column of mostly values has a batch of mostly values, so the others need not ask.
    if own is Kind.TEXT:
        return Verdict(own)
    if request.verdicts is not None:
        return request.verdicts(request.name)
    return judge_text([(labels, request.locate)], request.name, request.exact)


def _times_of_levels(labels: Labels, verdict: Verdict, request: ColumnRequest) -> ColumnValues:
    import polars as pl

    from sumsq.sources.dates import ticks_of

    assert verdict.dates is not None
    # The extra None is what the code -1 picks.
    text = pl.Series([*(str(level).strip() for level in labels.levels), None], dtype=pl.String)
    times = ticks_of(text, verdict.dates).cast(pl.Datetime(verdict.dates.unit)).to_numpy()
    return from_times(times[labels.codes], request)


def _numbers_of_levels(labels: Labels, kind: Kind, request: ColumnRequest) -> Numbers:
    used = level_counts(labels) > 0
    cells = [
        _parsed(level, kind) if is_used else None
        for level, is_used in zip(labels.levels, used.tolist(), strict=True)
    ]
    is_word = np.array([isinstance(cell, str) for cell in cells], bool)
    if stray := _first_cell(labels, is_word, request.locate):
        raise SumsqError(
            f"Column {request.name!r} must hold numbers, but {stray}. "
            "Correct the cell, or mark it as missing."
        )
    # The extra None is what the code -1 picks.
    kinds = set(map(type, cells)) - {type(None)}
    if kind is Kind.BOOLEAN:  # even in a batch of gaps
        kinds.add(bool)
    return take_numbers(_numbers([*cells, None], kinds, request), labels.codes)


def _parsed(cell: Any, kind: Kind) -> Any:
    """The number or boolean that a cell stands for, None for a gap, or else its text."""
    if not isinstance(cell, str):
        return cell if _is_number(type(cell)) else str(cell)
    if _DECIMAL.fullmatch(cell):
        return int(cell) if len(cell) < 20 and cell.lstrip("+-").isdigit() else Decimal(cell)
    word = cell.strip().lower()
    if word in MISSING_VALUES:
        return None
    if kind is Kind.BOOLEAN:
        return word == "true"
    return float(cell) if _NOT_FINITE.fullmatch(cell) else cell


def _numbers(cells: Sequence[Any], kinds: set[type], request: ColumnRequest) -> Numbers:
    if kinds <= {float, np.float64}:
        return Numbers(np.array(cells, np.float64))
    if kinds == {np.float32}:
        return Numbers(np.array(cells, np.float32))
    if all(issubclass(kind, int | np.integer | np.bool_) for kind in kinds):
        whole, missing = cells, None
        if None in cells:
            whole = [cell or 0 for cell in cells]
            missing = np.array([cell is None for cell in cells])
        try:
            return Numbers(
                np.array(whole, bool if kinds <= {bool, np.bool_} else np.int64), missing
            )
        except OverflowError:
            pass
    try:
        with np.errstate(over="ignore"):
            values = np.array(cells, np.float64)
    except (OverflowError, ValueError):
        values = np.array([_nearest_float(cell) for cell in cells], np.float64)
    if not request.exact:
        return Numbers(values)
    finite = np.isfinite(values).tolist()
    exact = (_exact(cell, request) if ok else 0 for cell, ok in zip(cells, finite, strict=True))
    return Numbers(values, ratio=ratio_of_numbers(exact))


def _nearest_float(cell: Any) -> float:
    try:
        return float(cell)
    except OverflowError:
        return math.inf if cell > 0 else -math.inf
    except (TypeError, ValueError):  # None, and Decimal's signalling NaN
        return math.nan


def _exact(cell: Any, request: ColumnRequest) -> int | Fraction | Decimal:
    if isinstance(cell, numbers.Integral | np.bool_):
        return int(cell)
    if isinstance(cell, numbers.Rational):
        return Fraction(int(cell.numerator), int(cell.denominator))
    decimal = Decimal(str(cell))
    if decimal and decimal.adjusted() < _SMALLEST_EXPONENT:
        raise request.unusable(f"{decimal:.3e}, which is too small to use", "Round it to 0.")
    return decimal or 0
