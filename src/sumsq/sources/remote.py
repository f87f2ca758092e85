"""Passes that run where the partitions lie, whichever engine runs them."""

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from sumsq.errors import SumsqError
from sumsq.sources.base import Batch, Labels, LazySource, Part, Request, Source, Use, Wanted
from sumsq.sources.changes import changed_data
from sumsq.sources.codes import in_use
from sumsq.sources.column_request import ColumnRequest
from sumsq.sources.reading_notes import ReadingNote, ReadingNotes
from sumsq.sources.text_rule import Kind, Verdict
from sumsq.sources.verdicts import judge_batch, judge_column, kind_of_level

S = TypeVar("S")

FAN_IN = 8  # how many states merge in one task
LEAST_BATCH_ROWS = 1 << 13
_EMPTY = "There are no rows: every partition is empty. Check the data."


@dataclass
class Findings:
    """What workers learn as they read, and send back beside their results."""

    notes: set[ReadingNote] = field(default_factory=set)
    doubted: set[Wanted] = field(default_factory=set)  # presumed categories that spell values
    # Each key is the same in every pass that reads the same cells.
    checksums: dict[Hashable, int] = field(default_factory=dict)


Read = Callable[..., Iterator[Batch]]  # given Findings to add to, and then a partition's inputs
Folded = tuple[S | None, Findings]  # the state is None where there were no rows
Mapped = tuple[list[S], Findings]


def folded(step: Callable[[Any, Batch], S], read: Read, *inputs: Any) -> Folded[S]:
    findings = Findings()
    state = None
    for batch in read(findings, *inputs):
        state = step(state, batch)
    return state, findings


def mapped(work: Callable[[Batch], S], read: Read, *inputs: Any) -> Mapped[S]:
    findings = Findings()
    return [work(batch) for batch in read(findings, *inputs)], findings


def merged(merge: Callable[[S, S], S], *results: Folded[S]) -> Folded[S]:
    states = [state for state, _ in results if state is not None]
    together = Findings()
    for _, findings in results:
        together.notes |= findings.notes
        together.doubted |= findings.doubted
        together.checksums |= findings.checksums
    return (functools.reduce(merge, states) if states else None), together


def identity(value: S) -> S:
    return value


class RemoteSource(Source):
    """An engine makes a task of each partition, and runs `folded`, `merged` or `mapped` on them."""

    is_remote = True
    tasks_at_once = 16  # in `map`, which holds their results

    def tasks(self, request: Request) -> Sequence[Any]:
        raise NotImplementedError

    def fold_tasks(
        self, tasks: Sequence[Any], step: Callable[[Any, Batch], S], merge: Callable[[S, S], S]
    ) -> Folded[S]:
        raise NotImplementedError

    def map_tasks(self, tasks: Sequence[Any], work: Callable[[Batch], S]) -> Iterable[Mapped[S]]:
        raise NotImplementedError

    def absorb(self, findings: Findings, request: Request) -> None:
        raise NotImplementedError

    def fold(
        self,
        request: Request,
        step: Callable[[Any, Batch], S],
        merge: Callable[[S, S], S],
        cores: int,
    ) -> S:
        state, findings = self.fold_tasks(self.tasks(request), step, merge)
        self.absorb(findings, request)
        if state is None:
            raise SumsqError(_EMPTY)
        return state

    def map(self, request: Request, work: Callable[[Batch], S], cores: int) -> Iterator[S]:
        return self._in_turn(request, work, self.tasks_at_once)

    def parts(self, request: Request) -> Iterator[Part]:
        """The rows themselves, brought here a partition at a time."""
        return (partial(identity, batch) for batch in self._in_turn(request, identity, 1))

    def _in_turn(self, request: Request, work: Callable[[Batch], S], at_once: int) -> Iterator[S]:
        tasks = self.tasks(request)
        start, is_empty = 0, True
        while start < len(tasks):  # few at first: the caller may want only one result
            stop = start + min(start + 1, at_once)
            for results, findings in self.map_tasks(tasks[start:stop], work):
                self.absorb(findings, request)
                is_empty = is_empty and not results
                yield from results
            start = stop
        if is_empty:
            raise SumsqError(_EMPTY)


class Ruling(NamedTuple):
    """What the workers are told of a column of text, for the batches that ask."""

    verdict: Verdict = Verdict(Kind.TEXT)
    is_presumed: bool = False  # from the first partition alone
    refusal: str | None = None  # the message, if the column is neither category nor values


Rulings = Mapping[Wanted, Ruling]


class RemoteFrame(RemoteSource, LazySource):
    """A frame in partitions. Its text gets one verdict, and its cells must stay as they were."""

    def __init__(self) -> None:
        self._rulings: dict[Wanted, Ruling] = {}
        self._noted = ReadingNotes()
        self._checksums: dict[Hashable, int] = {}

    def may_spell_values(self, name: str, use: Use) -> bool:
        """Whether a column may hold text that has to be judged, for Use.AUTO or Use.NUMBER."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        return self._noted.sentences()

    def rulings(self, request: Request) -> Rulings:
        """To be sent with each task, since a worker cannot start a pass of its own."""
        for name, use in request.columns:
            is_open = use in (Use.AUTO, Use.NUMBER) and (name, use) not in self._rulings
            if is_open and self.may_spell_values(name, use):
                self._rulings[name, use] = self._ruling(ColumnRequest(name, use, request.exact))
        return dict(self._rulings)

    def _ruling(self, column: ColumnRequest) -> Ruling:
        """A column with a word in it is a category or an error, so one word saves a pass.

        The error is then found by `absorb`, once a worker has met a batch of mostly values.
        """
        request = Request(((column.name, Use.LABEL),), column.exact)
        if next(self.map(request, _has_word, cores=1)):
            return Ruling(is_presumed=True)
        try:
            return Ruling(judge_column(self, column))
        except SumsqError as error:  # no batch may ask: where numbers are wanted, "7" is one
            return Ruling(refusal=str(error))

    def absorb(self, findings: Findings, request: Request) -> None:
        for key, checksum in findings.checksums.items():
            self.require_same(key, checksum)
        self._noted.absorb(findings.notes)
        for column in findings.doubted:
            if self._rulings[column].is_presumed:
                verdict = judge_column(self, ColumnRequest(*column, request.exact))
                self._rulings[column] = Ruling(verdict)

    def require_same(self, key: Hashable, checksum: int) -> None:
        if self._checksums.setdefault(key, checksum) != checksum:
            raise changed_data()


def _has_word(batch: Batch) -> bool:
    (labels,) = batch.columns.values()
    assert isinstance(labels, Labels)
    _, levels = in_use(labels)
    return Kind.TEXT in map(kind_of_level, levels)


def judge_by(
    rulings: Rulings, findings: Findings, labels: Labels, request: ColumnRequest
) -> Verdict:
    """A worker's judge of text, once given the first two arguments."""
    column = request.name, request.use
    if column not in rulings:  # objects of mixed types, with no text among them
        return judge_batch(labels, request)
    ruling = rulings[column]
    if ruling.refusal is not None:
        raise SumsqError(ruling.refusal)
    if ruling.is_presumed:
        findings.doubted.add(column)
    return ruling.verdict


def in_partition(batch: Batch, number: int) -> Batch:
    """The batch, with its partition named in messages."""
    return batch._replace(locate=partial(_locate, batch.locate, number))


def _locate(locate: Callable[[int], str], partition: int, row: int) -> str:
    return f"{locate(row)} of partition {partition}"
