"""The rows that where= chooses. Each batch is filtered where it was read."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sumsq.design.columns import wanted_by, with_leading
from sumsq.design.date_rules import date_rules
from sumsq.design.evaluation import Evaluator
from sumsq.errors import SumsqError
from sumsq.formula import spell
from sumsq.formula.tree import Node
from sumsq.sources.base import Batch, Part, Request, Source, Wanted, Wrapper
from sumsq.sources.batches import take

S = TypeVar("S")


class NothingSelected(SumsqError):
    """No row meets the condition."""


class _Filter(NamedTuple):
    """Keeps a batch's rows that meet a condition. It holds no source, so it can go to workers."""

    condition: Node
    kept: tuple[Wanted, ...] = ()

    def meets(self, batch: Batch) -> np.ndarray:
        """A mask of the rows where the condition is true, and not missing."""
        for rule in date_rules([self.condition]):
            rule.check(batch)
        truth = Evaluator(batch).truth(self.condition)
        return truth.values if truth.missing is None else truth.values & ~truth.missing

    def __call__(self, batch: Batch) -> Batch:
        meets = self.meets(batch)
        count = np.count_nonzero(meets)
        first = int(meets.argmax()) if batch.rows else 0
        is_one_run = meets[first : first + count].all()  # as in sorted rows, which need no copy
        rows = slice(first, first + count) if is_one_run else np.flatnonzero(meets)
        return take(batch._replace(columns={each: batch.columns[each] for each in self.kept}), rows)


class Selection(Wrapper):
    def __init__(self, source: Source, condition: Node) -> None:
        super().__init__(source)
        self._condition = condition
        self._wanted = wanted_by([condition])
        self.is_remote = source.is_remote

    @property
    def unfiltered(self) -> Source:
        return self._source

    def selected(self) -> np.ndarray:
        meets = _Filter(self._condition).meets
        return np.concatenate(list(self._source.map(Request(self._wanted), meets, 1)))

    def _filtering(self, request: Request) -> tuple[Request, _Filter]:
        own = [
            each for each in with_leading(request.columns + self._wanted) if each in self._wanted
        ]
        columns = tuple(dict.fromkeys([*request.columns, *own]))
        wider = request._replace(columns=columns)
        return wider, _Filter(self._condition, request.columns)

    def parts(self, request: Request) -> Iterator[Part]:
        request, chosen = self._filtering(request)
        return (partial(_of_part, chosen, part) for part in self._source.parts(request))

    def fold(
        self,
        request: Request,
        step: Callable[[Any, Batch], S],
        merge: Callable[[S, S], S],
        cores: int,
    ) -> S:
        """Its states are lists of one state, or of none while no row has been chosen."""
        request, chosen = self._filtering(request)

        def advance(states: list[S] | None, batch: Batch) -> list[S]:
            rows = chosen(batch)
            return [step(states[0] if states else None, rows)] if rows.rows else states or []

        def join(one: list[S], other: list[S]) -> list[S]:
            return [merge(one[0], other[0])] if one and other else one or other

        states = self._source.fold(request, advance, join, cores)
        if not states:
            raise self._nothing_selected()
        return states[0]

    def map(self, request: Request, work: Callable[[Batch], S], cores: int) -> Iterator[S]:
        request, chosen = self._filtering(request)

        def of_batch(batch: Batch) -> list[S]:
            return [work(rows)] if (rows := chosen(batch)).rows else []

        is_empty = True
        for results in self._source.map(request, of_batch, cores):
            is_empty = is_empty and not results
            yield from results
        if is_empty:
            raise self._nothing_selected()

    def _nothing_selected(self) -> NothingSelected:
        return NothingSelected(
            f"No row meets the condition {spell(self._condition)}. Check it, and how the data "
            "spells its levels."
        )


def _of_part(chosen: _Filter, part: Part) -> Batch:
    return chosen(part())
