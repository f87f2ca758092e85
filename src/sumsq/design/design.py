"""A reader and a source together: the passes over the rows that everything else is built on."""

import collections
import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from sumsq.design.observed import Observed
from sumsq.design.plan import Plan, TooWide
from sumsq.design.reader import Reader, indicators_of
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError
from sumsq.formula.tree import Factor
from sumsq.numerics.block import BadRow, Block, Cell, ExactBlock
from sumsq.sources.base import Batch, Request, Source
from sumsq.sources.batches import take
from sumsq.sources.changes import changed_data
from sumsq.threads import spans, usable_cores

S = TypeVar("S")

_WORK_PER_THREAD = 10**7  # about 0.2 ms, below which waking a thread costs more than it saves
_LEVELS_COUNTED = 10**6  # past this, counting would take the memory that a refusal saves
_COUNT_FIRST = 1_200  # columns; past that, levels are counted before their moments take memory
_THREAD_CELLS = 1 << 26  # of all the threads' Gram matrices together


def cores_for(rows: int | None, columns: int, threads: int | None) -> int:
    worthwhile = 1 << 10 if rows is None else rows * columns * (columns + 16) // _WORK_PER_THREAD
    if worthwhile < 2:
        return 1
    return max(1, min(threads or usable_cores(), worthwhile, _THREAD_CELLS // columns**2))


@contextlib.contextmanager
def blaming(reader: Reader, batch: Batch) -> Iterator[None]:
    """Turn a kernel's complaint into an error that names the cell."""
    try:
        yield
    except BadRow:
        reader.screen(batch)
        raise SumsqError("A term of the formula overflows. Rescale its columns.") from None


class Design:
    observed: Observed  # known after the first pass
    _levels_fit = False  # they were counted, and are within the limit

    def __init__(self, reader: Reader, source: Source, threads: int | None) -> None:
        self.reader, self.source, self.threads = reader, source, threads
        self.roles, self.library = reader.roles, source.library
        self.stamp = source.stamp()

    @property
    def general(self) -> "Design":
        """The same rows, in blocks that know their batch."""
        return self

    def require_unchanged(self) -> None:
        """Raise if the rows are known, without a pass, to differ from those first read."""
        if self.source.stamp() != self.stamp:
            raise changed_data()

    def _request(self, most_rows: int | None = None) -> tuple[Request, int]:
        wanted, rows = self.reader.wanted, self.source.rows
        cores = cores_for(rows, len(wanted) + 2 * self.reader.computes + 1, self.threads)
        most = most_rows or (
            1 << 16 if self.reader.computes else max(1 << 15, (1 << 22) // len(wanted))
        )
        if rows:
            most = -(-rows // (cores * -(-rows // (cores * min(most, 1 << 20)))))
        return Request(wanted, self.reader.roles.exact, most), cores

    def fold(self, step: Callable[[Any, Block], S], merge: Callable[[S, S], S]) -> S:
        # The steps may be sent to other machines, and must not hold the source.
        reader, levels_fit = self.reader, self._levels_fit

        def advance(state: tuple[S, Observed] | None, batch: Batch) -> tuple[S, Observed]:
            plan, coded = reader.code(batch)
            observed = Observed.of(reader, batch, plan, coded)
            observed = state[1].merged(observed) if state else observed
            if coded and not levels_fit and plan.width(observed.levels) > _COUNT_FIRST:
                raise TooWide
            with blaming(reader, batch):
                return step(state and state[0], reader.block(batch, plan, coded)), observed

        request, cores = self._request()
        try:
            result, self.observed = self.source.fold(request, advance, _with_traits(merge), cores)
        except TooWide:
            if levels_fit:
                raise
            self._count_levels()
            return self.fold(step, merge)
        return result

    def _count_levels(self) -> None:
        """Refuse a model with too many, with a message that counts those of all batches."""
        reader, levels = self.reader, collections.defaultdict[Factor, set[Any]](set)
        for coded in self.map_batches(lambda batch: reader.code(batch, False)[1]):
            for factor, (_, found) in coded.items():
                levels[factor].update(found)
            if not coded or sum(map(len, levels.values())) >= _LEVELS_COUNTED:
                break
        Plan(reader.formula, frozenset(levels)).check_size(levels)
        self._levels_fit = True

    def map(self, work: Callable[[Block], S]) -> Iterator[S]:
        reader = self.reader

        def apply(batch: Batch) -> S:
            with blaming(reader, batch):
                return work(reader.block(batch, *reader.code(batch)))

        return self.map_batches(apply)

    def map_batches(self, work: Callable[[Batch], S], whole: bool = False) -> Iterator[S]:
        """With `whole`, a table in memory comes as one batch."""
        request, cores = self._request()
        if whole and self.source.rows:
            request = request._replace(rows=self.source.rows)
        return self.source.map(request, work, cores)

    def notes(self) -> list[str]:
        return self.source.notes()

    def refuse_gaps(self) -> None:
        """Raise for the first missing cell, if the roles are strict."""
        reader = self.reader
        for _ in self.general.map_batches(lambda batch: reader.screen(batch)[1]):
            pass

    def equilibration(self, block_of: Callable[[Batch], Block] | None = None) -> np.ndarray:
        from sumsq.numerics.moments import equilibration_of

        reader = self.reader

        def measure(batch: Batch) -> np.ndarray | None:
            batch = take(batch, slice(None, None, batch.rows // 255 + 1))
            block = block_of(batch) if block_of else reader.block(batch, *reader.code(batch))
            return equilibration_of(block) if batch.rows else None

        return next(g for g in self.source.map(self._request()[0], measure, 1) if g is not None)

    def spec(self, cells: Iterable[Cell]) -> Spec:
        return self.observed.spec(cells)

    def survey(self) -> Spec:
        """The model's columns, found without fitting. Only categories take a whole pass."""
        try:
            return self._survey()
        except TooWide:
            self._count_levels()
            raise

    def _survey(self) -> Spec:
        reader = self.reader

        def look(batch: Batch) -> tuple[set[Cell], Observed]:
            plan, coded = reader.code(batch)
            observed = Observed.of(reader, batch, plan, coded)
            if not coded:
                return set(), observed
            usable = reader.screen(batch)[0]
            found = indicators_of(plan, coded)
            return {cells[k] for codes, cells in found for k in np.unique(codes[usable])}, observed

        merge = _with_traits(operator.or_)
        request, cores = self._request()
        cells, observed = next(self.source.map(request._replace(rows=1024, exact=False), look, 1))
        if observed.levels:
            cells, observed = self.source.fold(
                request._replace(exact=False),
                lambda state, batch: merge(state, look(batch)) if state else look(batch),
                merge,
                cores,
            )
            if not cells:
                raise no_rows(0)
        return observed.spec(cells)

    def fold_exact(
        self, spec: Spec, measure: Callable[[ExactBlock], S], merge: Callable[[S, S], S]
    ) -> S:
        reader, most = self.reader, max(256, (1 << 19) // len(spec.columns))

        def advance(state: S | None, batch: Batch) -> S:
            pieces = (
                take(batch, slice(*span)) for span in spans(batch.rows, -(-batch.rows // most))
            )
            results = [measure(reader.exact_block(piece, spec)) for piece in pieces]
            return functools.reduce(merge, results if state is None else [state, *results])

        request, cores = self._request(most)
        return self.source.fold(request, advance, merge, cores)


def _with_traits(
    merge: Callable[[S, S], S],
) -> Callable[[tuple[S, Observed], tuple[S, Observed]], tuple[S, Observed]]:
    def both(a: tuple[S, Observed], b: tuple[S, Observed]) -> tuple[S, Observed]:
        observed = a[1].merged(b[1])
        return merge(a[0], b[0]), observed

    return both


def no_rows(dropped: int) -> SumsqError:
    cause = (
        f"all {dropped:,} have a missing cell in a column that the model uses"
        if dropped
        else "the data is empty, or every row has a missing cell or a weight of 0"
    )
    return SumsqError(f"There are no rows to fit: {cause}. Check the data and the columns chosen.")
