"""One fit for each key. `Groups` has all that does not depend on whether the rows are held."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sumsq.design.design import Design, cores_for, naming_bad_rows
from sumsq.design.holding import collect, in_memory
from sumsq.design.time_order import TimeSeries
from sumsq.intake.options import Options
from sumsq.linalg import Block
from sumsq.linalg.stacked import (
    GATHERED_ROWS,
    GroupBlock,
    HeldGroupsProblem,
    RowRanges,
    Solutions,
    bounds_of,
    joined_ranges,
    shares,
    solve_stack,
)
from sumsq.many.keys import Grouping
from sumsq.many.model_matrix import ModelMatrix
from sumsq.many.naming import ByKey
from sumsq.many.regressions import Regressions
from sumsq.sources.base import Batch, Labels, Use
from sumsq.sources.batches import labels_in, take


class GroupBatch(NamedTuple):
    """All the rows of some groups: groups[k] has those from bounds[k] to bounds[k + 1]."""

    groups: np.ndarray
    batch: Batch
    bounds: np.ndarray


class Groups(Regressions):
    keys: list[Labels]  # each key column's value for each group

    @abstractmethod
    def gather(self, groups: np.ndarray) -> GroupBatch:
        """Copy the rows of some groups, which are in ascending order."""

    @abstractmethod
    def design_of(self, group: int) -> Design:
        """For a group that is too large to gather with others."""

    @property
    def naming(self) -> ByKey:
        return ByKey("group", dict(zip(self.design.roles.keys, self.keys, strict=True)))

    def describe(self, fit: int) -> str:
        return self.naming.describe(fit)

    def designs(self, fits: np.ndarray, nobs: np.ndarray) -> Iterator[tuple[int, Design]]:
        for groups, batch, bounds in self._small_groups(fits, nobs):
            spans = itertools.pairwise(bounds.tolist())
            for group, span in zip(groups.tolist(), spans, strict=True):
                yield group, in_memory(self.design, take(batch, slice(*span)))
        for group in fits[nobs >= GATHERED_ROWS].tolist():
            yield group, self.design_of(group)

    def small_blocks(self, groups: np.ndarray, nobs: np.ndarray) -> Iterator[GroupBlock]:
        for each in self._small_groups(groups, nobs):
            yield GroupBlock(each.groups, self.matrix.block(each.batch), each.bounds)

    def row_ranges(self, fits: np.ndarray, nobs: np.ndarray) -> Iterator[tuple[Batch, RowRanges]]:
        for groups, batch, bounds in self._small_groups(fits, nobs):
            series = self.in_time_order(TimeSeries(batch.rows, bounds), batch)
            starts, stops = series.bounds[:-1], series.bounds[1:]
            yield batch, RowRanges(groups, starts, stops, self.matrix.block(batch), series.index)

    def _small_groups(self, groups: np.ndarray, nobs: np.ndarray) -> Iterator[GroupBatch]:
        is_small = nobs < GATHERED_ROWS
        small = groups[is_small]
        return (self.gather(small[share]) for share in shares(nobs[is_small], GATHERED_ROWS))


class HeldGroups(Groups):
    """The rows are in memory, and are sorted by key once."""

    def __init__(self, design: Design, options: Options) -> None:
        self._batch = batch = collect(design)
        spec = in_memory(design, batch).survey()
        matrix = ModelMatrix(design.reader, spec, design.reader.booleans_in(batch), options)
        super().__init__(design, options, matrix)
        self._grouping = grouping = Grouping(labels_in(batch, design.roles.keys))
        self.keys = grouping.keys
        self._arranged: Block | None = None  # what `solve` has sorted, until `row_ranges` takes it
        if options.cov.reads_time and design.roles.order is None:
            TimeSeries(batch.rows, grouping.bounds, grouping.index).check_given_order(design.source)

    def solve(self, keep_results: bool) -> Solutions:
        block = self.matrix.block(self._batch)
        cores = cores_for(4 * block.rows, block.columns, self.options.threads)
        problem = HeldGroupsProblem(
            self.matrix.model, self.small_blocks, cores, block, self._grouping
        )
        with naming_bad_rows(self.design.reader, self._batch):
            solutions = solve_stack(problem, keep_results)
        if keep_results and self.options.cov.is_robust and self.design.roles.order is None:
            self._arranged = problem.arranged
        return solutions

    def row_ranges(self, fits: np.ndarray, nobs: np.ndarray) -> Iterator[tuple[Batch, RowRanges]]:
        batch, grouping = self._batch, self._grouping
        block, self._arranged = self._arranged, None
        if block is None:
            block = self.matrix.block(batch)
            series = TimeSeries(batch.rows, grouping.bounds, grouping.index)
            series = self.in_time_order(series, batch)
        else:
            batch, series = self._arranged_clusters(), TimeSeries(batch.rows, grouping.bounds)
        starts, stops = series.bounds[fits], series.bounds[fits + 1]
        yield batch, RowRanges(fits, starts, stops, block, series.index)

    def _arranged_clusters(self) -> Batch:
        names, place = self.design.roles.clusters, self._grouping.placed
        columns = {
            (name, Use.LABEL): labels._replace(codes=place(labels.codes))
            for name, labels in zip(names, labels_in(self._batch, names), strict=True)
        }
        return self._batch._replace(columns=columns)

    def gather(self, groups: np.ndarray) -> GroupBatch:
        starts, stops = self._grouping.bounds[groups], self._grouping.bounds[groups + 1]
        rows = self._grouping.index[joined_ranges(starts, stops)]
        return GroupBatch(groups, take(self._batch, rows), bounds_of(stops - starts))

    def design_of(self, group: int) -> Design:
        return in_memory(self.design, take(self._batch, self.rows_of(group)))

    def batches(self) -> Iterator[Batch]:
        yield self._batch

    def rows_of(self, fit: int) -> np.ndarray:
        bounds = self._grouping.bounds
        return self._grouping.index[bounds[fit] : bounds[fit + 1]]
