"""One fit for each row, of the window that ends at it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sumsq.design.columns import numbers_in
from sumsq.design.design import Design, cores_for, naming_bad_rows, no_rows
from sumsq.design.holding import collect, in_memory
from sumsq.design.selection import Selection
from sumsq.design.time_order import TimeSeries
from sumsq.errors import SumsqError
from sumsq.intake.options import Options
from sumsq.linalg.stacked import Solutions, Windowing, WindowsProblem, solve_stack
from sumsq.many.keys import Grouping, keys_of
from sumsq.many.model_matrix import ModelMatrix
from sumsq.many.regressions import Regressions
from sumsq.many.window_naming import ByRow
from sumsq.sources.base import Batch
from sumsq.sources.batches import take
from sumsq.variants import require_count


class Windows(Regressions):
    """A fit's position is that of its last row in the data, whatever the row's place in time."""

    def __init__(
        self, design: Design, options: Options, window: int | None, min_nobs: int | None
    ) -> None:
        _check_sizes(window, min_nobs)
        chosen = design.source.selected()
        if isinstance(design.source, Selection):  # every row has a result, which is NaN for some
            design = Design(design.reader, design.source.unfiltered, design.threads)
        self._batch = batch = collect(design)
        self._used = batch if chosen is None else take(batch, np.flatnonzero(chosen))
        spec = in_memory(design, self._used).survey()
        if min_nobs is None:
            min_nobs = len(spec.names) + 1 if window is None else window
        min_nobs = min(int(min_nobs), batch.rows + 1)
        matrix = ModelMatrix(
            design.reader, spec, design.reader.booleans_in(batch), options, min_nobs
        )
        super().__init__(design, options, matrix)

        self._series = _series_of(design, batch, chosen)
        if not self._series.bounds[-1]:
            self.refuse_bad_cells()
            raise no_rows(batch.rows)
        length = batch.rows if window is None else min(int(window), batch.rows)
        self._windowing = Windowing(self._series.bounds, length)
        index = design.source.index() if design.library == "pandas" else None
        self._naming = ByRow(batch, design.roles, self._series, index)

    def solve(self, keep_results: bool) -> Solutions:
        block, index, rows = self.matrix.block(self._batch), self._series.index, self._batch.rows
        if index is not None:
            block = block.take(index)
        cores = cores_for(40 * block.rows, block.columns, self.options.threads)
        problem = WindowsProblem(self.matrix.model, block, self._windowing, cores)
        with naming_bad_rows(self.design.reader, self._used):
            solutions = solve_stack(problem, keep_results)
        if index is None:
            return solutions
        in_no_series = self._used.rows - block.rows
        return solutions.scattered(index, rows)._replace(dropped=solutions.dropped + in_no_series)

    @property
    def naming(self) -> ByRow:
        return self._naming

    def describe(self, fit: int) -> str:
        return f"the window that ends at {self._batch.locate(fit)}"

    def designs(self, fits: np.ndarray, nobs: np.ndarray) -> Iterator[tuple[int, Design]]:
        for fit, rows in zip(fits.tolist(), self._rows_of(fits), strict=True):
            yield fit, in_memory(self.design, take(self._batch, rows))

    def rows_of(self, fit: int) -> np.ndarray | slice:
        return next(self._rows_of(np.array([fit])))

    def _rows_of(self, fits: np.ndarray) -> Iterator[np.ndarray | slice]:
        places, index = self._series.places_of(fits), self._series.index
        starts = self._windowing.starts(places)
        for start, last in zip(starts.tolist(), places.tolist(), strict=True):
            span = slice(start, last + 1)
            yield span if index is None else index[span]

    def refuse_bad_cells(self) -> None:
        in_memory(self.design, self._used).refuse_bad_cells()

    def index(self) -> Any:
        return self._naming.index


def _check_sizes(window: int | None, min_nobs: int | None) -> None:
    for name, value in (("window", window), ("min_nobs", min_nobs)):
        if value is not None:
            require_count(name, value, 1)
    if window is not None and min_nobs is not None and min_nobs > window:
        raise SumsqError(
            f"min_nobs={min_nobs} exceeds window={window}, so no window has a fit. Lower it."
        )


def _series_of(design: Design, batch: Batch, chosen: np.ndarray | None) -> TimeSeries:
    """The chosen rows by key, and then by time."""
    roles = design.roles
    series = TimeSeries(batch.rows, np.array([0, batch.rows]))
    if roles.keys:
        grouping = Grouping(keys_of(batch, roles.keys))
        series = TimeSeries(batch.rows, grouping.bounds, grouping.index)
    if chosen is not None:
        series = series.only(chosen)
    if roles.order is not None:
        return series.by_time(numbers_in(batch, roles.order))
    series.check_given_order(design.source)
    return series
