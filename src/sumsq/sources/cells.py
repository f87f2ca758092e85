"""Columns of Python objects and of text."""

import math
import numbers
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from sumsq.errors import SumsqError
from sumsq.ratios import Ratio, ratio_of_numbers
from sumsq.sources.base import Column, Labels, Numbers, Use
from sumsq.sources.factorize import factorize_objects, level_counts, plain_level, relabel
from sumsq.sources.purpose import Purpose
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


def from_cells(cells: Sequence[Any], purpose: Purpose) -> Column:
    cells, kinds = _screened(cells, purpose)
    if not purpose.wants_labels:
        if all(_is_number(kind) for kind in kinds):
            return _numbers(cells, kinds, purpose)
        for family, dtype in ((MOMENTS, "M8"), (DURATIONS, "m8")):
            if all(issubclass(kind, family) for kind in kinds):
                times = [None if cell is None else numpy_time(cell) for cell in cells]
                return from_times(np.array(times, dtype), purpose)
    return from_coded(factorize_objects(cells), purpose, categorical=False)


def from_coded(coded: Labels, purpose: Purpose, categorical: bool) -> Column:
    """Read codes whose levels are any cells. Only a `categorical` is a category for certain."""
    levels, kinds = _screened(list(coded.levels), purpose)
    if kinds - {str}:
        levels = [None if level != level else level for level in levels]
    coded = relabel(coded, levels)
    if purpose.use is Use.NUMBER or (
        purpose.use is Use.AUTO and not categorical and _counts_as_numbers(coded, purpose)
    ):
        return _numbers_of_levels(coded, purpose)
    if not kinds - {str}:
        return coded
    levels = [plain_level(level) for level in coded.levels]
    sorts = {float if isinstance(level, int) else type(level) for level in levels}
    if len(sorts) > 1:  # levels must sort, and numbers do not sort among words
        levels = [str(level) for level in levels]
    return relabel(coded, levels)


def judge_text(
    batches: Iterable[tuple[Labels, Callable[[int], str]]], name: str, exact: bool
) -> bool:
    """Whether a text column is numbers rather than a category. Refuses what could be either."""
    numeric = words = 0
    fractional, stray = False, ""
    for labels, locate in batches:
        counts, spelled = level_counts(labels), _which_spell_numbers(labels)
        is_word = ~spelled & (counts > 0)
        numeric, words = numeric + counts[spelled].sum(), words + counts[is_word].sum()
        fractional = fractional or any(
            "." in str(labels.levels[place]) for place in np.flatnonzero(spelled).tolist()
        )
        stray = stray or _first_cell(labels, is_word, locate)
    if numeric <= words:
        return False
    category = f"write C({name if name.isidentifier() else f'`{name}`'}) to make it a category"
    if stray:
        raise SumsqError(
            f"Column {name!r} holds mostly numbers, but {stray}. "
            f"Correct the cell or mark it as missing, or {category}."
        )
    if not (fractional or exact):
        raise SumsqError(
            f"Column {name!r} holds whole numbers as text, which could be amounts or codes. "
            f"Convert it to a numeric type, or {category}."
        )
    return True


def take_numbers(column: Numbers, rows: slice | np.ndarray) -> Numbers:
    values, missing, ticks_per_day, ratio = column
    return Numbers(
        values[rows],
        None if missing is None else missing[rows],
        ticks_per_day,
        ratio and Ratio(ratio.numerators[rows], ratio.denominator),
    )


def take_rows(column: Column, rows: slice | np.ndarray) -> Column:
    if isinstance(column, Labels):
        return column._replace(codes=column.codes[rows])
    return take_numbers(column, rows)


def _screened(cells: Sequence[Any], purpose: Purpose) -> tuple[Sequence[Any], set[type]]:
    """The cells with None for each marker of a missing one, and the types of the others."""
    kinds = set(map(type, cells))
    markers = {kind for kind in kinds if kind.__name__ in _MISSING_TYPES}
    if markers - {type(None)}:
        cells = [None if type(cell) in markers else cell for cell in cells]
    kinds -= markers
    if float in kinds and not all(_is_number(kind) for kind in kinds):
        cells = [None if type(cell) is float and cell != cell else cell for cell in cells]
        kinds = set(map(type, cells)) - {type(None)}
    for kind in kinds - {str, float, int}:
        for contents, types in _UNUSABLE.items():
            if issubclass(kind, types):
                raise purpose.unusable(contents)
        if kind.__hash__ is None:
            raise purpose.unusable(f"objects of type {kind.__name__}")
    return cells, kinds


def _is_number(kind: type) -> bool:
    return issubclass(kind, _NUMBERS) and kind is not np.timedelta64


def _spells_number(cell: Any) -> bool:
    return bool(_DECIMAL.fullmatch(cell)) if isinstance(cell, str) else _is_number(type(cell))


def _which_spell_numbers(labels: Labels) -> np.ndarray:
    return np.fromiter(map(_spells_number, labels.levels), bool, len(labels.levels))


def _first_cell(labels: Labels, chosen: np.ndarray, locate: Callable[[int], str]) -> str:
    """Where the first cell with one of the chosen levels is, and what it says."""
    if not chosen.any():
        return ""
    row = int(np.append(chosen, False)[labels.codes].argmax())
    return f"{locate(row)} has {str(labels.levels[labels.codes[row]])[:80]!r}"


def _counts_as_numbers(labels: Labels, purpose: Purpose) -> bool:
    # A column of mostly numbers has a batch of mostly numbers, so the others need not ask.
    spelled = _which_spell_numbers(labels)
    if len(spelled) and not spelled.any():
        return False
    counts = level_counts(labels)
    if counts[spelled].sum() < counts[~spelled].sum():
        return False
    if purpose.spells_numbers is not None:
        return purpose.spells_numbers(purpose.name)
    return judge_text([(labels, purpose.locate)], purpose.name, purpose.exact)


def _numbers_of_levels(labels: Labels, purpose: Purpose) -> Numbers:
    used = level_counts(labels) > 0
    cells = [
        _parsed(level) if is_used else None
        for level, is_used in zip(labels.levels, used.tolist(), strict=True)
    ]
    is_word = np.array([isinstance(cell, str) for cell in cells], bool)
    if stray := _first_cell(labels, is_word, purpose.locate):
        raise SumsqError(
            f"Column {purpose.name!r} must hold numbers, but {stray}. "
            "Correct the cell, or mark it as missing."
        )
    # The extra None is what the code -1 picks.
    kinds = set(map(type, cells)) - {type(None)}
    return take_numbers(_numbers([*cells, None], kinds, purpose), labels.codes)


def _parsed(cell: Any) -> Any:
    """The number that a cell stands for, or else its text."""
    if not isinstance(cell, str):
        return cell if _is_number(type(cell)) else str(cell)
    if _DECIMAL.fullmatch(cell):
        return int(cell) if len(cell) < 20 and cell.lstrip("+-").isdigit() else Decimal(cell)
    return float(cell) if _NOT_FINITE.fullmatch(cell) else cell


def _numbers(cells: Sequence[Any], kinds: set[type], purpose: Purpose) -> Numbers:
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
    if not purpose.exact:
        return Numbers(values)
    finite = np.isfinite(values).tolist()
    exact = (_exact(cell, purpose) if ok else 0 for cell, ok in zip(cells, finite, strict=True))
    return Numbers(values, ratio=ratio_of_numbers(exact))


def _nearest_float(cell: Any) -> float:
    try:
        return float(cell)
    except OverflowError:
        return math.inf if cell > 0 else -math.inf
    except (TypeError, ValueError):  # None, and Decimal's signalling NaN
        return math.nan


def _exact(cell: Any, purpose: Purpose) -> int | Fraction | Decimal:
    if isinstance(cell, numbers.Integral | np.bool_):
        return int(cell)
    if isinstance(cell, numbers.Rational):
        return Fraction(int(cell.numerator), int(cell.denominator))
    decimal = Decimal(str(cell))
    if decimal and decimal.adjusted() < _SMALLEST_EXPONENT:
        raise purpose.unusable(f"{decimal:.3e}, which is too small to use", "Round it to 0.")
    return decimal or 0
