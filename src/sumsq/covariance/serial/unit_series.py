"""The scores of a panel as one series: each unit's in order of time, and the units far apart."""

from collections.abc import Iterator

import numpy as np

from sumsq.covariance import sandwich
from sumsq.covariance.covariance_estimator import Solved
from sumsq.covariance.serial.bartlett import TimedScores
from sumsq.design.periods import periods_in
from sumsq.design.roles import described
from sumsq.errors import SumsqError
from sumsq.linalg import Block, Whitener, add_by_key
from sumsq.sources.base import Batch, Labels, Use
from sumsq.sources.batches import joined, take
from sumsq.sources.codes import compact

_SHARE_SCORES = 1 << 22  # of unsorted rows, how many cells of their scores are held at once


class UnitSeries:
    """One pass finds each row's place in the series. It keeps a few numbers for each row."""

    def __init__(self, fit: Solved, panel: str, order: str) -> None:
        self._design = fit.design
        rows, self._used = _units_and_times(fit, panel, order)
        units = rows.columns[panel, Use.LABEL]
        assert isinstance(units, Labels)
        periods, row_periods = periods_in(rows, order)
        self.periods = len(periods.keys)

        # Each unit is numbered by one of its rows, so rows grouped by unit need no sorting.
        codes, present = compact(units.codes, len(units.levels))
        a_row = np.empty(len(present), np.int64)
        a_row[codes] = np.arange(rows.rows)
        # Lags are fewer than the periods, so no window spans two units.
        self._steps = a_row[codes] * (2 * self.periods) + row_periods

        self._places: np.ndarray | None = None  # each row's in the series, unless they are in order
        if (self._steps[1:] > self._steps[:-1]).all():
            return
        in_order = np.argsort(self._steps)
        steps = self._steps[in_order]
        if len(repeated := steps[1:][steps[1:] == steps[:-1]]):
            first, second = map(
                rows.locate, np.flatnonzero(self._steps == repeated[0])[:2].tolist()
            )
            raise SumsqError(
                f"HAC needs one row for each unit and time, but {first} and {second} agree in "
                f"{described(panel)} and in {described(order)}. Aggregate the rows, "
                'or use cov="DK" or cluster=, which allow that.'
            )
        self._steps, self._places = steps, np.full(len(self._used), -1)
        self._places[np.flatnonzero(self._used)[in_order]] = np.arange(rows.rows)

    def scores(self, whitener: Whitener) -> Iterator[TimedScores]:
        start = 0
        pieces = self._as_they_come if self._places is None else self._in_shares
        for scores in pieces(whitener):
            stop = start + scores.shape[1]
            yield TimedScores(self._steps[start:stop], scores)
            start = stop

    def _as_they_come(self, whitener: Whitener) -> Iterator[np.ndarray]:
        def of_block(block: Block) -> list[np.ndarray]:
            return [rows.used_only(sandwich.scores(rows)) for rows in whitener(block)]

        for chunks in self._design.map(of_block):
            yield from chunks

    def _in_shares(self, whitener: Whitener) -> Iterator[np.ndarray]:
        """Each pass over the source collects the next share of the series."""
        assert self._places is not None
        count = len(self._steps)
        # Four cells for each row cost no more than the sorting, and bound the number of passes.
        share = max(_SHARE_SCORES, 4 * count) // whitener.rank + 1
        for first in range(0, count, share):
            scores, start = np.zeros((min(share, count - first), whitener.rank)), 0
            for block in self._design.map(lambda block: block):
                places = self._places[start : start + block.rows] - first
                start += block.rows
                chosen = np.flatnonzero((places >= 0) & (places < len(scores)))
                for rows in whitener(block.take(chosen)) if len(chosen) else ():
                    add_by_key(scores, places[chosen[rows.rows]], sandwich.scores(rows))
            yield scores.T


def _units_and_times(fit: Solved, panel: str, order: str) -> tuple[Batch, np.ndarray]:
    """Those two columns of the used rows, and which of the source's rows are used."""
    residuals = fit.factorization.residual_reader()
    wanted = (panel, Use.LABEL), (order, Use.NUMBER)

    def collect(batch: Batch, block: Block) -> tuple[Batch, np.ndarray]:
        used = np.concatenate([rows.used for rows in residuals(block)])
        both = batch._replace(columns={each: batch.columns[each] for each in wanted})
        return take(both, np.flatnonzero(used)), used

    batches, used = zip(*fit.design.map_with_batches(collect), strict=True)
    return joined(batches), np.concatenate(used)
