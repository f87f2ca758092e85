"""Passes that run where the partitions lie, on Dask's workers."""

import functools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from sumsq.errors import SumsqError, missing_extra
from sumsq.sources.base import Batch, Request, Source, Wanted
from sumsq.sources.reading_notes import ReadingNote

try:
    import dask
except ImportError as error:
    raise SumsqError(missing_extra("dask", "Fitting on Dask")) from error

S = TypeVar("S")

_FAN_IN = 8
_EMPTY = "There are no rows: every partition is empty. Check the data."


@dataclass
class Findings:
    """What workers learn as they read, and send back beside their results."""

    notes: set[ReadingNote] = field(default_factory=set)
    doubted: set[Wanted] = field(default_factory=set)  # presumed categories that spell values


class PartitionTask(NamedTuple):
    read: Callable[..., Iterator[Batch]]  # given Findings to add to, and then the inputs
    inputs: tuple[Any, ...] = ()  # delayed values
    key: Hashable = None  # the same in each pass that reads the same cells


class RemoteSource(Source):
    is_remote = True

    def tasks(self, request: Request) -> list[PartitionTask]:
        raise NotImplementedError

    def absorb(self, findings: Findings, request: Request) -> None:
        raise NotImplementedError

    def compute(self, results: list[Any], tasks: list[PartitionTask]) -> tuple[Any, ...]:
        """The values of delayed results that are made from these tasks."""
        return dask.compute(*results)

    def fold(
        self,
        request: Request,
        step: Callable[[Any, Batch], S],
        merge: Callable[[S, S], S],
        cores: int,
    ) -> S:
        # One node each, so that what the steps hold is sent once and not with every task.
        step, merge = (dask.delayed(identity)(each) for each in (step, merge))
        tasks = self.tasks(request)
        results = [dask.delayed(_folded)(step, task.read, *task.inputs) for task in tasks]
        while len(results) > 1:
            groups = (results[k : k + _FAN_IN] for k in range(0, len(results), _FAN_IN))
            results = [dask.delayed(_merged)(merge, *group) for group in groups]
        ((state, findings),) = self.compute(results, tasks)
        if state is None:
            raise SumsqError(_EMPTY)
        self.absorb(findings, request)
        return state

    def map(self, request: Request, work: Callable[[Batch], S], cores: int) -> Iterator[S]:
        tasks = self.tasks(request)
        start, is_empty = 0, True
        while start < len(tasks):  # a few at a time: the caller may want only the first
            stop = start + min(start + 1, 2 * _FAN_IN)
            for result in self.results_of(tasks[start:stop], request, work):
                is_empty = False
                yield result
            start = stop
        if is_empty:
            raise SumsqError(_EMPTY)

    def results_of(
        self, tasks: list[PartitionTask], request: Request, work: Callable[[Batch], S]
    ) -> Iterator[S]:
        delayed = [dask.delayed(_mapped)(work, task.read, *task.inputs) for task in tasks]
        for results, findings in self.compute(delayed, tasks):
            self.absorb(findings, request)
            yield from results


def identity(value: S) -> S:
    return value


def _folded(
    step: Callable[[Any, Batch], S], read: Callable[..., Iterator[Batch]], *inputs: Any
) -> tuple[S | None, Findings]:
    findings = Findings()
    state = None
    for batch in read(findings, *inputs):
        state = step(state, batch)
    return state, findings


def _mapped(
    work: Callable[[Batch], S], read: Callable[..., Iterator[Batch]], *inputs: Any
) -> tuple[list[S], Findings]:
    findings = Findings()
    return [work(batch) for batch in read(findings, *inputs)], findings


def _merged(
    merge: Callable[[S, S], S], *results: tuple[S | None, Findings]
) -> tuple[S | None, Findings]:
    states = [state for state, _ in results if state is not None]
    together = Findings()
    for _, findings in results:
        together.notes |= findings.notes
        together.doubted |= findings.doubted
    return (functools.reduce(merge, states) if states else None), together
