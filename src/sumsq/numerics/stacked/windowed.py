"""A fit for each row of some series, of the window that ends at it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sumsq import threads
from sumsq.kernels import layout, rolling
from sumsq.kernels.lanes import queue_cells
from sumsq.kernels.layout import Outcomes, StackModel
from sumsq.kernels.panel import scratch
from sumsq.numerics.block import BadRow, Block
from sumsq.numerics.moments import NO_EQUILIBRATION, equilibration_of
from sumsq.numerics.stacked.segments import bounds_of, joined_ranges, shares
from sumsq.numerics.stacked.shared_scales import scaled_record, underflows
from sumsq.numerics.stacked.stacked_problem import (
    GATHERED_ROWS,
    Refit,
    StackedProblem,
    StackPass,
    outcomes_for_refit,
    residual_block,
)
from sumsq.numerics.stacked.windowing import Decay, Windowing

_PAGE_BYTES = 4096


@dataclass
class WindowsProblem(StackedProblem):
    block: Block  # in order of series, and then of time
    windowing: Windowing
    cores: int

    def solve_once(self, equilibration: np.ndarray) -> StackPass:
        windowing, model, block = self.windowing, self.model, self.block
        bounds, outcomes = windowing.bounds, Outcomes.empty(windowing.fits, model)
        if windowing.is_regular:
            dropped = self._roll(outcomes, model, block, bounds, bounds[:-1], equilibration)
        else:
            dropped = self._count_dropped()
            lasts = windowing.last_rows(np.arange(windowing.fits))
            ends = windowing.starts(lasts), lasts
            self._roll_unevenly(outcomes, model, block, ends, windowing.decay, equilibration)
        self._flag_underflow(outcomes)
        return StackPass(outcomes, dropped)

    def equilibration(self) -> np.ndarray:
        return equilibration_of(self.block)

    def refit_residuals(self, fits: np.ndarray, first: Outcomes) -> Iterator[Refit]:
        """Neighbouring near-perfect windows share their coefficients, so one's residuals serve all.

        Those whose RSS is still short after that are tried again, in ever shorter runs.
        """
        longest = len(fits)
        while len(fits):
            starts, stops = self._runs(fits, longest)
            first_rows, row_stops = self._rows_of_runs(starts, stops)
            for share in shares(row_stops - first_rows, GATHERED_ROWS):
                yield self._refit_runs(starts[share], stops[share], first)
            if longest == 1:
                return
            fits = fits[first.having(layout.RSS_SHORT)[fits]]
            longest = max(longest // 8, 1)

    def _runs(self, fits: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray]:
        """The starts and the stops of runs of consecutive windows, each within one series."""
        begins_series = np.isin(self.windowing.last_rows(fits), self.windowing.bounds)
        is_start = (np.diff(fits, prepend=-2) > 1) | begins_series
        is_start[::longest] = True
        is_last = np.append(is_start[1:], True)
        return fits[is_start], fits[is_last] + 1

    def _rows_of_runs(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        windowing = self.windowing
        return windowing.starts(windowing.last_rows(starts)), windowing.last_rows(stops - 1) + 1

    def _refit_runs(self, starts: np.ndarray, stops: np.ndarray, first: Outcomes) -> Refit:
        """Each run becomes a series of its own: the residuals under its last window's fit."""
        windowing, model = self.windowing, self.model._replace(on_residuals=True)
        first_rows, row_stops = self._rows_of_runs(starts, stops)
        rows, bounds = joined_ranges(first_rows, row_stops), bounds_of(row_stops - first_rows)
        residuals = residual_block(self.block.take(rows), bounds, first.coef[stops - 1], model)
        fits = joined_ranges(starts, stops)
        outcomes = outcomes_for_refit(fits, first, model)
        if windowing.is_regular:
            wanted_from = bounds[1:] - (stops - starts)
            self._roll(outcomes, model, residuals, bounds, wanted_from, NO_EQUILIBRATION)
        else:
            moved_by = np.repeat(bounds[:-1] - first_rows, stops - starts)
            lasts = windowing.last_rows(fits)
            ends = windowing.starts(lasts) + moved_by, lasts + moved_by
            decay = None if windowing.decay is None else windowing.decay.take(rows)
            self._roll_unevenly(outcomes, model, residuals, ends, decay, NO_EQUILIBRATION)
        return Refit(fits, outcomes)

    def _roll(
        self,
        outcomes: Outcomes,
        model: StackModel,
        block: Block,
        bounds: np.ndarray,
        wanted_from: np.ndarray,
        equilibration: np.ndarray,
    ) -> int:
        """Fit the windows of series k that end at wanted_from[k] or later. Count dropped rows."""
        window, columns, record = self.windowing.length, block.columns, scaled_record(block)
        room = rolling.sums_cells(window, int(np.diff(bounds).max()), record.size, columns)
        targets = bounds_of(bounds[1:] - wanted_from)  # each series' rows of the outcomes

        def roll_span(span: tuple[int, int]) -> int:
            starts, stops = np.maximum(targets[:-1], span[0]), np.minimum(targets[1:], span[1])
            to_row = wanted_from - targets[:-1]
            tasks = np.empty((len(starts), layout.TASK_FIELDS), np.int64)
            tasks[:, layout.TASK_SERIES_START] = bounds[:-1]
            tasks[:, layout.TASK_FIRST] = starts + to_row
            tasks[:, layout.TASK_STOP] = stops + to_row
            tasks[:, layout.TASK_TARGET] = starts
            dropped = rolling.roll(
                block.table(), tasks[starts < stops], window, rolling.stride_for(window, columns),
                record, equilibration, model, outcomes, scratch(columns, room),
                np.zeros(queue_cells(len(model.columns))),
            )  # fmt: skip
            if dropped == layout.BAD_ROW:
                raise BadRow
            return dropped

        _touch_pages(outcomes)
        spans = threads.spans(int(targets[-1]), self.cores)
        return sum(threads.ordered_map(roll_span, spans, self.cores))

    def _roll_unevenly(
        self,
        outcomes: Outcomes,
        model: StackModel,
        block: Block,
        ends: tuple[np.ndarray, np.ndarray],
        decay: Decay | None,
        equilibration: np.ndarray,
    ) -> None:
        """Fit the windows whose first rows and last rows are `ends`."""
        (starts, lasts), columns, record = ends, block.columns, scaled_record(block)
        longest = int((lasts - starts).max()) + 1
        in_block = min(longest, len(lasts))  # a block's last window holds a row of all its others
        room = rolling.sums_cells(in_block, block.rows + 1, record.size, columns)
        roots = rolling.NO_DECAY
        if decay is not None:
            roots, state = decay.roots, record[-layout.STATE_ROWS :]
            state[layout.INPUT_ERROR, :columns] += decay.error

        def roll_span(span: tuple[int, int]) -> None:
            rolling.roll_unevenly(
                block.table(), starts, lasts, span, longest, rolling.stride_for(in_block, columns),
                roots, record, equilibration, model, outcomes, scratch(columns, room),
                np.zeros(queue_cells(len(model.columns))),
            )  # fmt: skip

        _touch_pages(outcomes)
        list(threads.ordered_map(roll_span, threads.spans(len(lasts), self.cores), self.cores))

    def _count_dropped(self) -> int:
        block, weighting = self.block, self.model.weighting

        def count(span: tuple[int, int]) -> int:
            work = scratch(block.columns)
            dropped = rolling.count_dropped(block.table(), span, block.columns, weighting, work)
            if dropped == layout.BAD_ROW:
                raise BadRow
            return dropped

        return sum(threads.ordered_map(count, threads.spans(block.rows, self.cores), self.cores))

    def _flag_underflow(self, outcomes: Outcomes) -> None:
        """Flag the windows in which a column is too small throughout for the shared scales."""
        for column in underflows(self.block, scaled_record(self.block)):
            is_lost = self._holds_any(column.is_tiny) & ~self._holds_any(column.is_normal)
            outcomes.status[is_lost & ~outcomes.having(layout.SKIPPED)] |= layout.BOUND_SHORT

    def _holds_any(self, mask: np.ndarray) -> np.ndarray:
        """Which windows hold a row of the mask."""
        counts = np.r_[0, np.cumsum(mask)]
        lasts = self.windowing.last_rows(np.arange(self.windowing.fits))
        return counts[lasts + 1] > counts[self.windowing.starts(lasts)]


def _touch_pages(outcomes: Outcomes) -> None:
    """For speed only: the system hands fresh pages to this thread for less than to the workers.

    It shows in the benchmark of a million windows of 250 rows.
    """
    for array in outcomes.always_written:
        array.reshape(-1)[:: _PAGE_BYTES // array.itemsize] = 0
