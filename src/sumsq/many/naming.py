"""What tells many fits apart in tables, plots and `fits[key]`. It needs none of their rows."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sumsq.design.columns import numbers_in
from sumsq.design.roles import Roles
from sumsq.design.time_order import TimeSeries
from sumsq.errors import listed
from sumsq.many.keys import keys_of, values_of
from sumsq.sources.base import Batch, Labels, Numbers
from sumsq.sources.batches import absent
from sumsq.sources.factorize import plain_level

_TIME_UNITS = ("D", 1), ("ms", 86_400 * 10**3), ("us", 86_400 * 10**6), ("ns", 86_400 * 10**9)


class FitAxis(NamedTuple):
    """The axis of a plot along which the fits are drawn."""

    label: str
    values: Any
    fits: np.ndarray | slice  # the fit at each value


class Naming(ABC):
    noun: str
    is_series = False  # whether the fits follow each other in time
    index: Any = None  # a pandas label for each fit, where the fits stand for rows

    @property
    @abstractmethod
    def keys(self) -> Sequence[Any]: ...

    @abstractmethod
    def position(self, key: Any) -> int:
        """Raises LookupError or TypeError for what is no key."""

    @abstractmethod
    def listed_keys(self) -> str: ...

    @abstractmethod
    def columns(self) -> dict[str, Labels]:
        """The first columns of a table with a row for each fit."""

    @abstractmethod
    def axis(self) -> FitAxis: ...


class ByKey(Naming):
    """Groups or responses, each with a value in every key column."""

    def __init__(self, noun: str, columns: dict[str, Labels]) -> None:
        self.noun, self._columns = noun, columns

    @cached_property
    def keys(self) -> Sequence[Any]:
        columns = [values_of(column) for column in self._columns.values()]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {key: position for position, key in enumerate(self.keys)}

    def position(self, key: Any) -> int:
        if key in self._positions:
            return self._positions[key]
        plain = tuple(map(plain_level, key if isinstance(key, tuple) else [key]))
        return self._positions[plain if len(plain) > 1 else plain[0]]

    def listed_keys(self) -> str:
        return listed(self.keys)

    def columns(self) -> dict[str, Labels]:
        return self._columns

    def axis(self) -> FitAxis:
        return FitAxis(_label(list(self._columns)), self.keys, slice(None))

    def describe(self, fit: int) -> str:
        own = (column._replace(codes=column.codes[[fit]]) for column in self._columns.values())
        key = (values_of(column)[0] for column in own)
        parts = (str(part) if isinstance(part, date) else repr(part) for part in key)
        return f"{self.noun} {', '.join(parts)}"


class ByRow(Naming):
    """Windows, each known by the position of its last row.

    The keys and the times are copied, so that they outlast any change to the caller's own.
    """

    noun = "window"
    is_series = True

    def __init__(self, batch: Batch, roles: Roles, series: TimeSeries, index: Any) -> None:
        self._series, self.index = series, index
        self._by = {
            name: column._replace(codes=column.codes.copy())
            for name, column in zip(roles.keys, keys_of(batch, roles.keys), strict=True)
        }
        self._times: dict[str, Numbers] = {}  # the column that order= names, if any
        if roles.order is not None:
            times = numbers_in(batch, roles.order)
            self._times[roles.order] = times._replace(values=times.values.copy())

    @property
    def keys(self) -> Sequence[Any]:
        return range(self._series.rows)

    def position(self, key: Any) -> int:
        return self.keys[operator.index(key)]

    def listed_keys(self) -> str:
        return f"0 to {self._series.rows - 1}"

    def columns(self) -> dict[str, Labels]:
        """Each row's position, and the columns that placed it in its series."""
        positions = np.arange(self._series.rows)
        times = {name: Labels(positions, _as_given(each)) for name, each in self._times.items()}
        placing = self._by | times
        name = "row_position" if "row" in placing else "row"
        return {name: Labels(positions, positions)} | placing

    def axis(self) -> FitAxis:
        rows = self._series.all_rows()
        if len(self._series.bounds) > 2:  # end to end, and apart where the first windows are NaN
            return FitAxis(f"rows, by {_label(list(self._by))}", np.arange(len(rows)), rows)
        if not self._times:
            return FitAxis("row", rows, rows)
        (times,) = self._times.values()
        return FitAxis(_label(list(self._times)), _as_given(times)[rows], rows)


def _label(names: list[str]) -> str:
    """A column that was given as values is named for its keyword, such as `by=`."""
    return ", ".join(name.rstrip("=") for name in names)


def _as_given(column: Numbers) -> np.ndarray:
    """A numeric column's values, with times as datetime64 in a unit that every library has."""
    values, ticks_per_day = column.values, column.ticks_per_day
    if not ticks_per_day:
        return values if column.missing is None else np.where(column.missing, np.nan, values)
    unit, per_day = next(pair for pair in _TIME_UNITS if pair[1] % ticks_per_day == 0)
    times = (values.astype(np.int64) * (per_day // ticks_per_day)).view(f"M8[{unit}]")
    times[absent(column)] = "NaT"
    return times
