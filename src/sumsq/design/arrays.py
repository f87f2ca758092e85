"""Numeric arrays as a design: the kernels read the matrix whole, with no columns to look up."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sumsq import limits, threads
from sumsq.design.design import Design, cores_for
from sumsq.design.observed import Observed
from sumsq.design.plan import too_wide
from sumsq.design.reader import Reader, Roles
from sumsq.design.spec import Spec, array_names, array_spec
from sumsq.kernels.layout import UNSHIFTED
from sumsq.numerics.block import BadRow, Block, Cell, ColumnView
from sumsq.sources.base import Source
from sumsq.sources.changes import ArraySample, changed_data

S = TypeVar("S")

_WORK_AT_ONCE = 2 * 10**10  # under a second in a kernel, so that Ctrl-C is answered


class WholeBlock(NamedTuple):
    """Rows that are all in memory, shared out among threads."""

    block: Block
    threads: int | None

    def cut(self) -> tuple[list[Block], int]:
        whole = self.block
        cores = cores_for(whole.rows, whole.columns, self.threads)
        most = min(_WORK_AT_ONCE // whole.columns**2, 1 << 23) + 1
        if cores == 1 and whole.rows <= most:
            return [whole], 1
        spans = threads.spans(whole.rows, cores * -(-whole.rows // (cores * most)))
        return [whole.take(slice(*span)) for span in spans], cores

    def fold(self, step: Callable[[Any, Block], S], merge: Callable[[S, S], S]) -> S:
        blocks, cores = self.cut()
        if len(blocks) == 1:
            return step(None, blocks[0])
        return functools.reduce(merge, threads.fold(step, blocks, cores))

    def equilibration(self) -> np.ndarray:
        from sumsq.numerics.moments import equilibration_of

        return equilibration_of(self.block)


class ArrayDesign(Design):
    library = "polars"

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        roles: Roles,
        intercept: bool,
        threads: int | None,
    ) -> None:
        given = (X, y) if weights is None else (X, y, weights)
        self._samples = [(array, ArraySample(array)) for array in given]
        X, y = X[:, None] if X.ndim == 1 else X, y[:, 0] if y.ndim == 2 else y
        rows, predictors = X.shape
        if predictors + intercept > limits.DESIGN_COLUMNS:
            raise too_wide(predictors + intercept, {})
        flags = 0 if intercept else UNSHIFTED
        runs = ColumnView(X, None, 0.0, flags), ColumnView(y, None, 0.0, flags)
        self.block = Block(rows, predictors + 2, runs, weights, roles.weighting)
        self._rows = WholeBlock(self.block, threads)
        self.roles, self.threads, self._spec = roles, threads, array_spec(predictors, intercept)

    @functools.cached_property
    def reader(self) -> Reader:  # type: ignore[override]
        return Reader(self._spec.formula, self.roles)

    @functools.cached_property
    def source(self) -> Source:  # type: ignore[override]
        from sumsq.sources.opening import open_source

        X, y = (run.high for run in self.block.views)
        columns = dict(zip(array_names(X.shape[1]), X.T, strict=True)) | {"y": y}
        if self.roles.weights is not None:
            columns[self.roles.weights] = self.block.weights
        return open_source(columns)

    @property
    def observed(self) -> Observed:  # type: ignore[override]
        return Observed(self._spec.plan, {}, {}, set())

    @property
    def general(self) -> Design:
        return Design(self.reader, self.source, self.threads)

    def require_unchanged(self) -> None:
        if not all(sample.matches(array) for array, sample in self._samples):
            raise changed_data()

    def fold(self, step: Callable[[Any, Block], S], merge: Callable[[S, S], S]) -> S:
        try:
            return self._rows.fold(step, merge)
        except BadRow:
            return self.general.fold(step, merge)  # which names the cell

    def map(self, work: Callable[[Block], S]) -> Iterator[S]:
        try:
            yield from threads.ordered_map(work, *self._rows.cut())
        except BadRow:
            list(self.general.map(work))
            raise

    def notes(self) -> list[str]:
        return []

    def equilibration(self, block_of: object = None) -> np.ndarray:
        return self._rows.equilibration()

    def spec(self, cells: Iterable[Cell]) -> Spec:
        return self._spec

    def survey(self) -> Spec:
        return self._spec
