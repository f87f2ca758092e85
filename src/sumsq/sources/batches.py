"""Taking rows from batches, and joining batches end to end."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from sumsq.errors import SumsqError
from sumsq.ratios import Ratio
from sumsq.sources.base import Batch, ColumnValues, Labels, Numbers, Use
from sumsq.sources.codes import Catalogue, recode


def absent(column: ColumnValues) -> np.ndarray | bool:
    """Where cells are missing, or False if that is cheap to rule out."""
    if isinstance(column, Labels):
        return column.codes < 0
    if column.values.dtype.kind != "f":
        return False if column.missing is None else column.missing
    gaps = np.isnan(column.values)
    return gaps if column.missing is None else gaps | column.missing


def labels_in(batch: Batch, names: Sequence[str]) -> list[Labels]:
    """Some columns that were wanted as labels."""
    return [cast(Labels, batch.columns[name, Use.LABEL]) for name in names]


def take_numbers(column: Numbers, rows: slice | np.ndarray) -> Numbers:
    missing = None if column.missing is None else column.missing[rows]
    ratio = column.ratio
    if ratio is not None:
        ratio = Ratio(ratio.numerators[rows], ratio.denominator)
    kind, values = type(column), column.values[rows]
    return kind(values, missing, column.ticks_per_day, ratio, column.zone, column.date_format)


def take_rows(column: ColumnValues, rows: slice | np.ndarray) -> ColumnValues:
    if isinstance(column, Labels):
        return column._replace(codes=column.codes[rows])
    return take_numbers(column, rows)


def take(batch: Batch, rows: slice | np.ndarray) -> Batch:
    """Some of a batch's rows, by slice or by position."""
    positions = range(batch.rows)[rows] if isinstance(rows, slice) else rows
    columns = {wanted: take_rows(column, rows) for wanted, column in batch.columns.items()}
    return Batch(len(positions), columns, partial(_locate_taken, batch.locate, positions))


def _locate_taken(locate: Callable[[int], str], positions: Any, row: int) -> str:
    return locate(int(positions[row]))


def _locate_joined(locators: list[Callable[[int], str]], starts: np.ndarray, row: int) -> str:
    part = int(np.searchsorted(starts, row, side="right")) - 1
    return locators[part](row - int(starts[part]))


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    starts = np.cumsum([0, *(batch.rows for batch in batches)])
    locate = partial(_locate_joined, [batch.locate for batch in batches], starts)
    columns = {
        wanted: _joined(wanted[0], [batch.columns[wanted] for batch in batches])
        for wanted in batches[0].columns
    }
    return Batch(int(starts[-1]), columns, locate)


def _joined_labels(columns: list[Labels]) -> Labels:
    lists = [each.levels for each in columns]
    longest = max(lists, key=len)
    kinds = {getattr(levels, "dtype", None) for levels in lists}
    levels: Sequence[Any] | np.ndarray
    if len(kinds) == 1 and isinstance(lists[0], np.ndarray):
        levels = np.unique(np.concatenate(lists))
        lookups = [np.searchsorted(levels, each) for each in lists]
    else:
        catalogue = Catalogue()
        catalogue(longest if columns[0].declared else ())
        lookups = [catalogue(np.asarray(each, object).tolist()) for each in lists]
        levels = list(catalogue.numbers)
    codes = [recode(each.codes, new) for new, each in zip(lookups, columns, strict=True)]
    # An order is the user's own only if one batch declares all of it.
    declared = columns[0].declared and len(levels) == len(longest)
    return Labels(np.concatenate(codes), levels, declared)


def _contents(column: ColumnValues) -> str:
    if isinstance(column, Labels):
        return "text"
    return "dates" if column.ticks_per_day else "plain numbers"


def mixed_types(name: str, some: str, others: str) -> SumsqError:
    return SumsqError(
        f"Column {name!r} holds {some} in some batches and {others} in others. "
        "Give it one type throughout."
    )


def _joined(name: str, columns: list[Any]) -> ColumnValues:
    if len(contents := sorted(set(map(_contents, columns)))) > 1:
        raise mixed_types(name, *contents[:2])
    if isinstance(columns[0], Labels):
        return _joined_labels(columns)
    return _joined_numbers(columns)


def _joined_ratios(ratios: list[Ratio]) -> Ratio:
    common = math.lcm(*(each.denominator for each in ratios))
    numerators = [each.numerators.astype(object) * (common // each.denominator) for each in ratios]
    return Ratio(np.concatenate(numerators), common)


def _joined_numbers(columns: list[Any]) -> Numbers:
    first = columns[0]
    missing = ratio = None
    if any(each.missing is not None for each in columns):
        missing = np.concatenate(
            [absent(each) | np.zeros(len(each.values), bool) for each in columns]
        )
    if all(each.ratio for each in columns):
        ratio = _joined_ratios([each.ratio for each in columns])
    if first.ticks_per_day is None:
        return Numbers(np.concatenate([each.values for each in columns]), missing, None, ratio)
    finest = max(each.ticks_per_day for each in columns)
    ticks = [each.values.astype(np.int64) * (finest // each.ticks_per_day) for each in columns]
    return first._replace(values=np.concatenate(ticks), missing=missing, ticks_per_day=finest)
