"""Rows in order of time, for windows, HAC errors and the Durbin-Watson test."""

import operator
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from sumsq.design.columns import numbers_in
from sumsq.design.design import Design
from sumsq.errors import SumsqError, warn
from sumsq.linalg import Block
from sumsq.sources.base import Batch, Numbers, Request, Source, Use
from sumsq.sources.batches import absent, joined, take
from sumsq.sources.in_memory import InMemory

S = TypeVar("S")

_SHARE_CELLS = 1 << 22  # of unsorted rows, how many cells are held at once


class TimeSeries:
    """One or more series laid end to end: series k has the places from bounds[k] to bounds[k + 1].

    `index` has the row at each place, and is None where places are rows. A row may have no place.
    """

    def __init__(self, rows: int, bounds: np.ndarray, index: np.ndarray | None = None) -> None:
        self.rows, self.bounds, self.index = rows, bounds, index

    def rows_at(self, places: np.ndarray) -> np.ndarray:
        return places if self.index is None else self.index[places]

    def all_rows(self) -> np.ndarray:
        return self.rows_at(np.arange(self.bounds[-1]))

    def places_of(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.index is None or not len(rows) else self._places[rows]

    @cached_property
    def _places(self) -> np.ndarray:
        places = np.zeros(self.rows, np.int64)
        places[self.all_rows()] = np.arange(self.bounds[-1])
        return places

    def starts(self, places: np.ndarray) -> np.ndarray:
        """Where the series of each place begins."""
        return self.bounds[np.searchsorted(self.bounds, places, side="right") - 1]

    def _dated(self, times: Numbers) -> "TimeSeries":
        """Without the rows that have no time."""
        return self.only(~np.asarray(gaps)) if np.any(gaps := absent(times)) else self

    def only(self, chosen: np.ndarray) -> "TimeSeries":
        """With places for some of the rows alone."""
        rows = self.all_rows()
        kept = np.flatnonzero(chosen[rows])
        return TimeSeries(self.rows, np.searchsorted(kept, self.bounds), rows[kept])

    def of_places(self, places: np.ndarray) -> tuple["TimeSeries", np.ndarray]:
        """The series of a table with only the rows at some ascending places; and those rows."""
        bounds, rows = np.searchsorted(places, self.bounds), self.rows_at(places)
        if self.index is None:
            return TimeSeries(len(rows), bounds), rows
        rows, index = np.unique(rows, return_inverse=True)
        return TimeSeries(len(rows), bounds, index), rows

    def _ascends(self, times: Numbers) -> bool:
        values = times.values if self.index is None else times.values[self.index]
        falls = np.flatnonzero(values[1:] < values[:-1]) + 1
        return len(falls) < len(self.bounds) and bool((self.starts(falls) == falls).all())

    def by_time(self, times: Numbers) -> "TimeSeries":
        """Each series sorted by time. Ties keep their order."""
        dated = self._dated(times)
        if dated._ascends(times):
            return dated
        rows, sizes = dated.all_rows(), np.diff(dated.bounds)
        order = np.lexsort((times.values[rows], np.repeat(np.arange(len(sizes)), sizes)))
        return TimeSeries(self.rows, dated.bounds, rows[order])

    def check_given_order(self, source: Source) -> None:
        def ascends(name: str) -> bool:
            request = Request(((name, Use.NUMBER),), rows=self.rows)
            times = numbers_in(joined(list(source.map(request, lambda batch: batch, 1))), name)
            return self._dated(times)._ascends(times)

        _check_given_order(source, ascends)


def check_given_order(source: Source) -> None:
    _check_given_order(source, partial(_ascends, source))


def _check_given_order(source: Source, ascends: Callable[[str], bool]) -> None:
    """Rows with no `order=` count as they come. Warn if that seems not to be in order of time."""
    dates = source.dates()
    if dates and not any(map(ascends, dates)):
        warn(
            f"The rows are taken in the order given, but the dates in {dates[0]!r} do not ascend. "
            f"Pass order={dates[0]!r} to take them in time order."
        )
    elif not source.has_row_order():
        warn(
            "The rows are taken in the order that this run of the query gave, and another run may "
            "give another. Pass order= with the column of times."
        )


def _ascends(source: Source, name: str, strictly: bool = False) -> bool:
    """Whether a column's cells never fall, apart from missing ones. It holds no rows."""
    wanted, falls = (name, Use.NUMBER), operator.le if strictly else operator.lt

    def ends(batch: Batch) -> tuple[bool, Batch]:
        """Whether the batch falls anywhere, and its first and last cells."""
        column = numbers_in(batch, name)
        values = column.values[~np.broadcast_to(absent(column), batch.rows)]
        first_and_last = values[[0, -1]] if len(values) else values
        numbers = Numbers(first_and_last, None, column.ticks_per_day)
        both = Batch(len(first_and_last), {wanted: numbers}, str)
        return bool(falls(values[1:], values[:-1]).any()), both

    all_ends = []
    for falls_within, both in source.map(Request((wanted,)), ends, 1):
        if falls_within:
            return False
        all_ends.append(both)
    values = numbers_in(joined(all_ends), name).values
    return not falls(values[2::2], values[1:-1:2]).any()


class RowsInTime:
    """A design's rows, by its `order` column or else as they come. `distinct` refuses ties."""

    def __init__(self, design: Design, distinct: bool) -> None:
        self._design, self._distinct = design, distinct
        order, source = design.roles.order, design.source
        if order is None:
            check_given_order(source)
        self._is_sorted = order is None or _ascends(source, order, distinct)

    def map(self, work: Callable[[Block], S]) -> Iterator[S]:
        """If the rows must be sorted, each pass over the source collects the next share of them."""
        design = self._design
        if self._is_sorted:
            yield from design.map(work)
            return
        positions = self._positions
        # Four cells for each row cost no more than the sorting, and bound the number of passes.
        share = max(_SHARE_CELLS, 4 * len(positions)) // len(design.reader.wanted)
        for first in range(0, len(positions), share):
            ascending, order = np.unique(positions[first : first + share], return_inverse=True)
            rows = InMemory(take(self._rows_at(ascending), order), design.library)
            yield from Design(design.reader, rows, design.threads).map(work)

    @cached_property
    def _positions(self) -> np.ndarray:
        """Where the used rows lie in the source, earliest first."""
        reader, order = self._design.reader, self._design.roles.order
        assert order is not None
        wanted = order, Use.NUMBER

        def collect(batch: Batch) -> tuple[Batch, np.ndarray]:
            times = batch._replace(columns={wanted: batch.columns[wanted]})
            # A copy, since a view would keep the batch's other columns in memory.
            return take(times, np.arange(batch.rows)), reader.screen(batch)[0]

        batches, usable = zip(*self._design.map_batches(collect), strict=True)
        batch, used = joined(batches), np.flatnonzero(np.concatenate(usable))
        times = numbers_in(batch, order)
        positions = TimeSeries(batch.rows, np.array([0, len(used)]), used).by_time(times).all_rows()
        ties = np.flatnonzero(np.diff(times.values[positions]) == 0)
        if self._distinct and len(ties):
            first, second = (batch.locate(int(positions[ties[0] + k])) for k in (0, 1))
            raise SumsqError(
                f"HAC needs one row for each time, but {order!r} has a repeated value in {first} "
                f"and {second}. Aggregate the rows; or for panel data, pass panel= with the "
                'column of units, or use cov="DK" or cluster=.'
            )
        return positions

    def _rows_at(self, positions: np.ndarray) -> Batch:
        """The source's rows at some ascending positions."""
        found, start = [], 0
        for batch in self._design.map_batches(lambda batch: batch):
            first, last = np.searchsorted(positions, [start, start + batch.rows])
            if first < last:
                found.append(take(batch, positions[first:last] - start))
            start += batch.rows
        return joined(found)
