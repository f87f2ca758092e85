"""One fit for each row, of the window that ends at it."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from sumsq.design.columns import floats_of, numbers_in
from sumsq.design.design import Design, cores_for, naming_bad_rows, no_rows
from sumsq.design.holding import collect, in_memory
from sumsq.design.reader import reader_for
from sumsq.design.roles import described, weights_in
from sumsq.design.selection import Selection
from sumsq.design.time_order import TimeSeries
from sumsq.errors import SumsqError
from sumsq.intake.options import Options
from sumsq.linalg import Weighting
from sumsq.linalg.stacked import RowRanges, Solutions, Span, Windowing, WindowsProblem, solve_stack
from sumsq.many.keys import Grouping
from sumsq.many.model_matrix import ModelMatrix
from sumsq.many.regressions import Regressions
from sumsq.many.window_naming import ByRow
from sumsq.many.window_sizes import WindowSizes
from sumsq.sources.base import Batch, Numbers, Use
from sumsq.sources.batches import labels_in, take
from sumsq.sources.in_memory import InMemory

_WEIGHTS = "weights="  # the column of one window's weights, named as given values are
_LEAST_WEIGHT = np.finfo(np.float64).smallest_subnormal


class Windows(Regressions):
    """Fits are in the order of their last rows in the data, whatever those rows' places in time."""

    def __init__(self, design: Design, options: Options, sizes: WindowSizes) -> None:
        chosen = design.source.selected()
        if isinstance(design.source, Selection):  # every row has a result, which is NaN for some
            design = Design(design.reader, design.source.unfiltered, design.threads)
        self._batch = batch = collect(design)
        self._used = batch if chosen is None else take(batch, np.flatnonzero(chosen))
        spec = in_memory(design, self._used).survey()
        min_nobs = sizes.min_nobs or sizes.rows or len(spec.names) + 1
        min_nobs = min(int(min_nobs), batch.rows + 1)
        matrix = ModelMatrix(
            design.reader, spec, design.reader.booleans_in(batch), options, min_nobs
        )
        super().__init__(design, options, matrix)

        self._series = _series_of(design, batch, chosen)
        if not self._series.bounds[-1]:
            self.refuse_bad_cells()
            raise no_rows(batch.rows)
        length = min(int(sizes.rows or batch.rows), batch.rows)
        span = None if sizes.days is None else self._span_in_time("window", sizes.days)
        self._halflife = self._halflife_of(sizes)
        step = min(sizes.step, batch.rows)
        self._windowing = Windowing.of(self._series.bounds, length, span, self._halflife, step)

        self._fits, self._last_rows = self._series, None
        if self._windowing.fitted is not None:
            self._fits, self._last_rows = self._series.of_places(self._windowing.fitted)
        self._index = design.source.index() if design.library == "pandas" else None
        self._naming = ByRow(batch, design.roles, self._fits, self._index, self._last_rows)

    def _span_in_time(self, keyword: str, days: Fraction) -> Span:
        order, index = self.design.roles.order, self._series.index
        assert order is not None
        times = numbers_in(self._batch, order)
        if not times.ticks_per_day:
            raise SumsqError(
                f"{keyword}= is a length of time, but there are no dates or times in "
                f"{described(order)}. Convert them to dates, or pass a number of rows."
            )
        ticks = times.values if index is None else times.values[index]
        return Span(ticks.astype(np.int64).view(np.uint64), days * times.ticks_per_day)

    def _halflife_of(self, sizes: WindowSizes) -> Span | None:
        if sizes.halflife_days is not None:
            return self._span_in_time("halflife", sizes.halflife_days)
        if sizes.halflife_rows is not None:
            return Span(np.arange(self._series.bounds[-1], dtype=np.uint64), sizes.halflife_rows)
        return None

    def solve(self, keep_results: bool) -> Solutions:
        block, index = self.matrix.block(self._batch), self._series.index
        if index is not None:
            block = block.take(index)
        cores = cores_for(40 * block.rows, block.columns, self.options.threads)
        problem = WindowsProblem(self.matrix.model, block, self._windowing, cores)
        with naming_bad_rows(self.design.reader, self._used):
            solutions = solve_stack(problem, keep_results)
        if self._fits.index is not None:
            solutions = solutions.scattered(self._fits.index, self._fits.rows)
        in_no_series = self._used.rows - block.rows
        return solutions._replace(dropped=solutions.dropped + in_no_series)

    def row_ranges(self, fits: np.ndarray, nobs: np.ndarray) -> Iterator[tuple[Batch, RowRanges]]:
        if self._halflife is not None:  # each window weighs the rows in its own way
            return
        in_order = np.sort(self._fits.places_of(fits))
        fits, lasts = self._fits.rows_at(in_order), self._windowing.last_rows(in_order)
        starts, block = self._windowing.starts(lasts), self.matrix.block(self._batch)
        yield self._batch, RowRanges(fits, starts, lasts + 1, block, self._series.index)

    @property
    def naming(self) -> ByRow:
        return self._naming

    def describe(self, fit: int) -> str:
        row = fit if self._last_rows is None else int(self._last_rows[fit])
        return f"the window that ends at {self._batch.locate(row)}"

    def designs(self, fits: np.ndarray, nobs: np.ndarray) -> Iterator[tuple[int, Design]]:
        for fit, places in zip(fits.tolist(), self._places_of(fits), strict=True):
            batch = take(self._batch, self._rows_at(places))
            if self._halflife is None:
                yield fit, in_memory(self.design, batch)
            else:
                yield fit, _with_decay(self.design, batch, self._halflife.halvings(places))

    def rows_of(self, fit: int) -> np.ndarray | slice:
        return self._rows_at(next(self._places_of(np.array([fit]))))

    def _places_of(self, fits: np.ndarray) -> Iterator[slice]:
        lasts = self._windowing.last_rows(self._fits.places_of(fits))
        return map(slice, self._windowing.starts(lasts).tolist(), (lasts + 1).tolist())

    def _rows_at(self, places: slice) -> np.ndarray | slice:
        return places if self._series.index is None else self._series.index[places]

    def batches(self) -> Iterator[Batch]:
        yield self._batch

    def refuse_bad_cells(self) -> None:
        in_memory(self.design, self._used).refuse_bad_cells()

    def index(self) -> Any:
        return self._index


def _with_decay(design: Design, batch: Batch, halvings: np.ndarray) -> Design:
    """The same model of one window's rows, with its weights halved so many times."""
    weights = 0.5**halvings
    if design.roles.weights is not None:
        given = floats_of(weights_in(batch, design.roles))
        # A weight that underflowed to 0 would take its row out of the count.
        weights = np.where(given > 0, np.maximum(given * weights, _LEAST_WEIGHT), given)
    roles = design.roles._replace(weights=_WEIGHTS, weighting=Weighting.WEIGHTS, weights_from=None)
    batch = batch._replace(columns={**batch.columns, (_WEIGHTS, Use.NUMBER): Numbers(weights)})
    reader = reader_for(design.reader.formula, roles)
    return Design(reader, InMemory(batch, design.library), design.threads)


def _series_of(design: Design, batch: Batch, chosen: np.ndarray | None) -> TimeSeries:
    """The chosen rows by key, and then by time."""
    roles = design.roles
    series = TimeSeries(batch.rows, np.array([0, batch.rows]))
    if roles.keys:
        grouping = Grouping(labels_in(batch, roles.keys))
        series = TimeSeries(batch.rows, grouping.bounds, grouping.index)
    if chosen is not None:
        series = series.only(chosen)
    if roles.order is not None:
        return series.by_time(numbers_in(batch, roles.order))
    series.check_given_order(design.source)
    return series
