"""One fit for each key, of rows in memory. They are sorted by key and fed to the one kernel."""

from collections.abc import Iterator

import numpy as np

from sumsq import threads
from sumsq.design.design import Design, cores_for, naming_bad_rows
from sumsq.design.time_order import TimeSeries
from sumsq.intake.options import Options
from sumsq.kernels import layout
from sumsq.many import records as stacks
from sumsq.many.dense import Dense
from sumsq.many.family import HELD_ROWS, Family, hold
from sumsq.many.keys import Grouping, keys_of, ranges, rounds
from sumsq.numerics.block import Block
from sumsq.numerics.moments import NO_EQUILIBRATION
from sumsq.sources.batches import take

_SORTED_CELLS = 1 << 23  # up to here all rows are sorted at once, which is quicker
_SHARE_CELLS = 1 << 20  # of the rows, and of the records, that a thread holds at once


def _shares(bounds: np.ndarray, columns: int, cores: int) -> list[slice]:
    """Runs of groups that are about equal in work and small in memory."""
    rows = min(int(bounds[-1]) // cores + 1, _SHARE_CELLS // columns)
    least = rows * (2 * columns + layout.STATE_ROWS) * columns // _SHARE_CELLS + 1
    sizes = np.maximum(np.diff(bounds), least)
    count = cores * -(-int(sizes.sum()) // (rows * cores)) or 1
    return rounds(sizes, int(sizes.sum()) // count + 1)


class Groups(Family):
    noun = "group"
    holds_rows = True

    def __init__(self, design: Design, options: Options) -> None:
        super().__init__(design, options)
        held, self.batch = hold(design)
        self.dense = Dense(design.reader, held.survey(), options)
        self._grouping = Grouping(keys_of(self.batch, design.roles.keys))
        self.keys = dict(zip(design.roles.keys, self._grouping.keys, strict=True))
        self.block = self.dense.block(self.batch)
        self._cores = cores_for(4 * self.batch.rows, self.block.columns, options.threads)
        if options.cov.reads_time and design.roles.order is None:
            TimeSeries(
                self.batch.rows, self._grouping.bounds, self._grouping.index
            ).check_given_order(design.source)

    def _fit(
        self, block: Block, index: np.ndarray | None, bounds: np.ndarray, equilibration: np.ndarray,
        floor: np.ndarray | None = None,
    ) -> tuple[layout.Outcomes, int]:  # fmt: skip
        """`index` lists the rows by group, unless the block has them so."""
        model = self.dense.model._replace(rerun=floor is not None)
        outcomes = layout.Outcomes.blank(len(bounds) - 1, len(model.order) - 1, floor)

        def work(share: slice) -> int:
            own, fits = bounds[share.start : share.stop + 1], np.arange(share.start, share.stop)
            rows = slice(own[0], own[-1]) if index is None else index[own[0] : own[-1]]
            records = stacks.new_records(len(fits), block.columns)
            stacks.add_to(
                records, fits - share.start, block.take(rows), own - own[0], equilibration
            )
            return stacks.solve(records, model, outcomes, fits)

        shares = _shares(bounds, block.columns, self._cores)
        return outcomes, sum(threads.ordered_map(work, shares, self._cores))

    def run(self, equilibration: np.ndarray) -> layout.Outcomes:
        block, grouping = self.block, self._grouping
        if block.rows * block.columns <= _SORTED_CELLS:
            block, index = grouping.arranged(block, self._cores), None
        else:
            index = grouping.index
        with naming_bad_rows(self.design.reader, self.batch):
            outcomes, dropped = self._fit(block, index, grouping.bounds, equilibration)
        self.dropped = dropped + grouping.keyless
        return outcomes

    def rerun(
        self, fits: np.ndarray, first: layout.Outcomes
    ) -> Iterator[tuple[np.ndarray, layout.Outcomes]]:
        edges = self._grouping.bounds
        for share in rounds(np.diff(edges)[fits], HELD_ROWS):
            some = fits[share]
            places, owners, bounds = ranges(edges[some], edges[some + 1])
            rows = self.block.take(self._grouping.index[places])
            block = self.dense.less_fit(rows, first.coef[some], owners)
            yield some, self._fit(block, None, bounds, NO_EQUILIBRATION, first.floor[some])[0]

    def designs(self, fits: np.ndarray, first: layout.Outcomes) -> Iterator[Design]:
        for k in fits:
            yield self.held(take(self.batch, self.rows_of(k)))

    def rows_of(self, fit: int) -> np.ndarray:
        bounds = self._grouping.bounds
        return self._grouping.index[bounds[fit] : bounds[fit + 1]]
