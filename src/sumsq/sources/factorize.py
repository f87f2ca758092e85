"""Turning values into codes and distinct levels, without sorting the rows."""

import numbers
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

from sumsq.sources.base import Labels

# 2^64 over the golden ratio: multiplying by it spreads any run of keys over the top bits.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


def factorize(values: np.ndarray, missing: np.ndarray | None = None) -> Labels:
    """Labels for integers, booleans or floats. Whole floats become integers."""
    if values.dtype.kind == "f":
        missing = np.isnan(values) if missing is None else np.isnan(values) | missing
    if missing is None or not missing.any():
        return Labels(*_codes_and_levels(values))
    present = ~missing
    codes = np.full(len(values), -1)
    codes[present], levels = _codes_and_levels(values[present])
    return Labels(codes, levels)


def factorize_objects(cells: Sequence[Any]) -> Labels:
    """The levels are the cells themselves, missing ones included, in order of appearance."""
    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    return Labels(np.fromiter(map(places.__getitem__, cells), np.intp, len(cells)), list(places))


def relabel(labels: Labels, levels: Sequence[Any]) -> Labels:
    """Replace each level by its counterpart. Equal ones merge, and None means missing."""
    distinct = [level for level in dict.fromkeys(levels) if level is not None]
    if len(distinct) == len(levels):
        return Labels(labels.codes, distinct, labels.declared)
    places = {level: place for place, level in enumerate(distinct)}
    lookup = np.array([*(places.get(level, -1) for level in levels), -1])
    return Labels(lookup[labels.codes], distinct, labels.declared)


def level_counts(labels: Labels) -> np.ndarray:
    return np.bincount(np.add(labels.codes, 1, dtype=np.intp), minlength=len(labels.levels) + 1)[1:]


def plain_level(cell: Any) -> Any:
    """A cell as a built-in value that sorts, prints and can be saved."""
    if isinstance(cell, str):
        return str.__str__(cell)
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, numbers.Rational) and not isinstance(cell, np.timedelta64):
        return int(cell.numerator) if cell.denominator == 1 else float(cell)
    if isinstance(cell, float | np.floating | Decimal):
        printed = float(str(cell))  # so that a float32 is the decimal it prints as
        return int(cell) if printed.is_integer() else printed
    if isinstance(cell, np.datetime64):
        return (cell if isinstance(cell.item(), date) else cell.astype("M8[us]")).item()
    if isinstance(cell, datetime):
        return datetime.combine(cell.date(), cell.timetz())
    return cell if cell is None or isinstance(cell, date) else str(cell)


def _codes_and_levels(values: np.ndarray) -> tuple[np.ndarray, Any]:
    if not len(values):
        return np.empty(0, np.intp), []
    if values.dtype.kind == "b":
        return values.astype(np.int8), [False, True]
    low, high = values.min().item(), values.max().item()
    if values.dtype.kind == "f":
        if not (-(2**63) <= low <= high < 2**63 and np.array_equal(np.rint(values), values)):
            # Adding zero makes one level of 0.0 and -0.0.
            codes, rows = _hash_codes(np.add(values, 0.0, dtype=np.float64).view(np.uint64))
            return codes, _float_levels(values[rows])
        values, low, high = values.astype(np.int64), int(low), int(high)
    wide = values.astype(np.uint64 if high >= 2**63 else np.int64, copy=False)
    if high - low < len(values):
        codes = (wide - low).view(np.int64) if low else wide
        return codes, np.arange(high - low + 1, dtype=wide.dtype) + low
    codes, rows = _hash_codes(wide.view(np.uint64))
    return codes, wide[rows]


def _float_levels(distinct: np.ndarray) -> list[int | float]:
    if distinct.dtype != np.float64:
        return [plain_level(level) for level in distinct]
    return [int(level) if level.is_integer() else level for level in distinct.tolist()]


def _hash_codes(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The code of each key, and a row for each code. Keys that collide are hashed again."""
    bits = len(keys).bit_length() + 1
    mixed = keys * _SPREAD
    slots = (mixed >> np.uint64(64 - bits)).view(np.int64)
    owners, rows = np.empty(1 << bits, np.intp), np.arange(len(keys))
    owners[slots] = rows
    owners = owners[slots]  # for each row, one that shares its slot
    is_owner = owners == rows
    codes, rows = (np.cumsum(is_owner) - 1)[owners], np.flatnonzero(is_owner)
    if len(ousted := np.flatnonzero(keys[owners] != keys)):
        mixed = mixed[ousted]  # the mixing is one to one
        more_codes, more_rows = _hash_codes(mixed ^ (mixed >> np.uint64(32)))
        codes[ousted] = len(rows) + more_codes
        rows = np.concatenate([rows, ousted[more_rows]])
    return codes, rows
