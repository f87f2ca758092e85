"""Groups of a source too large to hold. Every batch adds to the moments of its groups."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sumsq.design.design import Design, naming_bad_rows
from sumsq.intake.options import Options
from sumsq.linalg import Block
from sumsq.linalg.stacked import (
    GroupMoments,
    MomentStack,
    Solutions,
    StreamedGroupsProblem,
    solve_stack,
)
from sumsq.many.groups import GroupBatch, Groups
from sumsq.many.keys import Grouping, values_of
from sumsq.many.model_matrix import ModelMatrix
from sumsq.sources.base import Batch, Labels, Request
from sumsq.sources.batches import joined, labels_in, take
from sumsq.sources.codes import Catalogue, recode
from sumsq.sources.filtered import Filtered

_FIRST_ROWS = 1024  # which show the columns' types


class _Keys:
    """Numbers the keys in order of first appearance. Keys come as one list for each column."""

    def __init__(self, key_columns: int) -> None:
        self._levels = [Catalogue() for _ in range(key_columns)]
        # With several columns, a key is the tuple of its levels' numbers.
        self._keys = Catalogue() if key_columns > 1 else self._levels[0]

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
        return [[own[key[j]] for key in self._keys.numbers] for j, own in enumerate(levels)]


class _SortedBatch(NamedTuple):
    batch: Batch
    block: Block  # in the order of the grouping
    grouping: Grouping

    @classmethod
    def of(cls, matrix: ModelMatrix, batch: Batch) -> "_SortedBatch":
        grouping = Grouping(labels_in(batch, matrix.reader.roles.keys))
        return cls(batch, grouping.arranged(matrix.block(batch), 1), grouping)


class _KeyedMoments:
    """The moments of each key, in order of first appearance."""

    def __init__(self, matrix: ModelMatrix, stack: MomentStack) -> None:
        self._matrix, self.stack = matrix, stack
        ways = len(matrix.reader.roles.keys)
        self.keys = _Keys(ways)
        self.ungrouped = 0
        # For each key column, the order of its levels where the source declares one.
        self._declared: list[Sequence[Any] | np.ndarray] = [()] * ways

    def _number(self, keys: Iterable[Any], declared: Iterable[Any]) -> np.ndarray:
        self._declared = [max(pair, key=len) for pair in zip(self._declared, declared, strict=True)]
        return self.keys.add(keys)

    def add(self, rows: _SortedBatch) -> "_KeyedMoments":
        reader, grouping = self._matrix.reader, rows.grouping
        declared = (
            c.levels if c.declared else () for c in labels_in(rows.batch, reader.roles.keys)
        )
        numbers = self._number(map(values_of, grouping.keys), declared)
        with naming_bad_rows(reader, rows.batch):
            self.stack.add(rows.block, grouping.bounds, numbers)
        self.ungrouped += grouping.ungrouped
        return self

    def __add__(self, other: "_KeyedMoments") -> "_KeyedMoments":
        # A fresh value: Dask may reuse either operand.
        total = _KeyedMoments(self._matrix, self.stack.copy())
        total.ungrouped = self.ungrouped + other.ungrouped
        total._number(self.keys.columns(), self._declared)
        total.stack.merge(other.stack, total._number(other.keys.columns(), other._declared))
        return total

    def key_columns(self) -> Iterator[Labels]:
        """The parts of each key."""
        for column, declared in zip(self.keys.columns(), self._declared, strict=True):
            levels = Catalogue()
            levels(declared)  # numbers these first, which keeps their order
            codes = levels(column)
            yield Labels(codes, list(levels.numbers), len(declared) == len(levels.numbers))


class StreamedGroups(Groups):
    """The keys are known only once it is solved. Each gathering of rows takes a pass."""

    holds_rows = False

    def __init__(self, design: Design, options: Options) -> None:
        reader, spec = design.reader, design.survey()
        first_rows = Request(reader.wanted, rows=_FIRST_ROWS)
        booleans = next(design.source.map(first_rows, reader.booleans_in, 1))
        super().__init__(design, options, ModelMatrix(reader, spec, booleans, options))

    def solve(self, keep_results: bool) -> Solutions:
        problem = StreamedGroupsProblem(
            self.matrix.model,
            gather=self.small_blocks,
            cores=1,
            accumulate=self._accumulate,
            of_sample=self._of_sample,
        )
        return solve_stack(problem, keep_results)

    def _of_sample(self, measure: Callable[[Block], np.ndarray]) -> np.ndarray:
        matrix = self.matrix  # a function that is sent to Dask's workers must not hold `self`
        return self.design.of_sample_batch(lambda batch: measure(matrix.block(batch)))

    def _accumulate(self, equilibration: np.ndarray) -> GroupMoments:
        matrix = self.matrix

        def empty() -> _KeyedMoments:
            return _KeyedMoments(matrix, MomentStack(0, matrix.width, equilibration))

        def step(moments: _KeyedMoments | None, batch: Batch, _: Block) -> _KeyedMoments:
            return (moments or empty()).add(_SortedBatch.of(matrix, batch))

        if self.design.source.is_remote:
            moments = self.design.fold_with_batches(step, operator.add)
        else:
            moments = empty()  # one for all threads, since the groups may be many
            for rows in self.design.map_batches(functools.partial(_SortedBatch.of, matrix)):
                moments.add(rows)
        sorted_keys = Grouping(list(moments.key_columns()))
        self.keys = sorted_keys.keys
        self._numbers, self._group_of_number = moments.keys, sorted_keys.places
        return GroupMoments(moments.stack, sorted_keys.places, moments.ungrouped)

    def _groups_of_rows(self, batch: Batch) -> np.ndarray:
        """-1 for a row with no key."""
        grouping = Grouping(labels_in(batch, self.design.roles.keys))
        numbers = self._numbers.find(map(values_of, grouping.keys))
        groups = np.append(recode(numbers, self._group_of_number), -1)  # keyless rows sort last
        in_sorted_order = np.repeat(groups, np.diff(grouping.bounds, append=batch.rows))
        return in_sorted_order[grouping.places]

    def _only(self, groups: np.ndarray) -> Design:
        def is_wanted(batch: Batch) -> np.ndarray:
            return np.isin(self._groups_of_rows(batch), groups)

        reader, source = self.design.reader, self.design.source
        return Design(reader, Filtered(source, reader.wanted, is_wanted), self.design.threads)

    def gather(self, groups: np.ndarray) -> GroupBatch:
        batch = joined(list(self._only(groups).map_batches(lambda each: each)))
        owners = self._groups_of_rows(batch)
        order = np.argsort(owners, kind="stable")
        bounds = np.append(np.searchsorted(owners[order], groups), batch.rows)
        return GroupBatch(groups, take(batch, order), bounds)

    def design_of(self, group: int) -> Design:
        return self._only(np.array([group]))

    def rows_of(self, fit: int) -> np.ndarray:
        is_member = self.design.map_batches(lambda batch: self._groups_of_rows(batch) == fit)
        return np.flatnonzero(np.concatenate(list(is_member)))
