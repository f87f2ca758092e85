"""One fit for each key, of a source too large to hold. Every batch adds to the groups' records."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sumsq.core.block import Block
from sumsq.design.design import Design, blaming
from sumsq.intake.options import Options
from sumsq.kernels import layout as at
from sumsq.many import records as stacks
from sumsq.many.dense import Dense
from sumsq.many.family import HELD_ROWS, Family
from sumsq.many.keys import Grouping, keys_of, rounds, values_of
from sumsq.sources.base import Batch, Labels, Source
from sumsq.sources.held import Catalogue, Filtered, joined, take

_HELD_BYTES = 1 << 26  # smaller files are read once and held


def must_stream(source: Source) -> bool:
    if source.size is None:
        return source.rows is None
    return source.size > _HELD_BYTES or (source.rows or 0) > 4 * HELD_ROWS


def _tuples(grouping: Grouping) -> Iterator[tuple[Any, ...]]:
    return zip(*map(values_of, grouping.keys), strict=True)


class StreamedGroups(Family):
    noun = "group"

    def __init__(self, design: Design, options: Options) -> None:
        super().__init__(design, options)
        self.dense = Dense(design.reader, design.survey(), options)
        self._catalogue = Catalogue()

    def gauges(self) -> np.ndarray:
        return self.design.gauges(self.dense.block)

    def run(self, gauges: np.ndarray) -> at.Outcomes:
        dense, names = self.dense, self.design.roles.keys
        records, keyless, declared = stacks.new_records(0, dense.columns), 0, {}

        def prepare(batch: Batch) -> tuple[Block, Grouping]:
            grouping = Grouping(keys_of(batch, names))
            return grouping.arranged(dense.block(batch), 1), grouping

        for block, grouping in self.design.map_batches(prepare):
            slots = self._catalogue(_tuples(grouping))
            if (lacking := len(self._catalogue.numbers) - len(records)) > 0:
                more = stacks.new_records(max(lacking, len(records) // 4), dense.columns)
                records = np.concatenate([records, more])
            with blaming(dense.reader, block.batch):
                stacks.add_to(records, slots, block, grouping.bounds, gauges)
            keyless += grouping.keyless
            columns = zip(names, keys_of(block.batch, names), strict=True)
            declared |= {name: column.levels for name, column in columns if column.declared}

        self._sort_keys(declared)
        outcomes = at.Outcomes.blank(len(self._fit_of), len(dense.model.order) - 1)
        self.dropped = keyless + stacks.solve(records, dense.model, outcomes, self._fit_of)
        return outcomes

    def _sort_keys(self, declared: dict[str, Any]) -> None:
        names, columns = self.design.roles.keys, []
        for way, name in enumerate(names):
            levels = Catalogue()
            levels(declared.get(name, ()))
            codes = levels(key[way] for key in self._catalogue.numbers)
            columns.append(Labels(codes, list(levels.numbers), name in declared))
        grouping = Grouping(columns)
        self.keys, self._fit_of = dict(zip(names, grouping.keys, strict=True)), grouping.places

    def _fits_of_rows(self, batch: Batch) -> np.ndarray:
        grouping = Grouping(keys_of(batch, self.design.roles.keys))
        slots = [*(self._catalogue.numbers.get(key, -1) for key in _tuples(grouping)), -1]
        sizes = np.diff(grouping.bounds, append=batch.rows)
        return np.repeat(np.append(self._fit_of, -1)[slots], sizes)[grouping.places]

    def _only(self, fits: np.ndarray) -> Design:
        reader, source = self.design.reader, self.design.source
        rows = Filtered(
            source, reader.wanted, lambda batch: np.isin(self._fits_of_rows(batch), fits)
        )
        return Design(reader, rows, self.design.threads)

    def designs(self, fits: np.ndarray, first: at.Outcomes) -> Iterator[Design]:
        """Small groups are gathered many to a pass, and a large one streams by itself."""
        sizes = first.nobs[fits]
        for share in rounds(np.minimum(sizes, HELD_ROWS), HELD_ROWS):
            if len(small := fits[share][sizes[share] < HELD_ROWS]):
                batch = joined(list(self._only(small).map_batches(lambda each: each)))
                owners = self._fits_of_rows(batch)
                index = np.argsort(owners, kind="stable")
                owners = owners[index]
            for k in fits[share]:
                if first.nobs[k] >= HELD_ROWS:
                    yield self._only(np.array([k]))
                else:
                    yield self.held(take(batch, index[slice(*np.searchsorted(owners, [k, k + 1]))]))
