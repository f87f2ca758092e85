"""Rows as series: apart by key, and in order of time."""

from functools import cached_property

import numpy as np

from sumsq.design.design import Design
from sumsq.design.evaluation import numbers_in
from sumsq.inference.series import warn_if_unordered
from sumsq.sources.base import Numbers, Request, Use
from sumsq.sources.batches import absent, joined


class Series:
    """Series k has the places from bounds[k] to bounds[k + 1]. Some rows may have no place.

    `index` has the row at each place, and is None where places are rows.
    """

    def __init__(self, rows: int, bounds: np.ndarray, index: np.ndarray | None = None) -> None:
        self.rows, self.bounds, self.index = rows, bounds, index

    def rows_at(self, places: np.ndarray) -> np.ndarray:
        return places if self.index is None else self.index[places]

    def places_of(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.index is None or not len(rows) else self._places[rows]

    @cached_property
    def _places(self) -> np.ndarray:
        places, all_places = np.zeros(self.rows, np.int64), np.arange(self.bounds[-1])
        places[self.rows_at(all_places)] = all_places
        return places

    def starts(self, places: np.ndarray) -> np.ndarray:
        """Where the series of each place begins."""
        return self.bounds[np.searchsorted(self.bounds, places, side="right") - 1]

    def _dated(self, times: Numbers) -> "Series":
        """Without the rows that have no time."""
        if not np.any(gaps := absent(times)):
            return self
        index = self.rows_at(np.arange(self.bounds[-1]))
        kept = np.flatnonzero(~np.asarray(gaps)[index])
        return Series(self.rows, np.searchsorted(kept, self.bounds), index[kept])

    def _ascends(self, times: Numbers) -> bool:
        values = times.values if self.index is None else times.values[self.index]
        falls = np.flatnonzero(values[1:] < values[:-1]) + 1
        return len(falls) < len(self.bounds) and bool((self.starts(falls) == falls).all())

    def by_time(self, times: Numbers) -> "Series":
        """Each series sorted by time. Ties keep their order."""
        dated = self._dated(times)
        if dated._ascends(times):
            return dated
        index, sizes = dated.rows_at(np.arange(dated.bounds[-1])), np.diff(dated.bounds)
        order = np.lexsort((times.values[index], np.repeat(np.arange(len(sizes)), sizes)))
        return Series(self.rows, dated.bounds, index[order])

    def check_dates(self, design: Design) -> None:
        """Warn if the source has dates, and the rows of a series follow none of them."""
        if dates := design.source.dates():
            request = Request(tuple((name, Use.NUMBER) for name in dates), rows=self.rows)
            batch = joined(list(design.source.map(request, lambda each: each, 1)))
            columns = (numbers_in(batch, name) for name in dates)
            if not any(self._dated(times)._ascends(times) for times in columns):
                warn_if_unordered(dates[0])
