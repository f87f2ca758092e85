"""One fit for each row, of the window that ends at it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sumsq import threads
from sumsq.design.design import Design, cores_for, naming_bad_rows, no_rows
from sumsq.design.evaluation import numbers_in
from sumsq.design.reader import Roles
from sumsq.design.time_order import TimeSeries
from sumsq.errors import SumsqError
from sumsq.intake.options import Options
from sumsq.kernels import layout, rolling
from sumsq.kernels.lanes import queue_cells
from sumsq.kernels.panel import scratch
from sumsq.many.dense import Dense
from sumsq.many.family import HELD_ROWS, Family, hold
from sumsq.many.keys import Grouping, keys_of, ranges, rounds
from sumsq.many.scales import faint_rows, scaled_record
from sumsq.numerics.block import BadRow, Block
from sumsq.numerics.moments import NO_EQUILIBRATION
from sumsq.sources.base import Batch, ColumnValues, Labels, Use, Wanted
from sumsq.sources.batches import absent, take
from sumsq.variants import require_count

_TIME_UNITS = ("D", 1), ("ms", 86_400 * 10**3), ("us", 86_400 * 10**6), ("ns", 86_400 * 10**9)


class Windows(Family):
    """Places count along the rows in series order: by key, and then by time."""

    noun = "window"
    ordered = True
    holds_rows = True

    def __init__(
        self, design: Design, options: Options, window: int | None, min_nobs: int | None
    ) -> None:
        super().__init__(design, options)
        for name, value in (("window", window), ("min_nobs", min_nobs)):
            if value is not None:
                require_count(name, value, 1)
        if window and min_nobs and min_nobs > window:
            raise SumsqError(
                f"min_nobs={min_nobs} exceeds window={window}, so no window has a fit. Lower it."
            )
        held, self.batch = hold(design)
        # Tables and plots show these columns, whatever becomes of the caller's own.
        self._index = design.source.index() if self.library == "pandas" else None
        self._placing = _copied(self.batch, design.roles)
        rows, spec = self.batch.rows, held.survey()
        self.window = min(int(window or rows), rows)
        least = min(int(min_nobs or window or len(spec.names) + 1), rows + 1)
        self.dense = Dense(design.reader, spec, options, least)
        self.block = self.dense.block(self.batch)
        self.keys = {}
        self.series = TimeSeries(rows, np.array([0, rows]))
        if design.roles.keys:
            grouping = Grouping(keys_of(self.batch, design.roles.keys))
            self.series = TimeSeries(rows, grouping.bounds, grouping.index)
        if design.roles.order is None:
            self.series.check_given_order(design.source)
        else:
            self.series = self.series.by_time(numbers_in(self.batch, design.roles.order))
        if not self.series.bounds[-1]:
            self.refuse()
            raise no_rows(rows)

    def _reach(self, places: np.ndarray) -> np.ndarray:
        """Where the windows that end at these places begin."""
        return np.maximum(self.series.starts(places), places - self.window + 1)

    def _fit(
        self, block: Block, tasks: np.ndarray, equilibration: np.ndarray,
        floor: np.ndarray | None = None,
    ) -> tuple[layout.Outcomes, int]:  # fmt: skip
        """A task is a series' start, and the first and the stop of the windows wanted from it."""
        model = self.dense.model._replace(rerun=floor is not None)
        window, q = self.window, block.columns
        targets = np.r_[0, np.cumsum(tasks[:, 2] - tasks[:, 1])]
        outcomes = layout.Outcomes.blank(targets[-1], len(model.order) - 1, floor)
        tasks, record = np.column_stack([tasks, targets[:-1]]), scaled_record(block)
        longest = int((tasks[:, 2] - tasks[:, 0]).max(initial=0))
        room = rolling.sums_cells(window, longest, record.size, q)

        def work(span: tuple[int, int]) -> int:
            own = tasks[(targets[1:] > span[0]) & (targets[:-1] < span[1])]
            own[:, 2] = np.minimum(own[:, 2], own[:, 1] + span[1] - own[:, 3])
            own[:, 1::2] += np.maximum(span[0] - own[:, 3:], 0)
            dropped = rolling.roll(
                block.table(), own, window, rolling.stride_for(window, q), record,
                equilibration, model, outcomes, scratch(q, room),
                np.zeros(queue_cells(len(model.order))),
            )  # fmt: skip
            if dropped == layout.BAD_ROW:
                raise BadRow
            return dropped

        # Fresh pages come quickest to the thread that freed the last ones, so it claims them all.
        for array in outcomes[:5]:
            array.reshape(-1)[:: 4096 // array.itemsize] = 0
        cores = cores_for(40 * int(targets[-1]), q, self.options.threads)
        spans = threads.spans(int(targets[-1]), cores)
        return outcomes, sum(threads.ordered_map(work, spans, cores))

    def _doubt_faint(self, block: Block, status: np.ndarray) -> None:
        """Mark the windows in which a column is too small throughout for the shared scales."""
        for masks in faint_rows(block, scaled_record(block)):
            reach = self._reach(np.arange(block.rows))
            totals = (np.r_[0, np.cumsum(mask)] for mask in masks)
            faint, ample = (total[1:] > total[reach] for total in totals)
            status[faint & ~ample & (status != layout.SKIPPED)] |= layout.BOUND_SHORT

    def run(self, equilibration: np.ndarray) -> layout.Outcomes:
        bounds, index = self.series.bounds, self.series.index
        tasks = np.column_stack([bounds[:-1], bounds[:-1], bounds[1:]])
        block = self.block if index is None else self.block.take(index)
        with naming_bad_rows(self.design.reader, self.batch):
            outcomes, dropped = self._fit(block, tasks, equilibration)
        self.dropped = dropped + self.batch.rows - block.rows
        self._doubt_faint(block, outcomes.status)
        if index is None:
            return outcomes
        by_row = layout.Outcomes.blank(self.batch.rows, outcomes.coef.shape[1])
        fills = np.nan, np.nan, np.nan, 0, np.nan, layout.SKIPPED, 0, 0
        for target, values, fill in zip(by_row, outcomes, fills, strict=True):
            if len(values) < len(target):
                target[:] = fill
            target[index] = values
        return by_row

    def rerun(
        self, fits: np.ndarray, first: layout.Outcomes
    ) -> Iterator[tuple[np.ndarray, layout.Outcomes]]:
        """Neighbouring near-perfect windows share their coefficients, so one's residuals serve all.

        Those that this does not settle are tried again in ever shorter runs.
        """
        longest, rows_at = 8 * len(fits), self.series.rows_at
        while longest > 1 and len(fits := fits[first.status[fits] & layout.RSS_SHORT > 0]):
            longest = max(longest // 8, 1)
            places = np.sort(self.series.places_of(fits))
            begins = (np.diff(places, prepend=-2) > 1) | (places == self.series.starts(places))
            begins = np.flatnonzero(begins | (np.arange(len(places)) % longest == 0))
            starts, stops = places[begins], places[np.r_[begins[1:], len(places)] - 1] + 1
            reach = self._reach(starts)
            for share in rounds(stops - reach, HELD_ROWS):
                gathered, owners, bounds = ranges(reach[share], stops[share])
                coef = first.coef[rows_at(stops[share] - 1)]
                block = self.dense.less_fit(self.block.take(rows_at(gathered)), coef, owners)
                tasks = np.column_stack(
                    [bounds[:-1], bounds[1:] - (stops - starts)[share], bounds[1:]]
                )
                some = rows_at(ranges(starts[share], stops[share])[0])
                yield some, self._fit(block, tasks, NO_EQUILIBRATION, first.floor[some])[0]

    def designs(self, fits: np.ndarray, first: layout.Outcomes) -> Iterator[Design]:
        return (self.held(take(self.batch, rows)) for rows in self._rows_of(fits))

    def rows_of(self, fit: int) -> np.ndarray | slice:
        return next(self._rows_of(np.array([fit])))

    def _rows_of(self, fits: np.ndarray) -> Iterator[np.ndarray | slice]:
        places, index = self.series.places_of(fits), self.series.index
        for start, place in zip(self._reach(places).tolist(), places.tolist(), strict=True):
            span = slice(start, place + 1)
            yield span if index is None else index[span]

    def index(self) -> Any:
        return self._index

    def table_index(self) -> Any:
        return self._index

    def describe(self, fit: int) -> str:
        return f"the window that ends at {self.batch.locate(fit)}"

    def key_columns(self) -> dict[str, Labels]:
        """Each row's position, and the columns that placed it in its series."""
        positions, roles = np.arange(self.batch.rows), self.design.roles
        columns = dict(zip(roles.keys, keys_of(self._placing, roles.keys), strict=True))
        if roles.order is not None:
            columns[roles.order] = Labels(positions, _as_given(self._placing, roles.order))
        return {"row" + "_position" * ("row" in columns): Labels(positions, positions)} | columns

    def axis(self) -> tuple[str, Any, np.ndarray]:
        roles, bounds = self.design.roles, self.series.bounds
        rows = self.series.rows_at(np.arange(bounds[-1]))
        if len(bounds) > 2:  # they lie end to end, apart where their first windows have no fit
            names = ", ".join(name.rstrip("=") for name in roles.keys)
            return f"rows, by {names}", np.arange(len(rows)), rows
        if roles.order is None:
            return "row", rows, rows
        return roles.order.rstrip("="), _as_given(self._placing, roles.order)[rows], rows


def _copied(batch: Batch, roles: Roles) -> Batch:
    """The keys and the times, in memory of their own."""
    columns: dict[Wanted, ColumnValues] = {}
    for name, key in zip(roles.keys, keys_of(batch, roles.keys), strict=True):
        columns[name, Use.LABEL] = key._replace(codes=key.codes.copy())
    if roles.order is not None:
        times = numbers_in(batch, roles.order)
        columns[roles.order, Use.NUMBER] = times._replace(values=times.values.copy())
    return batch._replace(columns=columns)


def _as_given(batch: Batch, name: str) -> np.ndarray:
    """A numeric column's values, with times as datetime64 in a unit that every library has."""
    values, missing, ticks_per_day, _ = column = numbers_in(batch, name)
    if not ticks_per_day:
        return values if missing is None else np.where(missing, np.nan, values)
    unit, per_day = next(pair for pair in _TIME_UNITS if pair[1] % ticks_per_day == 0)
    times = (values.astype(np.int64) * (per_day // ticks_per_day)).view(f"M8[{unit}]")
    times[absent(column)] = "NaT"
    return times
