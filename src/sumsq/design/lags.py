"""A source that also offers lags of its columns: along the time or the rows, within each unit.

A long source streams if each unit's rows lie together in order of time, since a row's partner is
then near it. Otherwise the columns in use are held in memory.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from sumsq.design.design import cores_for
from sumsq.design.holding import must_stream
from sumsq.design.roles import Roles, described
from sumsq.design.time_steps import period_numbers
from sumsq.errors import SumsqError
from sumsq.formula.tree import Lagged
from sumsq.linalg.partners import partners_in_runs
from sumsq.sources.base import (
    Batch,
    ColumnValues,
    Labels,
    Part,
    Request,
    Source,
    Use,
    Wanted,
    Wrapper,
)
from sumsq.sources.batches import absent, joined, labels_in, take, take_rows
from sumsq.sources.codes import compact
from sumsq.sources.levels import level_key
from sumsq.threads import spans

Partners = dict[int, np.ndarray]  # for each lag, the row that each row takes its cell from, or -1


class WithLags(Wrapper):
    def __init__(self, source: Source, lags: Sequence[Lagged], roles: Roles) -> None:
        if roles.order is None and not source.has_row_order():
            raise SumsqError(
                "Lags need an order, and this query may give its rows in any. "
                "Pass order= with the column of times."
            )
        super().__init__(source)
        self._lags, self._roles = {lag.name: lag for lag in lags}, roles
        self._units = roles.keys + (() if roles.panel is None else (roles.panel,))
        self._placing: list[Wanted] = [(name, Use.LABEL) for name in self._units]
        self._placing += [] if roles.order is None else [(roles.order, Use.NUMBER)]

    def parts(self, request: Request) -> Iterator[Part]:
        lags = [self._lags[name] for name, _ in request.columns if name in self._lags]
        if not lags:
            yield from self._source.parts(request)
            return
        periods = {lag.periods for lag in lags}
        unlagged = [(self._lags[n].column if n in self._lags else n, u) for n, u in request.columns]
        own = request._replace(columns=tuple(dict.fromkeys(unlagged + self._placing)))
        if must_stream(self._source) and self._is_sorted:
            stretches = _with_margins(self._batches(own), max(0, *periods), -min(0, *periods))
        else:
            whole = joined(list(self._batches(own._replace(rows=self.rows or own.rows))))
            stretches = iter([(whole, 0, whole.rows)])
        for batch, start, stop in stretches:
            partners = self._partners(batch, periods)
            for first, last in spans(stop - start, -(-(stop - start) // request.rows)):
                rows = slice(start + first, start + last)
                yield partial(_lagged, batch, rows, request.columns, self._lags, partners)

    def _batches(self, request: Request) -> Iterator[Batch]:
        cores = cores_for(self.rows, len(request.columns), None) if self.size else 1
        return self._source.map(request, lambda batch: batch, cores)

    def _lacks_place(self, batch: Batch) -> np.ndarray | bool:
        """The rows with no time or no unit."""
        gaps: np.ndarray | bool = False
        for wanted in self._placing:
            column = batch.columns[wanted]
            if not isinstance(column, Labels) or column.codes.min(initial=0) < 0:
                gaps = gaps | absent(column)
        return gaps

    def _places(self, batch: Batch) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's unit, and its period if there are times."""
        columns = labels_in(batch, self._units)
        units = columns[0].codes if columns else np.zeros(batch.rows, np.int64)
        for column in columns[1:]:
            count = len(column.levels)
            pairs = units.astype(np.int64) * count + column.codes
            units = compact(pairs, (int(units.max(initial=0)) + 1) * count)[0]
        order, step = self._roles.order, self._roles.time_step
        return units, period_numbers(batch, order, step) if order and step else None

    def _partners(self, batch: Batch, lags: Iterable[int]) -> Partners:
        rows = None  # those with a unit and a time, in order; None while that is all, as they lie
        placing = batch._replace(columns={each: batch.columns[each] for each in self._placing})
        if np.any(gaps := self._lacks_place(batch)):
            rows = np.flatnonzero(~np.asarray(gaps))
        units, periods = self._places(placing if rows is None else take(placing, rows))
        in_turn = np.arange(len(units)) if periods is None else periods
        found = {lag: partners_in_runs(units, in_turn, lag) for lag in lags}
        first = next(iter(found.values()))
        if first.out_of_order is not None or not _lie_together(units, first.runs):
            order = np.lexsort((in_turn, units))
            rows = order if rows is None else rows[order]
            in_turn = np.arange(len(units)) if periods is None else periods[order]
            found = {lag: partners_in_runs(units[order], in_turn, lag) for lag in found}
            if (tie := next(iter(found.values())).out_of_order) is not None:
                raise self._tied(*(batch.locate(int(rows[k])) for k in (tie - 1, tie)))
        if rows is None:
            return {lag: each.rows for lag, each in found.items()}
        partners = {lag: np.full(batch.rows, -1) for lag in found}
        for lag, each in found.items():
            partners[lag][rows] = np.append(rows, -1)[each.rows]
        return partners

    @cached_property
    def _is_sorted(self) -> bool:
        """Whether each unit's rows lie together, in order of time, and all have a place."""
        if not self._source.has_row_order():
            return False
        if not self._placing:
            return True
        seen: set[tuple[str, ...]] = set()
        for batch, start, _ in _with_margins(self._batches(Request(tuple(self._placing))), 1, 0):
            if np.any(self._lacks_place(batch)):
                return False
            units, periods = self._places(batch)
            if periods is not None and partners_in_runs(units, periods, 1).out_of_order is not None:
                return False
            firsts = np.flatnonzero(np.diff(units, prepend=-1))[start:]
            columns = labels_in(batch, self._units)
            keys = [tuple(level_key(c.levels[c.codes[row]]) for c in columns) for row in firsts]
            if len(set(keys) - seen) < len(keys):
                return False
            seen.update(keys)
        return True

    def _tied(self, one: str, other: str) -> SumsqError:
        remedy = "Aggregate them." if self._roles.panel else "For panel data, pass panel= too."
        return SumsqError(
            f"Lags need one row for each time, but {one} and {other} have the same period in "
            f"{described(str(self._roles.order))}. {remedy}"
        )


def _lie_together(units: np.ndarray, runs: int) -> bool:
    """Whether there are no more runs of one unit than there are units."""
    if runs <= 1 or (units[1:] >= units[:-1]).all():
        return True
    return runs == len(compact(units, int(units.max()) + 1)[1])


def _with_margins(
    batches: Iterable[Batch], before: int, after: int
) -> Iterator[tuple[Batch, int, int]]:
    """Batches whose own rows, from a start to a stop, have so many rows before and after them."""
    held, start = None, 0
    for batch in batches:
        held = joined([held, batch]) if held else batch
        if (stop := held.rows - after) > start:
            yield held, start, stop
            kept = max(stop - before, 0)
            held, start = take(held, np.arange(kept, held.rows)), stop - kept
    if held and (start < held.rows or not held.rows):
        yield held, start, held.rows


def _lagged(
    batch: Batch, rows: slice, wanted: Sequence[Wanted], lags: dict[str, Lagged], partners: Partners
) -> Batch:
    columns: dict[Wanted, ColumnValues] = {}
    for name, use in wanted:
        if lag := lags.get(name):
            columns[name, use] = _taken(batch.columns[lag.column, use], partners[lag.periods][rows])
        else:
            columns[name, use] = take_rows(batch.columns[name, use], rows)
    return take(batch._replace(columns={}), rows)._replace(columns=columns)


def _taken(column: ColumnValues, partners: np.ndarray) -> ColumnValues:
    """The cells of those rows, and a missing one for -1."""
    taken, gaps = take_rows(column, partners), partners < 0
    if isinstance(taken, Labels):
        taken.codes[gaps] = -1
        return taken
    if taken.values.dtype.kind == "f" and taken.ratio is None:
        taken.values[gaps] = np.nan
        return taken
    return taken._replace(missing=gaps if taken.missing is None else gaps | taken.missing)
