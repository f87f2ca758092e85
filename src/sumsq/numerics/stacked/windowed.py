"""A fit for each row of some series, of the window that ends at it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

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

_PAGE_BYTES = 4096


class Windowing(NamedTuple):
    """Windows of up to `length` rows. Series k has the rows from bounds[k] to bounds[k + 1]."""

    bounds: np.ndarray
    length: int

    def starts(self, last_rows: np.ndarray) -> np.ndarray:
        """Where the windows that end at these rows begin."""
        series_starts = self.bounds[np.searchsorted(self.bounds, last_rows, side="right") - 1]
        return np.maximum(series_starts, last_rows - self.length + 1)


@dataclass
class WindowsProblem(StackedProblem):
    block: Block  # in order of series, and then of time
    windowing: Windowing
    cores: int

    def solve_once(self, equilibration: np.ndarray) -> StackPass:
        bounds = self.windowing.bounds
        outcomes = Outcomes.empty(self.block.rows, self.model)
        dropped = self._roll(outcomes, self.model, self.block, bounds, bounds[:-1], equilibration)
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
            for share in shares(stops - self.windowing.starts(starts), GATHERED_ROWS):
                yield self._refit_runs(starts[share], stops[share], first)
            if longest == 1:
                return
            fits = fits[first.having(layout.RSS_SHORT)[fits]]
            longest = max(longest // 8, 1)

    def _runs(self, fits: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray]:
        """The starts and the stops of runs of consecutive windows, each within one series."""
        is_start = (np.diff(fits, prepend=-2) > 1) | np.isin(fits, self.windowing.bounds)
        is_start[::longest] = True
        is_last = np.append(is_start[1:], True)
        return fits[is_start], fits[is_last] + 1

    def _refit_runs(self, starts: np.ndarray, stops: np.ndarray, first: Outcomes) -> Refit:
        """Each run becomes a series of its own: the residuals under its last window's fit."""
        model, first_rows = self.model._replace(on_residuals=True), self.windowing.starts(starts)
        rows, bounds = (
            self.block.take(joined_ranges(first_rows, stops)),
            bounds_of(stops - first_rows),
        )
        residuals = residual_block(rows, bounds, first.coef[stops - 1], model)
        fits = joined_ranges(starts, stops)
        outcomes = outcomes_for_refit(fits, first, model)
        wanted_from = bounds[1:] - (stops - starts)
        self._roll(outcomes, model, residuals, bounds, wanted_from, NO_EQUILIBRATION)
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

    def _flag_underflow(self, outcomes: Outcomes) -> None:
        """Flag the windows in which a column is too small throughout for the shared scales."""
        for column in underflows(self.block, scaled_record(self.block)):
            is_lost = self._holds_any(column.is_tiny) & ~self._holds_any(column.is_normal)
            outcomes.status[is_lost & ~outcomes.having(layout.SKIPPED)] |= layout.BOUND_SHORT

    def _holds_any(self, mask: np.ndarray) -> np.ndarray:
        """Which windows hold a row of the mask."""
        counts = np.r_[0, np.cumsum(mask)]
        return counts[1:] > counts[self.windowing.starts(np.arange(len(mask)))]


def _touch_pages(outcomes: Outcomes) -> None:
    """For speed only: the calling thread is given fresh memory sooner than the workers are."""
    for array in (outcomes.coef, outcomes.se, outcomes.rss, outcomes.mss, outcomes.nobs):
        array.reshape(-1)[:: _PAGE_BYTES // array.itemsize] = 0
