"""Sums over windows of consecutive rows, in time order, without holding the rows."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sumsq.design.design import Design
from sumsq.design.evaluation import numbers_in
from sumsq.errors import SumsqError, warn
from sumsq.inference.row_pass import Piece, RowPass, used_only
from sumsq.numerics.block import Block
from sumsq.sources.base import Batch, Numbers, Request, Source, Use
from sumsq.sources.batches import absent, joined, take
from sumsq.sources.in_memory import InMemory

_SHARE_CELLS = 1 << 22  # of unsorted rows, how many cells are held at once


def ascends(source: Source, name: str, strictly: bool) -> bool:
    """Whether a column's cells never fall, apart from missing ones."""
    wanted, falls = (name, Use.NUMBER), operator.le if strictly else operator.lt

    def ends(batch: Batch) -> Numbers | None:
        column = numbers_in(batch, name)
        values = column.values[~np.broadcast_to(absent(column), batch.rows)]
        if falls(values[1:], values[:-1]).any():
            return None
        return Numbers(values[[0, -1]] if len(values) else values, None, column.ticks_per_day)

    parts = []
    for part in source.map(Request((wanted,)), ends, 1):
        if part is None:
            return False
        parts.append(Batch(len(part.values), {wanted: part}, str))
    values = numbers_in(joined(parts), name).values
    return not falls(values[2::2], values[1:-1:2]).any()


def warn_if_unordered(name: str) -> None:
    warn(
        f"The rows are taken in the order given, but the dates in {name!r} do not ascend. "
        f"Pass order={name!r} to take them in time order."
    )


class _Stretch(NamedTuple):
    inside: Any  # the sum over the windows that lie wholly in these rows
    head: np.ndarray
    tail: np.ndarray


class Series:
    """The used rows of a design, ordered by its `order` column or else as they come."""

    def __init__(self, design: Design, pieces: RowPass, distinct: bool) -> None:
        self._design, self._pieces, self._distinct = design, pieces, distinct
        self._order = design.reader.roles.order
        self._sorted = self._order is None or ascends(design.source, self._order, distinct)
        dates = design.source.dates() if self._order is None else []
        if dates and not any(ascends(design.source, name, False) for name in dates):
            warn_if_unordered(dates[0])

    def total(
        self,
        values: Callable[[Piece], np.ndarray],
        lags: int,
        measure: Callable[[np.ndarray], Any],
        padded: bool,
        pieces: RowPass | None = None,
    ) -> Any:
        """Add up `measure`, which sums over each run of lags + 1 rows along its last axis.

        With `padded`, the series has `lags` rows of zeros before it and after it.
        `pieces` gives the rows in other coordinates than the series' own.
        """
        pieces = pieces or self._pieces

        def stretch(rows: np.ndarray) -> _Stretch:
            tail = rows[:, max(rows.shape[1] - lags, 0) :]
            return _Stretch(measure(rows), rows[:, :lags].copy(), tail.copy())

        def of_block(block: Block) -> _Stretch:
            return _chain(
                (stretch(used_only(values(p), p.residuals)) for p in pieces(block)), lags, measure
            )

        designs = [self._design] if self._sorted else self._in_time_order()
        whole = _chain((each for design in designs for each in design.map(of_block)), lags, measure)
        if not padded:
            return whole.inside
        zeros = stretch(np.zeros((len(whole.head), lags)))
        return _chain([zeros, whole, zeros], lags, measure).inside

    def _in_time_order(self) -> Iterator[Design]:
        """The used rows, sorted. Each pass over the source collects the next share of them."""
        design, positions = self._design, self._positions
        # Four cells for each row cost no more than the sorting, and bound the number of passes.
        share = max(_SHARE_CELLS, 4 * len(positions)) // len(design.reader.wanted)
        for first in range(0, len(positions), share):
            ascending, order = np.unique(positions[first : first + share], return_inverse=True)
            batch = take(_rows_at(design, ascending), order)
            yield Design(design.reader, InMemory(batch, design.library), design.threads)

    @functools.cached_property
    def _positions(self) -> np.ndarray:
        """Where the used rows lie in the source, earliest first."""
        pieces, order = self._pieces.residuals_only(), self._order
        assert order is not None
        wanted = order, Use.NUMBER

        def collect(block: Block) -> tuple[Batch, np.ndarray]:
            times = block.batch._replace(columns={wanted: block.batch.columns[wanted]})
            used = ~np.isnan(np.concatenate([piece.residuals for piece in pieces(block)]))
            # A copy, since a view would keep the batch's other columns in memory.
            return take(times, np.arange(block.rows)), used

        batches, used = zip(*self._design.map(collect), strict=True)
        batch = joined(batches)
        positions = np.flatnonzero(np.concatenate(used))
        times = numbers_in(batch, order).values[positions]
        ranks = np.argsort(times, kind="stable")
        if self._distinct and len(ties := np.flatnonzero(np.diff(times[ranks]) == 0)):
            first, second = (batch.locate(int(positions[ranks[ties[0] + k]])) for k in (0, 1))
            raise SumsqError(
                f"HAC needs one row for each time, but {order!r} has a repeated value in {first} "
                f"and {second}. Aggregate the rows, or use cluster= for panel data."
            )
        return positions[ranks]


def _rows_at(design: Design, positions: np.ndarray) -> Batch:
    """The source's rows at some ascending positions."""
    found, start = [], 0
    for batch in design.map_batches(lambda batch: batch):
        first, last = np.searchsorted(positions, [start, start + batch.rows])
        if first < last:
            found.append(take(batch, positions[first:last] - start))
        start += batch.rows
    return joined(found)


def _chain(
    stretches: Iterable[_Stretch], lags: int, measure: Callable[[np.ndarray], Any]
) -> _Stretch:
    def link(a: _Stretch, b: _Stretch) -> _Stretch:
        across = measure(np.hstack([a.tail, b.head]))
        tail = np.hstack([a.tail, b.tail])
        head = np.hstack([a.head, b.head])[:, :lags]
        return _Stretch(a.inside + across + b.inside, head, tail[:, max(tail.shape[1] - lags, 0) :])

    return functools.reduce(link, stretches)
