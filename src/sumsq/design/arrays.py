"""Numeric arrays as a design: the kernels read the matrix whole, with no columns to look up."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn, TypeVar

import numpy as np

from sumsq import threads
from sumsq.design.design import Design, cores_for, evenly_spaced
from sumsq.design.observed import Observed
from sumsq.design.reader import Reader
from sumsq.design.roles import Roles
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError
from sumsq.linalg import BadRow, Block, ColumnView, Moments, Weighting, accumulate
from sumsq.sources.base import Source
from sumsq.sources.changes import ArraySample, changed_data
from sumsq.sources.opening import open_source

S = TypeVar("S")

_WORK_AT_ONCE = 2 * 10**10  # under a second in a kernel, so that Ctrl-C is answered
_FEW_CELLS = 10_000  # up to here, sharing out the rows would cost more than summing them


def array_block(
    X: np.ndarray,
    y: np.ndarray,
    has_intercept: bool,
    weights: np.ndarray | None = None,
    weighting: Weighting = Weighting.NONE,
) -> Block:
    rows, predictors = X.shape
    views = ColumnView(X), ColumnView(y)
    return Block(rows, predictors + 2, views, weights, weighting, (), has_intercept)


class BlockInMemory(NamedTuple):
    """Rows that are all in one block, shared out among threads."""

    block: Block
    threads: int | None

    def _cut(self) -> tuple[list[Block], int]:
        whole = self.block
        cores = cores_for(whole.rows, whole.columns, self.threads)
        most = min(_WORK_AT_ONCE // whole.columns**2, 1 << 23) + 1
        if cores == 1 and whole.rows <= most:
            return [whole], 1
        turns = -(-whole.rows // (cores * most))
        return [
            whole.take(slice(*span)) for span in threads.spans(whole.rows, cores * turns)
        ], cores

    def fold(self, step: Callable[[S | None, Block], S], merge: Callable[[S, S], S]) -> S:
        blocks, cores = self._cut()
        if len(blocks) == 1:
            return step(None, blocks[0])
        return functools.reduce(merge, threads.fold(step, blocks, cores))

    def map(self, work: Callable[[Block], S]) -> Iterator[S]:
        return threads.ordered_map(work, *self._cut())

    def of_sample(self, measure: Callable[[Block], S]) -> S:
        return measure(self.block)


class ArrayDesign(Design):
    """Its `reader` and `source`, for the passes that need named columns, are made on demand."""

    library = "polars"

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        roles: Roles,
        spec: Spec,
        threads: int | None,
    ) -> None:
        self._given = [X, y] if weights is None else [X, y, weights]
        self._samples = [ArraySample(array) for array in self._given]
        X = X[:, None] if X.ndim == 1 else X
        y = y[:, 0] if y.ndim == 2 else y
        block = array_block(X, y, spec.formula.intercept, weights, roles.weighting)
        self._rows, self._X, self._y = BlockInMemory(block, threads), X, y
        self.roles, self.threads, self._spec = roles, threads, spec
        self.formula = spec.formula

    @functools.cached_property
    def reader(self) -> Reader:  # type: ignore[override]
        return Reader(self._spec.formula, self.roles)

    @functools.cached_property
    def source(self) -> Source:  # type: ignore[override]
        columns = {"y": self._y} | dict(zip(self._spec.predictors, self._X.T, strict=True))
        if self.roles.weights is not None:
            columns[self.roles.weights] = self._given[2]
        return open_source(columns)

    @property
    def block(self) -> Block:
        return self._rows.block

    @property
    def observed(self) -> Observed:
        return _observed(self._spec)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._X), self._X.shape[1] + 1

    def is_quick_to_reread(self) -> bool:
        return True

    def sample(self, most_rows: int) -> Block:
        return self.block.take(evenly_spaced(self.block.rows, most_rows))

    def notes(self) -> list[str]:
        return []

    def require_unchanged(self) -> None:
        if not all(map(ArraySample.matches, self._samples, self._given)):
            raise changed_data()

    def moments(self, hold: bool = False) -> tuple[Moments, Observed]:
        block = self.block
        if block.rows * block.columns > _FEW_CELLS:
            return accumulate(self), self.observed
        moments = Moments(block.columns)
        try:
            moments.add(block)
        except BadRow:
            self.name_the_cell()
        return moments, self.observed

    def survey(self) -> Spec:
        return self._spec

    def fold(self, step: Callable[[S | None, Block], S], merge: Callable[[S, S], S]) -> S:
        try:
            return self._rows.fold(step, merge)
        except BadRow:
            self.name_the_cell()

    def map(self, work: Callable[[Block], S]) -> Iterator[S]:
        try:
            yield from self._rows.map(work)
        except BadRow:
            self.name_the_cell()

    def name_the_cell(self) -> NoReturn:
        try:
            self.refuse_bad_cells()
        except SumsqError as error:
            raise error from None
        raise changed_data()

    def of_sample(self, measure: Callable[[Block], S]) -> S:
        return self._rows.of_sample(measure)


@functools.lru_cache(maxsize=16)
def _observed(spec: Spec) -> Observed:
    return Observed(spec.plan, {}, {}, frozenset())
