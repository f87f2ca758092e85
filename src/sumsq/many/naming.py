"""What tells many fits apart in tables, plots and `fits[key]`. It needs none of their rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sumsq.errors import listed
from sumsq.many.keys import key_at, values_of
from sumsq.sources.base import Labels
from sumsq.sources.factorize import plain_level


class FitAxis(NamedTuple):
    """The axis of a plot along which the fits are drawn."""

    label: str
    values: Any
    fits: np.ndarray | slice  # the fit at each value


class Naming(ABC):
    noun: str
    is_series = False  # whether the fits follow each other in time
    ends_at_rows = False  # whether each key is the position of its fit's last row, as a window's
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

    def key_column(self, name: str) -> Labels:
        """Each fit's value in a column that by= names."""
        return self.columns()[name]

    def in_order(self) -> np.ndarray | slice:
        """The fits by key, and then by time."""
        return self.axis().fits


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
        return FitAxis(axis_label(list(self._columns)), self.keys, slice(None))

    def describe(self, fit: int) -> str:
        key = key_at(self._columns.values(), fit)
        parts = (str(part) if isinstance(part, date) else repr(part) for part in key)
        return f"{self.noun} {', '.join(parts)}"


def axis_label(names: list[str]) -> str:
    """A column that was given as values is named for its keyword, such as `by=`."""
    return ", ".join(name.rstrip("=") for name in names)
