"""What tells windows apart: the rows that they end at."""

import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sumsq.design.columns import numbers_in
from sumsq.design.roles import Roles
from sumsq.design.time_order import TimeSeries
from sumsq.errors import SumsqError, listed
from sumsq.many.naming import FitAxis, Naming, axis_label
from sumsq.sources.base import Batch, Labels, Numbers
from sumsq.sources.batches import absent, labels_in, take
from sumsq.sources.times import on_the_clock

_TIME_UNITS = ("D", 1), ("ms", 86_400 * 10**3), ("us", 86_400 * 10**6), ("ns", 86_400 * 10**9)


class ByRow(Naming):
    """Windows, each known by the position of its last row.

    The keys and the times are copied, so that they outlast any change to the caller's own.
    """

    noun = "window"
    is_series = True
    ends_at_rows = True

    def __init__(
        self, batch: Batch, roles: Roles, series: TimeSeries, index: Any, kept: np.ndarray | None
    ) -> None:
        """`kept` has the rows that have a fit, unless all do. `series` is of those rows alone."""
        self._rows, self._kept = batch.rows, kept
        if kept is not None:
            batch, index = take(batch, kept), None if index is None else index[kept]
        self._series, self.index = series, index
        self._by = {
            name: column._replace(codes=column.codes.copy())
            for name, column in zip(roles.keys, labels_in(batch, roles.keys), strict=True)
        }
        self._times: dict[str, Numbers] = {}  # the column that order= names, if any
        if roles.order is not None:
            times = numbers_in(batch, roles.order)
            self._times[roles.order] = times._replace(values=times.values.copy())

    @cached_property
    def keys(self) -> Sequence[Any]:
        return range(self._rows) if self._kept is None else self._kept.tolist()

    def position(self, key: Any) -> int:
        row = range(self._rows)[operator.index(key)]
        if self._kept is None:
            return row
        position = int(np.searchsorted(self._kept, row))
        if self._kept[position] != row:
            raise KeyError(key)
        return position

    def listed_keys(self) -> str:
        return f"0 to {self._rows - 1}" if self._kept is None else listed(self.keys)

    def last_rows(self) -> np.ndarray:
        return np.arange(self._rows) if self._kept is None else self._kept

    def key_column(self, name: str) -> Labels:
        return self._by[name]

    def in_order(self) -> np.ndarray:
        return self._series.all_rows()

    @cached_property
    def _shown_times(self) -> dict[str, np.ndarray]:
        return {name: _as_given(column) for name, column in self._times.items()}

    def columns(self) -> dict[str, Labels]:
        """Each row's position, and the columns that placed it in its series."""
        positions = np.arange(self._series.rows)
        times = {name: Labels(positions, each) for name, each in self._shown_times.items()}
        placing = self._by | times
        name = "row_position" if "row" in placing else "row"
        return {name: Labels(positions, self.last_rows())} | placing

    def axis(self) -> FitAxis:
        rows = self.in_order()
        if len(self._series.bounds) > 2:  # end to end, and apart where the first windows are NaN
            return FitAxis(f"rows, by {axis_label(list(self._by))}", np.arange(len(rows)), rows)
        if not self._times:
            return FitAxis("row", self.last_rows()[rows], rows)
        (times,) = self._shown_times.values()
        return FitAxis(axis_label(list(self._times)), times[rows], rows)


def _as_given(column: Numbers) -> np.ndarray:
    """A numeric column's values, with times as datetime64 in a unit that every library has.

    Those that have a zone are as its clocks show them.
    """
    values, ticks_per_day = column.values, column.ticks_per_day
    if not ticks_per_day:
        return values if column.missing is None else np.where(column.missing, np.nan, values)
    unit = next(unit for unit, per_day in _TIME_UNITS if per_day % ticks_per_day == 0)
    try:
        times = on_the_clock(column)
    except SumsqError:  # a zone with no standard name, such as dateutil's tzutc(), is shown in UTC
        times = on_the_clock(column._replace(zone=None))
    times = times.astype(f"M8[{unit}]")
    times[absent(column)] = "NaT"
    return times
