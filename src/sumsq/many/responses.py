"""One fit for each of several responses, which share their predictors."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from sumsq.design.arrays import BlockInMemory
from sumsq.design.design import Design
from sumsq.design.holding import collect, in_memory
from sumsq.design.time_order import TimeSeries
from sumsq.errors import SumsqError
from sumsq.intake.options import Options
from sumsq.linalg import BadRow, ColumnView
from sumsq.linalg.stacked import (
    GATHERED_ROWS,
    ResponsesProblem,
    RowRanges,
    Solutions,
    shares,
    solve_stack,
)
from sumsq.many.model_matrix import ModelMatrix
from sumsq.many.naming import ByKey
from sumsq.many.regressions import Regressions
from sumsq.sources.base import Batch, Labels


class Responses(Regressions):
    def __init__(self, design: Design, names: Sequence[Any], options: Options) -> None:
        """The design's own response is 0, and carries the gaps that all responses share."""
        self._names, self._batch = names, collect(design)
        spec = in_memory(design, self._batch).survey()
        # Each fit has all the rows, so its booleans need no more care than in a single fit.
        super().__init__(design, options, ModelMatrix(design.reader, spec, set(), options))

    @abstractmethod
    def views(self, fits: np.ndarray) -> list[ColumnView]:
        """Some of the responses."""

    @abstractmethod
    def design_of(self, fit: int) -> Design: ...

    def solve(self, keep_results: bool) -> Solutions:
        problem = ResponsesProblem(
            self.matrix.model,
            predictors=self.matrix.block(self._batch),
            count=len(self._names),
            read=self.views,
            missing_rows=lambda fit: np.flatnonzero(np.isnan(self.views(np.array([fit]))[0].high)),
            as_rows=partial(BlockInMemory, threads=self.options.threads),
        )
        try:
            return solve_stack(problem, keep_results)
        except BadRow:
            self.refuse_bad_cells()
            raise

    def row_ranges(self, fits: np.ndarray, nobs: np.ndarray) -> Iterator[tuple[Batch, RowRanges]]:
        batch, block = self._batch, self.matrix.block(self._batch)
        series = self.in_time_order(TimeSeries(batch.rows, np.array([0, batch.rows])), batch)
        for share in shares(np.full(len(fits), batch.rows), 4 * GATHERED_ROWS):
            some = fits[share]
            starts, stops = (np.full(len(some), bound) for bound in series.bounds)
            yield batch, RowRanges(some, starts, stops, block, series.index, self.views(some))

    @property
    def naming(self) -> ByKey:
        return ByKey("response", {"response": Labels(np.arange(len(self._names)), self._names)})

    def batches(self) -> Iterator[Batch]:
        yield self._batch

    def responses(self) -> list[ColumnView]:
        return self.views(np.arange(len(self._names)))

    def describe(self, fit: int) -> str:
        return self.naming.describe(fit)

    def index(self) -> Any:
        return self.design.source.index()

    def selected(self) -> np.ndarray | None:
        return self.design.source.selected()

    def rows_of(self, fit: int) -> slice:
        return slice(None)

    def refuse_bad_cells(self) -> None:
        for k in range(len(self._names)):
            try:
                self.design_of(k).refuse_bad_cells()
            except SumsqError as error:
                raise self.error_in(k, error) from None

    def designs(self, fits: np.ndarray, nobs: np.ndarray) -> Iterator[tuple[int, Design]]:
        return ((fit, self.design_of(fit)) for fit in fits.tolist())
