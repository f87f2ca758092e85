"""One fit for each key, of a source too large to hold. Every batch adds to the groups' records."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sumsq.design.design import Design, naming_bad_rows
from sumsq.intake.options import Options
from sumsq.kernels import layout
from sumsq.many import records as stacks
from sumsq.many.dense import Dense
from sumsq.many.family import HELD_ROWS, Family
from sumsq.many.keys import Grouping, keys_of, rounds, values_of
from sumsq.numerics.block import Block
from sumsq.numerics.moments import equilibration_of
from sumsq.sources.base import Batch, Labels, Source
from sumsq.sources.batches import joined, take
from sumsq.sources.codes import Catalogue
from sumsq.sources.filtered import Filtered

_HELD_BYTES = 1 << 26  # smaller files are read once and held


def must_stream(source: Source) -> bool:
    if source.size is None:
        return source.rows is None
    return source.size > _HELD_BYTES or (source.rows or 0) > 4 * HELD_ROWS


class _Keys:
    """Numbers the keys in order of first appearance. Keys come as one list for each column."""

    def __init__(self, ways: int) -> None:
        self._levels = [Catalogue() for _ in range(ways)]
        # With several columns, a key is the tuple of its levels' numbers.
        self._keys = Catalogue() if ways > 1 else self._levels[0]

    def __len__(self) -> int:
        return len(self._keys.numbers)

    def add(self, columns: Iterable[Iterable[Any]]) -> np.ndarray:
        return self._numbered(Catalogue.__call__, columns)

    def find(self, columns: Iterable[Iterable[Any]]) -> np.ndarray:
        return self._numbered(Catalogue.find, columns)

    def _numbered(
        self, number: Callable[[Catalogue, Any], np.ndarray], columns: Iterable[Iterable[Any]]
    ) -> np.ndarray:
        codes = list(map(number, self._levels, columns))
        if len(codes) == 1:
            return codes[0]
        return number(self._keys, zip(*(each.tolist() for each in codes), strict=True))

    def columns(self) -> list[list[Any]]:
        levels = [list(each.numbers) for each in self._levels]
        if len(levels) == 1:
            return levels
        return [[own[key[way]] for key in self._keys.numbers] for way, own in enumerate(levels)]


def _sorted(dense: Dense, batch: Batch) -> tuple[Batch, Block, Grouping]:
    grouping = Grouping(keys_of(batch, dense.reader.roles.keys))
    return batch, grouping.arranged(dense.block(batch), 1), grouping


class _Sums:
    """A record for each key, in order of first appearance."""

    def __init__(self, dense: Dense, equilibration: np.ndarray) -> None:
        self.dense, self.equilibration, self.keys = (
            dense,
            equilibration,
            _Keys(len(dense.reader.roles.keys)),
        )
        self.records, self.keyless = stacks.new_records(0, dense.columns), 0
        self.declared: list[Sequence[Any] | np.ndarray] = [()] * len(dense.reader.roles.keys)

    def _slots(self, keys: Iterable[Any], declared: Iterable[Any]) -> np.ndarray:
        slots = self.keys.add(keys)
        if (lacking := len(self.keys) - len(self.records)) > 0:
            count, *shape = self.records.shape  # in place: no view of it outlives a call
            self.records.resize((count + max(lacking, count // 8), *shape), refcheck=False)
        self.declared = [max(pair, key=len) for pair in zip(self.declared, declared, strict=True)]
        return slots

    def add(self, batch: Batch, block: Block, grouping: Grouping) -> "_Sums":
        columns = keys_of(batch, self.dense.reader.roles.keys)
        declared = (c.levels if c.declared else () for c in columns)
        slots = self._slots(map(values_of, grouping.keys), declared)
        with naming_bad_rows(self.dense.reader, batch):
            stacks.add_to(self.records, slots, block, grouping.bounds, self.equilibration)
        self.keyless += grouping.keyless
        return self

    def __add__(self, other: "_Sums") -> "_Sums":
        # A fresh value: Dask may reuse either operand.
        total = _Sums(self.dense, self.equilibration)
        total.records, total.keyless = self.records.copy(), self.keyless + other.keyless
        total._slots(self.keys.columns(), self.declared)
        slots = total._slots(other.keys.columns(), other.declared)
        stacks.merge_into(total.records, slots, other.records)
        return total

    def key_columns(self) -> Iterator[Labels]:
        """The parts of each record's key."""
        for column, declared in zip(self.keys.columns(), self.declared, strict=True):
            levels = Catalogue()
            levels(declared)
            codes = levels(column)
            yield Labels(codes, list(levels.numbers), len(declared) == len(levels.numbers))


class StreamedGroups(Family):
    noun = "group"

    def __init__(self, design: Design, options: Options) -> None:
        super().__init__(design, options)
        self.dense = Dense(design.reader, design.survey(), options)

    def equilibration(self) -> np.ndarray:
        dense = self.dense
        return self.design.of_sample_batch(lambda batch: equilibration_of(dense.block(batch)))

    def _summed(self, equilibration: np.ndarray) -> _Sums:
        dense = self.dense  # steps that travel must not hold the source

        def step(sums: _Sums | None, batch: Batch, _: Block) -> _Sums:
            return (sums or _Sums(dense, equilibration)).add(*_sorted(dense, batch))

        if self.design.source.is_remote:
            return self.design.fold_with_batches(step, operator.add)
        sums = _Sums(dense, equilibration)  # one for all threads, since the records may be many
        for batch, block, grouping in self.design.map_batches(functools.partial(_sorted, dense)):
            sums.add(batch, block, grouping)
        return sums

    def run(self, equilibration: np.ndarray) -> layout.Outcomes:
        sums, model = self._summed(equilibration), self.dense.model
        grouping = Grouping(list(sums.key_columns()))
        self.keys = dict(zip(self.design.roles.keys, grouping.keys, strict=True))
        self._keys, self._fit_of = sums.keys, grouping.places
        outcomes = layout.Outcomes.blank(len(self._fit_of), len(model.order) - 1)
        self.dropped = sums.keyless + stacks.solve(sums.records, model, outcomes, self._fit_of)
        return outcomes

    def _fits_of_rows(self, batch: Batch) -> np.ndarray:
        grouping = Grouping(keys_of(batch, self.design.roles.keys))
        slots = np.append(self._keys.find(map(values_of, grouping.keys)), -1)
        sizes = np.diff(grouping.bounds, append=batch.rows)
        return np.repeat(np.append(self._fit_of, -1)[slots], sizes)[grouping.places]

    def _only(self, fits: np.ndarray) -> Design:
        reader, source = self.design.reader, self.design.source
        rows = Filtered(
            source, reader.wanted, lambda batch: np.isin(self._fits_of_rows(batch), fits)
        )
        return Design(reader, rows, self.design.threads)

    def designs(self, fits: np.ndarray, first: layout.Outcomes) -> Iterator[Design]:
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
