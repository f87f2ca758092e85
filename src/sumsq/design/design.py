"""A formula applied to a source: the passes over the rows that everything else is built on.

A step of a pass may be sent to another machine, so it holds the reader and never the design.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from sumsq import limits
from sumsq.design.indicators import indicators_of
from sumsq.design.observed import Observed
from sumsq.design.reader import Reader
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError
from sumsq.linalg import (
    Aliasing,
    BadRow,
    Block,
    Cell,
    Moments,
    RereadableProblem,
    RunningMoments,
    accumulate,
)
from sumsq.sources.base import Batch, Request, Source
from sumsq.sources.batches import take
from sumsq.sources.changes import changed_data
from sumsq.threads import spans, usable_cores

if TYPE_CHECKING:
    from sumsq.linalg.rational import ExactMoments

S = TypeVar("S")

_WORK_PER_THREAD = 10**7  # about 0.2 ms, below which waking a thread costs more than it saves
_COUNT_FIRST = 1_200  # columns; past that, levels are counted before their moments take memory
_THREAD_CELLS = 1 << 26  # of all the threads' Gram matrices together
_SAMPLE_ROWS = 255


def cores_for(rows: int | None, columns: int, threads: int | None) -> int:
    """How many threads the work is worth. A source of unknown length is taken to be long."""
    worthwhile = 1 << 10 if rows is None else rows * columns * (columns + 16) // _WORK_PER_THREAD
    if worthwhile < 2:
        return 1
    return max(1, min(threads or usable_cores(), worthwhile, _THREAD_CELLS // columns**2))


def evenly_spaced(rows: int, most_rows: int) -> slice:
    step = max(rows // most_rows, 1)
    return slice(None, step * most_rows, step)


class naming_bad_rows:
    """A context that turns a kernel's refusal of a row into the error that names the cell."""

    def __init__(self, reader: Reader, batch: Batch) -> None:
        self._reader, self._batch = reader, batch

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is BadRow:
            self._reader.screen(self._batch)
            raise SumsqError("A term of the formula overflows. Rescale its columns.") from None


def no_rows(dropped: int) -> SumsqError:
    cause = "the data is empty, or every row has a missing cell or a weight of 0"
    if dropped:
        cause = f"all {dropped:,} have a missing cell in a column that the model uses"
    return SumsqError(f"There are no rows to fit: {cause}. Check the data and the columns chosen.")


class _FirstPass(NamedTuple):
    observed: Observed
    running: RunningMoments | None  # given up once the levels are many
    whole: tuple[Batch, Block] | None = None  # all the rows, if they came at once and are wanted

    def merged(self, other: "_FirstPass") -> "_FirstPass":
        observed = self.observed.merged(other.observed)
        if observed.wider_than(_COUNT_FIRST) or not (self.running and other.running):
            return _FirstPass(observed, None)
        return _FirstPass(observed, self.running + other.running)


class _Survey(NamedTuple):
    observed: Observed
    cells: set[Cell]  # those that usable rows fall in

    def merged(self, other: "_Survey") -> "_Survey":
        return _Survey(self.observed.merged(other.observed), self.cells | other.cells)


class Design:
    absorbed_levels: Sequence[int] = ()  # how many each effect has, once they are swept out
    _whole: tuple[Batch, Block] | None = None  # see `moments`

    def __init__(self, reader: Reader, source: Source, threads: int | None) -> None:
        self.reader, self.source, self.threads = reader, source, threads
        self.formula, self.roles, self.library = reader.formula, reader.roles, source.library
        self._stamp = source.stamp()

    def read_by(self, reader: Reader) -> "Design":
        """Another model of the same rows, as they were when this one first read them."""
        design = Design(reader, self.source, self.threads)
        design._stamp = self._stamp
        return design

    def notes(self) -> list[str]:
        return self.source.notes()

    def require_unchanged(self) -> None:
        """Raise if the rows are known, without a pass, to differ from those first read."""
        if self.source.stamp() != self._stamp:
            raise changed_data()

    def refuse_bad_cells(self) -> None:
        """Raise for the first impossible cell, or missing one if the roles are strict."""
        reader = self.reader
        for _ in self.map_batches(lambda batch: reader.screen(batch)[1]):
            pass

    def _request(self, most_rows: int | None = None) -> tuple[Request, int]:
        """What to ask the source for, in batches that share out evenly, and on how many threads."""
        reader, rows = self.reader, self.source.rows
        columns = len(reader.wanted) + (3 if reader.computes else 1)
        cores = cores_for(rows, columns, self.threads)
        if most_rows is None:
            most_rows = (
                1 << 16 if reader.computes else max(1 << 15, (1 << 22) // len(reader.wanted))
            )
        if rows:
            turns = -(-rows // (cores * min(most_rows, 1 << 20)))
            most_rows = -(-rows // (cores * turns))
        return Request(reader.wanted, reader.roles.exact, most_rows), cores

    # First passes, which learn the levels

    def moments(self, hold: bool = False) -> tuple[Moments, Observed]:
        """Many levels take two passes: one counts them, so that too many are refused unstored.

        With `hold`, a table that is a single batch is not converted again until `release`.
        """
        reader = self.reader
        rows_to_hold = self.source.rows if hold and not self.source.is_remote else None

        def step(state: _FirstPass | None, batch: Batch) -> _FirstPass:
            plan, coded = reader.code(batch)
            observed = Observed.of(reader, batch, plan, coded)
            if state:
                observed = state.observed.merged(observed)
            if observed.wider_than(_COUNT_FIRST):
                return _FirstPass(observed, None)
            block = reader.block(batch, plan, coded)
            running = (state and state.running) or RunningMoments(Moments(block.columns))
            whole = (batch, block) if batch.rows == rows_to_hold else None
            with naming_bad_rows(reader, batch):
                return _FirstPass(observed, running.add(block), whole)

        request, cores = self._request()
        observed, running, self._whole = self.source.fold(request, step, _FirstPass.merged, cores)
        observed.require_within_limit()
        return running.total() if running else accumulate(self), observed

    def release(self) -> None:
        self._whole = None

    def survey(self) -> Spec:
        """The model's columns, found without fitting. Only categories take a whole pass."""
        reader = self.reader

        def look(batch: Batch) -> _Survey:
            plan, coded = reader.code(batch)
            observed, cells = Observed.of(reader, batch, plan, coded), set[Cell]()
            if coded and not observed.wider_than(limits.DESIGN_COLUMNS):
                usable = reader.screen(batch)[0]
                for indicator in indicators_of(plan, coded):
                    cells.update(indicator.cells[k] for k in np.unique(indicator.codes[usable]))
            return _Survey(observed, cells)

        def step(state: _Survey | None, batch: Batch) -> _Survey:
            return state.merged(look(batch)) if state else look(batch)

        request, cores = self._request()
        request = request._replace(exact=False)
        survey = next(self.source.map(request._replace(rows=1024), look, 1))
        if survey.observed.levels:
            survey = self.source.fold(request, step, _Survey.merged, cores)
            survey.observed.require_within_limit()
            if not survey.cells and survey.observed.plan.category_terms:
                raise no_rows(0)
        return survey.observed.spec(survey.cells)

    # Later passes

    def fold(self, step: Callable[[S | None, Block], S], merge: Callable[[S, S], S]) -> S:
        """Reduce all blocks to one state. States start as None, and merge in any grouping."""
        return self.fold_with_batches(lambda state, _, block: step(state, block), merge)

    def map(self, work: Callable[[Block], S]) -> Iterator[S]:
        """The result for each block, in row order."""
        return self.map_with_batches(lambda _, block: work(block))

    def fold_with_batches(
        self, step: Callable[[S | None, Batch, Block], S], merge: Callable[[S, S], S]
    ) -> S:
        """For work that needs columns outside the model, or a row's place in the source."""
        reader = self.reader
        if self._whole:
            return step(None, *self._whole)

        def advance(state: S | None, batch: Batch) -> S:
            return _on_block(reader, functools.partial(step, state), batch)

        return self.fold_batches(advance, merge)

    def fold_batches(self, step: Callable[[S | None, Batch], S], merge: Callable[[S, S], S]) -> S:
        request, cores = self._request()
        return self.source.fold(request, step, merge, cores)

    def map_with_batches(self, work: Callable[[Batch, Block], S]) -> Iterator[S]:
        if self._whole:
            return itertools.starmap(work, [self._whole])
        return self.map_batches(functools.partial(_on_block, self.reader, work))

    def map_batches(self, work: Callable[[Batch], S], whole: bool = False) -> Iterator[S]:
        """With `whole`, a table in memory comes as one batch."""
        request, cores = self._request()
        if whole and self.source.rows:
            request = request._replace(rows=self.source.rows)
        return self.source.map(request, work, cores)

    def of_sample_batch(self, measure: Callable[[Batch], S], most_rows: int = _SAMPLE_ROWS) -> S:
        """Measure evenly spaced rows of the first batch that has any, where it lies."""

        def of_batch(batch: Batch) -> list[S]:
            return (
                [measure(take(batch, evenly_spaced(batch.rows, most_rows)))] if batch.rows else []
            )

        return next(itertools.chain.from_iterable(self.source.map(self._request()[0], of_batch, 1)))

    def of_sample(self, measure: Callable[[Block], S]) -> S:
        reader = self.reader
        return self.of_sample_batch(lambda batch: measure(reader.read(batch)))

    @property
    def shape(self) -> tuple[int, int]:
        """The rows, or 0 if they are not yet counted; and the columns that are read."""
        return self.source.rows or 0, len(self.reader.wanted)

    def is_quick_to_reread(self) -> bool:
        """Whether a further pass costs no more than a look at numbers in memory."""
        return not self.reader.computes and self.source.is_quick_to_reread()

    def sample(self, most_rows: int) -> Block:
        return self.of_sample_batch(self.reader.read, most_rows)

    def problem(self, spec: Spec, moments: Moments, aliasing: Aliasing) -> RereadableProblem:
        exact_pass = functools.partial(self.exact_moments, spec)
        return RereadableProblem(spec, aliasing, moments, self, exact_pass, self.threads)

    def exact_moments(self, spec: Spec, equilibrate: bool = False) -> "ExactMoments":
        """With `equilibrate`, the rows are made equal in size, not weighted."""
        from sumsq.linalg.rational import ExactMoments, equilibrated

        reader, most_rows = self.reader, max(256, (1 << 19) // len(spec.columns))

        def step(state: ExactMoments | None, batch: Batch) -> ExactMoments:
            found = [] if state is None else [state]
            for start, stop in spans(batch.rows, -(-batch.rows // most_rows)):
                block = reader.exact_block(take(batch, slice(start, stop)), spec)
                block = equilibrated(block) if equilibrate else block
                found.append(ExactMoments.of(block, with_sums=not spec.formula.intercept))
            return functools.reduce(ExactMoments.merged, found)

        request, cores = self._request(most_rows)
        moments = self.source.fold(request, step, ExactMoments.merged, cores)
        if not moments.nobs:
            raise no_rows(moments.dropped)
        return moments


def _on_block(reader: Reader, work: Callable[[Batch, Block], S], batch: Batch) -> S:
    with naming_bad_rows(reader, batch):
        return work(batch, reader.read(batch))
