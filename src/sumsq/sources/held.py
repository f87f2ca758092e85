"""Columns held in memory, for work that needs rows out of order."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from sumsq.errors import SumsqError
from sumsq.ratios import Ratio
from sumsq.sources.base import Batch, Column, Labels, Numbers, Part, Request, Source, Wanted
from sumsq.sources.cells import take_rows
from sumsq.sources.levels import common_type
from sumsq.threads import spans


class Catalogue:
    """Gives each level a number that holds across batches, in order of first appearance.

    Where batches differ in type, the levels take the type that the joined column would have.
    """

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}
        self._types: set[type] = set()

    def __call__(self, levels: Iterable[Any]) -> np.ndarray:
        levels = list(levels)
        if types := set(map(type, levels)) - self._types:
            self._types |= types
            self.numbers = dict(zip(self._converted(self.numbers), itertools.count()))
        known = self.numbers
        numbers = [known.setdefault(level, len(known)) for level in self._converted(levels)]
        return np.array(numbers, np.int64)

    def find(self, levels: Iterable[Any]) -> np.ndarray:
        """The number of each level, or -1 if it has none."""
        return np.array([self.numbers.get(each, -1) for each in self._converted(levels)], np.int64)

    def _converted(self, levels: Iterable[Any]) -> Iterable[Any]:
        convert = common_type(self._types)
        return levels if convert is None else map(convert, levels)


def compact(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Renumber codes below `count` to leave no gaps. Return them, and the old code of each new."""
    if count > 4 * len(codes) + 1024:
        present, codes = np.unique(codes, return_inverse=True)
        return codes, present
    seen = np.zeros(count, bool)
    seen[codes] = True
    if seen.all():
        return codes, np.arange(count)
    return (np.cumsum(seen) - 1)[codes], np.flatnonzero(seen)


def in_use(labels: Labels) -> tuple[np.ndarray, list[Any]]:
    """Codes with no gaps, and their levels. Missing cells take any code."""
    codes, levels = labels.codes, labels.levels
    if (top := codes.max(initial=-1)) < 0:
        return np.zeros(len(codes), np.intp), []
    if codes.min() < 0:
        codes = np.where(codes < 0, top, codes)
    codes, present = compact(codes, len(levels))
    if isinstance(levels, np.ndarray):
        return codes, levels[present].tolist()
    return codes, [levels[code] for code in present.tolist()]


def absent(column: Column) -> np.ndarray | bool:
    """Where cells are missing, or False if that is cheap to rule out."""
    if isinstance(column, Labels):
        return column.codes < 0
    gaps = False if column.missing is None else column.missing
    return gaps | np.isnan(column.values) if column.values.dtype.kind == "f" else gaps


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
    codes = [np.append(new, -1)[each.codes] for new, each in zip(lookups, columns, strict=True)]
    # An order is the user's own only if one batch declares all of it.
    declared = columns[0].declared and len(levels) == len(longest)
    return Labels(np.concatenate(codes), levels, declared)


def _contents(column: Column) -> str:
    if isinstance(column, Labels):
        return "text"
    return "dates" if column.ticks_per_day else "plain numbers"


def mixed_types(name: str, some: str, others: str) -> SumsqError:
    return SumsqError(
        f"Column {name!r} holds {some} in some batches and {others} in others. "
        "Give it one type throughout."
    )


def _joined(name: str, columns: list[Any]) -> Column:
    first = columns[0]
    if len(contents := sorted(set(map(_contents, columns)))) > 1:
        raise mixed_types(name, *contents[:2])
    if isinstance(first, Labels):
        return _joined_labels(columns)
    missing = ratio = None
    if any(each.missing is not None for each in columns):
        missing = np.concatenate(
            [absent(each) | np.zeros(len(each.values), bool) for each in columns]
        )
    if all(each.ratio for each in columns):
        common = np.lcm.reduce(np.array([each.ratio.denominator for each in columns], object))
        tops = [
            e.ratio.numerators.astype(object) * (common // e.ratio.denominator) for e in columns
        ]
        ratio = Ratio(np.concatenate(tops), common)
    if first.ticks_per_day is None:
        return Numbers(np.concatenate([each.values for each in columns]), missing, None, ratio)
    finest = max(each.ticks_per_day for each in columns)
    ticks = [each.values.astype(np.int64) * (finest // each.ticks_per_day) for each in columns]
    return type(first)(np.concatenate(ticks), missing, finest)


class Held(Source):
    """A batch as a source, for the same request that it was read for."""

    def __init__(self, batch: Batch, library: str) -> None:
        self.batch, self.library, self.rows = batch, library, batch.rows
        self.names = list(dict.fromkeys(name for name, _ in batch.columns))

    def parts(self, request: Request) -> Iterator[Part]:
        for start, stop in spans(self.batch.rows, -(-self.batch.rows // request.rows)):
            yield partial(take, self.batch, slice(start, stop))


class Filtered(Source):
    """The rows of a source that `choose` picks, judging by the columns `wanted`."""

    def __init__(
        self, source: Source, wanted: tuple[Wanted, ...], choose: Callable[[Batch], np.ndarray]
    ) -> None:
        self._source, self._wanted, self._choose = source, wanted, choose
        self.names, self.library = source.names, source.library
        self.most_in_flight = source.most_in_flight

    def stamp(self) -> object:
        return self._source.stamp()

    def parts(self, request: Request) -> Iterator[Part]:
        def chosen(part: Part) -> Batch:
            batch = part()
            return take(batch, np.flatnonzero(self._choose(batch)))

        request = request._replace(columns=tuple(dict.fromkeys(request.columns + self._wanted)))
        return (partial(chosen, part) for part in self._source.parts(request))
