"""Columns of Python objects and of text."""

import itertools
import math
import numbers
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from sumsq.errors import SumsqError
from sumsq.ratios import ratio_of_numbers
from sumsq.sources.base import ColumnValues, Labels, Numbers, Use
from sumsq.sources.batches import take_numbers
from sumsq.sources.cell_patterns import PLAINLY_MISSING, begins_with_number, is_missing
from sumsq.sources.column_request import ColumnRequest
from sumsq.sources.factorize import factorize_objects, level_counts, plain_level, relabel
from sumsq.sources.levels import of_one_type
from sumsq.sources.text_rule import Kind, Verdict, number_of, words_for_numbers
from sumsq.sources.times import DURATIONS, MOMENTS, from_times, numpy_time
from sumsq.sources.verdicts import is_number_type, parsed_cell, verdict_on

_MISSING_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})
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
        if all(is_number_type(kind) for kind in kinds):
            return _numbers(cells, kinds, request)
        for family, dtype in ((MOMENTS, "M8"), (DURATIONS, "m8")):
            if all(issubclass(kind, family) for kind in kinds):
                times = [None if cell is None else numpy_time(cell) for cell in cells]
                has_zone = any(isinstance(cell, datetime) and cell.tzinfo for cell in cells)
                return from_times(np.array(times, dtype), request, "UTC" if has_zone else None)
    return from_coded(factorize_objects(cells), request, categorical=False)


def from_coded(coded: Labels, request: ColumnRequest, categorical: bool) -> ColumnValues:
    """Read codes whose levels are any cells. Only a `categorical` is a category for certain."""
    levels, kinds = _screened(list(coded.levels), request)
    if kinds - {str}:
        levels = [None if level != level else level for level in levels]
    coded = relabel(coded, levels)
    if request.use is Use.LEADING:
        return _numbers_of_levels(_leading_numbers(coded, request), Kind.NUMBER, request)
    if request.use is Use.NUMBER or (request.use is Use.AUTO and not categorical):
        verdict = verdict_on(coded, request)
        if verdict.kind is not Kind.TEXT or request.use is Use.NUMBER:
            _note_reinterpretation(coded, verdict.kind, request)
            if verdict.kind is Kind.TIME:
                return _times_of_levels(coded, verdict, request)
            return _numbers_of_levels(coded, verdict.kind, request)
    if not kinds - {str}:
        return coded
    return relabel(coded, of_one_type([plain_level(level) for level in coded.levels]))


def _screened(cells: Sequence[Any], request: ColumnRequest) -> tuple[Sequence[Any], set[type]]:
    """The cells with None for each marker of a missing one, and the types of the others."""
    kinds = set(map(type, cells))
    markers = {kind for kind in kinds if kind.__name__ in _MISSING_TYPES}
    if markers - {type(None)}:
        cells = [None if type(cell) in markers else cell for cell in cells]
    kinds -= markers
    # NaN is how pandas marks a gap among words and booleans.
    if float in kinds and (kinds & {bool, np.bool_} or not all(map(is_number_type, kinds))):
        cells = [None if type(cell) is float and cell != cell else cell for cell in cells]
        kinds = set(map(type, cells)) - {type(None)}
    for kind in kinds - {str, float, int}:
        for contents, types in _UNUSABLE.items():
            if issubclass(kind, types):
                raise request.unusable(contents)
        if kind.__hash__ is None:
            raise request.unusable(f"objects of type {kind.__name__}")
    return cells, kinds


def _first_cell(labels: Labels, chosen: np.ndarray, locate: Callable[[int], str]) -> str:
    """Where the first cell with one of the chosen levels is, and what it says."""
    if not chosen.any():
        return ""
    row = int(np.append(chosen, False)[labels.codes].argmax())
    return f"{locate(row)} has {str(labels.levels[labels.codes[row]])[:80]!r}"


def _note_reinterpretation(labels: Labels, kind: Kind, request: ColumnRequest) -> None:
    used = itertools.compress(labels.levels, level_counts(labels).tolist())
    text = {level.strip() for level in used if isinstance(level, str)}
    gaps = {cell for cell in text if is_missing(cell)}
    for cell in gaps.difference(PLAINLY_MISSING):
        request.note(f"Read {cell!r} as missing in")
    # Text is the usual way to give exact numbers, and a formula may itself ask for numbers.
    is_asked_for = request.use is Use.NUMBER or (request.exact and kind is Kind.NUMBER)
    if text - gaps and not is_asked_for:
        request.note(f"Read text as {kind.value} in", "; C() makes a category of it instead.")


def _times_of_levels(labels: Labels, verdict: Verdict, request: ColumnRequest) -> ColumnValues:
    import polars as pl

    from sumsq.sources.dates import conventions_used, ticks_of, zone_of

    assert verdict.dates is not None
    # The extra None is what the code -1 picks.
    text = pl.Series([*(str(level).strip() for level in labels.levels), None], dtype=pl.String)
    used = text.filter(np.append(level_counts(labels) > 0, False))
    for convention in conventions_used(used, verdict.dates):
        request.note(convention)
    dtype = pl.Duration if verdict.dates.is_clock else pl.Datetime
    times = ticks_of(text, verdict.dates).cast(dtype(verdict.dates.unit)).to_numpy()
    column = from_times(times[labels.codes], request)
    if isinstance(column, Numbers):
        return column._replace(date_format=verdict.dates.order, zone=zone_of(used))
    return column


def _leading_numbers(labels: Labels, request: ColumnRequest) -> Labels:
    """Each level of text as the number that it begins with. One that has none stays as it is."""
    import polars as pl

    from sumsq.sources import number_text

    cells = [level.strip() if isinstance(level, str) else None for level in labels.levels]
    text = pl.Series(cells, dtype=pl.String)
    marks = number_text.decimal_marks(text)
    is_ambiguous = number_text.ambiguous(text, presumes_point=True).fill_null(False).to_numpy()
    if not marks and (cell := _first_cell(labels, is_ambiguous, request.locate)):
        raise request.unusable(f"commas that could mark decimals or thousands: {cell}")
    plain = number_text.plain_spelling(text, "," if marks == {","} else ".")
    levels = [new or old for new, old in zip(plain.to_list(), labels.levels, strict=True)]
    return labels._replace(levels=levels)


def _numbers_of_levels(labels: Labels, kind: Kind, request: ColumnRequest) -> Numbers:
    used = level_counts(labels) > 0
    cells = [
        parsed_cell(level, kind) if is_used else None
        for level, is_used in zip(labels.levels, used.tolist(), strict=True)
    ]
    is_word = np.array([isinstance(cell, str) for cell in cells], bool)
    if stray := _first_cell(labels, is_word, request.locate):
        words = (str(cell).strip() for cell in itertools.compress(cells, is_word))
        if request.use is not Use.LEADING and all(map(begins_with_number, words)):
            raise SumsqError(
                f"Column {request.name!r} must hold numbers, but {stray}. Write "
                f"{number_of(request.name)} for the number that each cell begins with."
            )
        if is_word.sum() == sum(cell is not None for cell in cells) > 1:
            raise words_for_numbers(request.name, stray)
        raise SumsqError(
            f"Column {request.name!r} must hold numbers, but {stray}. "
            "Correct the cell, or mark it as missing."
        )
    kinds = set(map(type, cells)) - {type(None)}
    if kind is Kind.BOOLEAN:  # even in a batch of gaps
        kinds.add(bool)
    # The extra None is what the code -1 picks.
    return take_numbers(_numbers([*cells, None], kinds, request), labels.codes)


def _numbers(cells: Sequence[Any], kinds: set[type], request: ColumnRequest) -> Numbers:
    if kinds <= {float, np.float64}:
        return Numbers(np.array(cells, np.float64))
    if kinds == {np.float32}:
        return Numbers(np.array(cells, np.float32))
    if all(issubclass(kind, int | np.integer | np.bool_) for kind in kinds):
        whole, missing = cells, None
        if None in cells:
            whole = [0 if cell is None else cell for cell in cells]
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
    return 0 if decimal.is_zero() else decimal  # a zero may have any exponent
