"""One fit for each key. Rows are sorted by key, and each group's go through the one kernel."""

from collections.abc import Iterator

import numpy as np

from sumsq import threads
from sumsq.core.block import BadRow, Block
from sumsq.core.moments import NO_GAUGES, NO_INDEX, note_habits
from sumsq.design.design import Design, blaming, cores_for
from sumsq.intake.options import Options
from sumsq.kernels import layout as at
from sumsq.kernels.gram import add_rows
from sumsq.kernels.lanes import queue_cells, solve_records
from sumsq.kernels.panel import scratch
from sumsq.many.dense import Dense
from sumsq.many.family import HELD_ROWS, Family, hold
from sumsq.many.keys import grouped, ranges, rounds, values_of
from sumsq.sources.base import Batch, Labels, Use
from sumsq.sources.held import Catalogue, Filtered, joined, take

_HELD_BYTES = 1 << 26  # smaller files are read once and held
_SHARE_CELLS = 1 << 20  # of the rows, and of the records, that a thread holds at once


def new_records(count: int, columns: int) -> np.ndarray:
    return np.zeros((count, 2 * columns + at.STATE_ROWS, max(columns, at.TALLY_CELLS)))


def _add(
    block: Block,
    index: np.ndarray,
    bounds: np.ndarray,
    slots: np.ndarray,
    records: np.ndarray,
    gauges: np.ndarray,
) -> None:
    """Add the rows index[bounds[k] : bounds[k + 1]] to records[slots[k]]."""
    span, q = slice(bounds[0], bounds[-1]), block.columns
    # Gathering a column at a time misses the cache far less than gathering a row at a time.
    block = block.take(index[span] if len(index) else span)
    segments = np.column_stack([bounds[:-1] - span.start, bounds[1:] - span.start, slots])
    work = scratch(q)
    if (
        add_rows(block.table(), segments, records, q, q, block.weighting, gauges, False, work)
        == at.BAD_ROW
    ):
        raise BadRow


def solve(
    records: np.ndarray,
    model: at.Model,
    outcomes: at.Outcomes,
    targets: np.ndarray,
    responses: int = 1,
) -> int:
    """Return the count of dropped rows."""
    work = np.zeros(queue_cells(len(model.order)))
    solve_records(
        records, responses, model._replace(order=model.order.copy()), outcomes, targets, work
    )
    return int(records[:, at.TALLY - at.STATE_ROWS, at.DROPPED].sum())


def _shares(bounds: np.ndarray, columns: int, cores: int) -> list[slice]:
    """Runs of groups that are about equal in work and small in memory."""
    rows = min(max(int(bounds[-1]) // cores, 1), _SHARE_CELLS // columns)
    least = rows * (2 * columns + at.STATE_ROWS) * columns // _SHARE_CELLS + 1
    return rounds(np.maximum(np.diff(bounds), least), rows + least)


def keys_of(batch: Batch, names: tuple[str, ...]) -> list[Labels]:
    return [batch.columns[name, Use.LABEL] for name in names]  # type: ignore[misc]


class Groups(Family):
    """Groups whose rows are all in memory."""

    noun = "group"

    def __init__(self, design: Design, options: Options) -> None:
        super().__init__(design, options)
        held, self.batch = hold(design)
        self.dense = Dense(design.reader, held.survey(), options)
        self.index, self.bounds, keys = grouped(keys_of(self.batch, design.roles.keys))
        self.keys = dict(zip(design.roles.keys, keys, strict=True))
        self.block = self.dense.block(self.batch)

    def _fit(
        self, block: Block, index: np.ndarray, bounds: np.ndarray, gauges: np.ndarray,
        floor: np.ndarray | None = None,
    ) -> tuple[at.Outcomes, int]:  # fmt: skip
        model = self.dense.model._replace(rerun=floor is not None)
        outcomes = at.Outcomes.blank(len(bounds) - 1, len(model.order) - 1, floor)
        cores = cores_for(4 * block.rows, block.columns, self.options.threads)

        def work(share: slice) -> int:
            fits = np.arange(share.start, share.stop)
            records = new_records(len(fits), block.columns)
            note_habits(records, block)
            _add(
                block,
                index,
                bounds[share.start : share.stop + 1],
                fits - share.start,
                records,
                gauges,
            )
            return solve(records, model, outcomes, fits)

        shares = _shares(bounds, block.columns, cores)
        return outcomes, sum(threads.ordered_map(work, shares, cores))

    def run(self, gauges: np.ndarray) -> at.Outcomes:
        with blaming(self.design.reader, self.batch):
            outcomes, dropped = self._fit(self.block, self.index, self.bounds, gauges)
        self.dropped = dropped + self.batch.rows - len(self.index)
        return outcomes

    def rerun(
        self, fits: np.ndarray, first: at.Outcomes
    ) -> Iterator[tuple[np.ndarray, at.Outcomes]]:
        for share in rounds(np.diff(self.bounds)[fits], HELD_ROWS):
            some = fits[share]
            places, owners, bounds = ranges(self.bounds[some], self.bounds[some + 1])
            block = self.dense.less_fit(
                self.block.take(self.index[places]), first.coef[some], owners
            )
            yield some, self._fit(block, NO_INDEX, bounds, NO_GAUGES, first.floor[some])[0]

    def designs(self, fits: np.ndarray, first: at.Outcomes) -> Iterator[Design]:
        for k in fits:
            yield self.held(take(self.batch, self.index[self.bounds[k] : self.bounds[k + 1]]))


class StreamedGroups(Family):
    """Groups of a source too large to hold. Each has a record that every batch adds to."""

    noun = "group"

    def __init__(self, design: Design, options: Options) -> None:
        super().__init__(design, options)
        self.dense = Dense(design.reader, design.survey(), options)
        self._catalogue = Catalogue()

    def gauges(self) -> np.ndarray:
        return self.design.gauges(self.dense.block)

    def run(self, gauges: np.ndarray) -> at.Outcomes:
        dense, names = self.dense, self.design.roles.keys
        records, keyless, declared = new_records(0, dense.columns), 0, {}

        def prepare(batch: Batch) -> tuple[Block, np.ndarray, np.ndarray, list[Labels]]:
            return dense.block(batch), *grouped(keys_of(batch, names))

        for block, index, bounds, keys in self.design.map_batches(prepare):
            numbers = self._catalogue(zip(*map(values_of, keys), strict=True))
            if (spare := len(self._catalogue.numbers) - len(records)) > 0:
                more = new_records(max(spare, len(records) // 4), dense.columns)
                records = np.concatenate([records, more])
            if any(run.habit or run.drift for run in block.runs):
                states = records[numbers, -at.STATE_ROWS :]
                note_habits(states, block)
                records[numbers, -at.STATE_ROWS :] = states
            with blaming(dense.reader, block.batch):
                _add(block, index, bounds, numbers, records, gauges)
            keyless += block.rows - len(index)
            declared |= {
                n: k.levels
                for n, k in zip(names, keys_of(block.batch, names), strict=True)
                if k.declared
            }

        columns = []
        for way, name in enumerate(names):
            levels = Catalogue()
            levels(declared.get(name, ()))
            codes = levels(key[way] for key in self._catalogue.numbers)
            columns.append(Labels(codes, list(levels.numbers), name in declared))
        order, _, keys = grouped(columns)
        self.keys, self._fit_of = dict(zip(names, keys, strict=True)), np.argsort(order)
        outcomes = at.Outcomes.blank(len(order), len(dense.model.order) - 1)
        self.dropped = keyless + solve(records, dense.model, outcomes, self._fit_of)
        return outcomes

    def _fits_of_rows(self, batch: Batch) -> np.ndarray:
        index, bounds, keys = grouped(keys_of(batch, self.design.roles.keys))
        numbers = [
            self._catalogue.numbers.get(key, -1) for key in zip(*map(values_of, keys), strict=True)
        ]
        fits = np.full(batch.rows, -1)
        fits[index] = np.repeat(np.append(self._fit_of, -1)[numbers], np.diff(bounds))
        return fits

    def _only(self, fits: np.ndarray) -> Design:
        def choose(batch: Batch) -> np.ndarray:
            return np.isin(self._fits_of_rows(batch), fits)

        design = self.design
        return Design(
            design.reader, Filtered(design.source, design.reader.wanted, choose), design.threads
        )

    def designs(self, fits: np.ndarray, first: at.Outcomes) -> Iterator[Design]:
        """Small groups are gathered many to a pass, and a large one streams by itself."""
        sizes = first.nobs[fits]
        for share in rounds(np.minimum(sizes, HELD_ROWS), HELD_ROWS):
            small = fits[share][sizes[share] < HELD_ROWS]
            if len(small):
                batch = joined(list(self._only(small).map_batches(lambda each: each)))
                owners = self._fits_of_rows(batch)
                index = np.argsort(owners, kind="stable")
                owners = owners[index]
            for k in fits[share]:
                if first.nobs[k] >= HELD_ROWS:
                    yield self._only(np.array([k]))
                else:
                    yield self.held(take(batch, index[slice(*np.searchsorted(owners, [k, k + 1]))]))


def groups_of(design: Design, options: Options) -> Family:
    size, rows = design.source.size, design.source.rows
    in_memory = (
        rows is not None if size is None else size < _HELD_BYTES and (rows or 0) < 4 * HELD_ROWS
    )
    return (Groups if in_memory else StreamedGroups)(design, options)
