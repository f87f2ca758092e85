"""One fit for each row, of the window that ends at it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sumsq import threads
from sumsq.core.block import BadRow, Block
from sumsq.core.moments import NO_GAUGES, NO_INDEX, magnitudes, note_habits, record_shape
from sumsq.design.arithmetic import numbers_in
from sumsq.design.design import Design, blaming, cores_for
from sumsq.errors import SumsqError
from sumsq.inference.series import warn_if_unordered
from sumsq.intake.options import Options, require_count
from sumsq.kernels import layout as at
from sumsq.kernels import windows
from sumsq.kernels.lanes import queue_cells
from sumsq.kernels.panel import scratch
from sumsq.many.dense import Dense
from sumsq.many.family import HELD_ROWS, Family, hold
from sumsq.many.keys import Grouping, keys_of, ranges, rounds
from sumsq.sources.base import Batch, Labels, Numbers, Request, Use
from sumsq.sources.held import absent, joined, take


def _scaled_record(block: Block) -> np.ndarray:
    """An empty record with scales from typical sizes, so that no outlier sets them."""
    record = np.zeros(record_shape(block.columns))
    state, sizes = record[-at.STATE_ROWS :], magnitudes(block)
    sizes[-1] **= -1 if block.weighting == at.ERRORS else 0.5
    exponents = np.frexp(np.where(np.isfinite(sizes), sizes, 1.0))[1].clip(-1000, 1000)
    scales = np.ldexp(1.0, np.where(abs(exponents) > 60, -exponents, 0))
    state[at.SCALE, : block.columns], state[at.TALLY, at.ROOT_SCALE] = (
        [1.0, *scales[:-1]],
        scales[-1],
    )
    note_habits(state, block)
    return record


class Windows(Family):
    """Places count along the rows in series order: by key, and then by time."""

    noun = "window"
    ordered = True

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
        rows, spec = self.batch.rows, held.survey()
        self.window = min(int(window or rows), rows)
        least = min(int(min_nobs or window or len(spec.names) + 1), rows + 1)
        self.dense = Dense(design.reader, spec, options, least)
        self.block = self.dense.block(self.batch)
        self.keys = {}
        self.index, self.bounds = NO_INDEX, np.array([0, rows])
        self._arrange()

    def _arrange(self) -> None:
        roles, batch = self.design.roles, self.batch
        if roles.keys:
            grouping = Grouping(keys_of(batch, roles.keys))
            self.index, self.bounds = grouping.index, grouping.bounds
        if roles.order is not None and not self._ascends(
            times := numbers_in(batch, roles.order), gaps=False
        ):
            index = self._rows(np.arange(self.bounds[-1]))
            series = np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))
            dated = ~np.broadcast_to(absent(times), batch.rows)[index]
            index, series = index[dated], series[dated]
            self.index = index[np.lexsort((times.values[index], series))]
            self.bounds = np.searchsorted(series, np.arange(len(self.bounds)))
        elif roles.order is None and (dates := self.design.source.dates()):
            request = Request(tuple((name, Use.NUMBER) for name in dates), rows=batch.rows)
            stamps = joined(list(self.design.source.map(request, lambda each: each, 1)))
            if not any(self._ascends(numbers_in(stamps, name), gaps=True) for name in dates):
                warn_if_unordered(dates[0])

    def _ascends(self, times: Numbers, gaps: bool) -> bool:
        """Whether times never fall within a series. `gaps` says if they may be missing."""
        values, missing = times.values, np.broadcast_to(absent(times), self.batch.rows)
        if len(self.index):
            values, missing = values[self.index], missing[self.index]
        falls = (values[1:] < values[:-1]) & ~missing[1:] & ~missing[:-1]
        falls[self.bounds[1:-1] - 1] = False
        return not falls.any() and (gaps or not missing.any())

    def _rows(self, places: np.ndarray) -> np.ndarray:
        return self.index[places] if len(self.index) else places

    def _places(self, rows: np.ndarray) -> np.ndarray:
        if not len(self.index):
            return rows
        places = np.empty(self.batch.rows, np.int64)
        places[self.index] = np.arange(len(self.index))
        return places[rows]

    def _series_starts(self, places: np.ndarray) -> np.ndarray:
        return self.bounds[np.searchsorted(self.bounds, places, side="right") - 1]

    def _fit(
        self, block: Block, tasks: np.ndarray, gauges: np.ndarray,
        floor: np.ndarray | None = None,
    ) -> tuple[at.Outcomes, int]:  # fmt: skip
        """A task is a series' start, and the first and the stop of the windows wanted from it."""
        model, window, q = (
            self.dense.model._replace(rerun=floor is not None),
            self.window,
            block.columns,
        )
        targets = np.r_[0, np.cumsum(tasks[:, 2] - tasks[:, 1])]
        outcomes = at.Outcomes.blank(targets[-1], len(model.order) - 1, floor)
        tasks, record = np.column_stack([tasks, targets[:-1]]), _scaled_record(block)
        longest = int((tasks[:, 2] - tasks[:, 0]).max(initial=0))
        room = windows.sums_cells(window, longest, record.size, q)

        def work(span: tuple[int, int]) -> int:
            own = tasks[(targets[1:] > span[0]) & (targets[:-1] < span[1])]
            own[:, 2] = np.minimum(own[:, 2], own[:, 1] + span[1] - own[:, 3])
            own[:, 1::2] += np.maximum(span[0] - own[:, 3:], 0)
            dropped = windows.roll(
                block.table(), own, window, windows.stride_for(window, q), record.copy(),
                gauges, model, outcomes, scratch(q, room), np.zeros(queue_cells(len(model.order))),
            )  # fmt: skip
            if dropped == at.BAD_ROW:
                raise BadRow
            return dropped

        cores = cores_for(40 * int(targets[-1]), q, self.options.threads)
        return outcomes, sum(
            threads.ordered_map(work, threads.spans(int(targets[-1]), cores), cores)
        )

    def run(self, gauges: np.ndarray) -> at.Outcomes:
        tasks = np.column_stack([self.bounds[:-1], self.bounds[:-1], self.bounds[1:]])
        with blaming(self.design.reader, self.batch):
            block = self.block.take(self.index) if len(self.index) else self.block
            outcomes, dropped = self._fit(block, tasks, gauges)
        self.dropped = dropped + self.batch.rows - int(self.bounds[-1])
        if len(outcomes.r2) == self.batch.rows and not len(self.index):
            return outcomes
        by_row = at.Outcomes.blank(self.batch.rows, outcomes.coef.shape[1])
        fills = np.nan, np.nan, np.nan, 0, np.nan, at.SKIPPED, 0, 0
        for target, values, fill in zip(by_row, outcomes, fills, strict=True):
            if len(values) < len(target):
                target[:] = fill
            target[self.index] = values
        return by_row

    def rerun(
        self, fits: np.ndarray, first: at.Outcomes
    ) -> Iterator[tuple[np.ndarray, at.Outcomes]]:
        """Neighbouring near-perfect windows share their coefficients, so one's residuals serve all.

        Those that this does not settle are tried again in ever shorter runs.
        """
        longest = 8 * len(fits)
        while longest > 1 and len(fits := fits[first.status[fits] & at.RSS_SHORT > 0]):
            longest = max(longest // 8, 1)
            places = np.sort(self._places(fits))
            series = self._series_starts(places)
            begins = (np.diff(places, prepend=-2) > 1) | (places == series)
            begins = np.flatnonzero(begins | (np.arange(len(places)) % longest == 0))
            starts, stops = places[begins], places[np.r_[begins[1:], len(places)] - 1] + 1
            reach = np.maximum(series[begins], starts - self.window + 1)
            for share in rounds(stops - reach, HELD_ROWS):
                gathered, owners, bounds = ranges(reach[share], stops[share])
                coef = first.coef[self._rows(stops[share] - 1)]
                block = self.dense.less_fit(self.block.take(self._rows(gathered)), coef, owners)
                tasks = np.column_stack(
                    [bounds[:-1], bounds[1:] - (stops - starts)[share], bounds[1:]]
                )
                some = self._rows(ranges(starts[share], stops[share])[0])
                yield some, self._fit(block, tasks, NO_GAUGES, first.floor[some])[0]

    def designs(self, fits: np.ndarray, first: at.Outcomes) -> Iterator[Design]:
        places = self._places(fits) if len(fits) else fits
        for start, place in zip(self._series_starts(places).tolist(), places.tolist(), strict=True):
            span = slice(max(start, place - self.window + 1), place + 1)
            yield self.held(take(self.batch, self.index[span] if len(self.index) else span))

    def describe(self, fit: int) -> str:
        return f"the window that ends at {self.batch.locate(fit)}"

    def key_columns(self) -> dict[str, Labels]:
        """Each row's position, and the columns that placed it in its series."""
        positions, roles = np.arange(self.batch.rows), self.design.roles
        columns = {"row": Labels(positions, positions)}
        columns |= dict(zip(roles.keys, keys_of(self.batch, roles.keys), strict=True))
        if roles.order is not None:
            columns[roles.order] = Labels(positions, _as_given(self.batch, roles.order))
        return columns

    def axis(self) -> tuple[str, Any, np.ndarray]:
        rows, order = self._rows(np.arange(self.bounds[-1])), self.design.roles.order
        if order is None or len(self.bounds) > 2:
            # Several series lie end to end, apart where their first windows have no fit.
            label = (
                f"rows, by {', '.join(self.design.roles.keys)}" if len(self.bounds) > 2 else "row"
            )
            return label, np.arange(len(rows)), rows
        return order.rstrip("="), _as_given(self.batch, order)[rows], rows


def _as_given(batch: Batch, name: str) -> np.ndarray:
    column = numbers_in(batch, name)
    if not column.ticks_per_day:
        return (
            column.values
            if column.missing is None
            else np.where(column.missing, np.nan, column.values)
        )
    per_second = column.ticks_per_day // 86400
    unit = next((u for k, u in enumerate(("s", "ms", "us", "ns")) if per_second == 1000**k), "us")
    ticks = column.values.astype(np.int64) * (
        np.timedelta64(1, "D") // np.timedelta64(1, unit) // column.ticks_per_day
    )
    times = np.where(absent(column), np.datetime64("NaT", unit), ticks.view(f"M8[{unit}]"))
    return times.astype(
        "M8[D]" if column.ticks_per_day == 1 else "M8[ms]" if unit == "s" else times.dtype
    )
