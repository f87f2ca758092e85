"""The passes in which functions such as scale(x) and bs(x) learn from the rows, before a fit."""

import dataclasses
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from sumsq.design.columns import wanted_by, with_leading
from sumsq.design.date_rules import date_rules
from sumsq.design.design import Design, cores_for, no_rows
from sumsq.design.evaluation import Evaluator
from sumsq.design.holding import must_stream
from sumsq.design.quantiles import QuantileSearch, interpolated, ranks_of
from sumsq.design.reader import Reader
from sumsq.design.screening import usable_rows
from sumsq.design.summaries import PowerSums
from sumsq.formula.function_registry import transform_of
from sumsq.formula.rewriting import (
    Learned,
    formula_with_learned,
    learning_calls,
    with_factors,
    with_learned,
)
from sumsq.formula.spelling import expression_text
from sumsq.formula.tree import Call, Factor, Node
from sumsq.formula.walk import term_factors
from sumsq.sources.base import Batch, Request, Source
from sumsq.sources.batches import take
from sumsq.threads import ordered_map


def learned_design(design: Design) -> Design:
    """The same design, once its functions and contrasts know what they need of its usable rows."""
    while calls := _ready(design.reader.needs.expressions):
        learned = _Pass(calls, design.reader, design.roles.exact).run(design.source, design.threads)
        roles, weights = design.roles, design.roles.weights_from
        roles = roles._replace(weights_from=weights and with_learned(weights, learned))
        design = design.read_by(Reader(formula_with_learned(design.formula, learned), roles))
    if any(factor.contrasts for factor in term_factors(design.formula)):
        design = _with_levels(design)
    return design


def learned_condition(where: Node, source: Source, threads: int | None) -> Node:
    """A condition learns from all rows, since it is yet to choose among them."""
    while calls := _ready([where]):
        where = with_learned(where, _Pass(calls, None, exact=False).run(source, threads))
    return where


def _ready(expressions: list[Node]) -> list[Call]:
    """The calls that have yet to learn, but hold no other such call."""
    waiting = [call for call in learning_calls(expressions) if not call.learned]
    return [c for c in waiting if all(inner.learned for inner in learning_calls(c.operands))]


def _with_levels(design: Design) -> Design:
    def plain(factor: Factor) -> Factor:
        return dataclasses.replace(factor, contrasts=None)

    def with_levels(factor: Factor) -> Factor:
        if not factor.contrasts:
            return factor
        return dataclasses.replace(factor, levels=tuple(spec.levels[plain(factor)]))

    spec = design.read_by(Reader(with_factors(design.formula, plain), design.roles)).survey()
    return design.read_by(Reader(with_factors(design.formula, with_levels), design.roles))


def _probabilities(call: Call) -> list[float]:
    return [each for each in transform_of(call).statistics(call) if isinstance(each, float)]


class _Pass(NamedTuple):
    """It holds no source, so its steps can travel to the rows."""

    calls: list[Call]
    reader: Reader | None  # which says what rows are usable
    exact: bool

    def run(self, source: Source, threads: int | None) -> Learned:
        arguments = wanted_by(call.operands[0] for call in self.calls)
        wanted = with_leading(arguments + (self.reader.wanted if self.reader else ()))
        request, cores = Request(wanted, self.exact), cores_for(source.rows, 8, threads)
        searches = {c: QuantileSearch(_probabilities(c)) for c in self.calls if _probabilities(c)}
        is_held = not must_stream(source)
        found: dict[Call, tuple[Fraction, ...]] = {}
        pending = self.calls
        while pending:
            measures = [self._measure(call, searches.get(call), is_held) for call in pending]
            states = self._fold(pending, measures, source, request, cores)
            finished = ordered_map(
                lambda pair: _finished(*pair, searches.get(pair[0])),
                zip(pending, states, strict=True),
                cores,
            )
            found |= {call: each for call, each in zip(pending, finished, strict=True) if each}
            pending = [call for call in pending if call not in found]
        return {expression_text(call): values for call, values in found.items()}

    def _measure(
        self, call: Call, search: QuantileSearch | None, is_held: bool
    ) -> Callable[[Batch, np.ndarray], Any]:
        """What to make of a batch's usable rows, given the call's argument in them."""
        if search:
            return lambda _, values: _Held([values]) if is_held else search.histogram(values)
        if self.exact:
            from sumsq.design.exact_evaluation import ExactEvaluator

            return lambda batch, _: PowerSums.of_ratio(
                ExactEvaluator(batch, literal=True).value(call.operands[0]).ratio
            )
        with_squares = "sd" in transform_of(call).statistics(call)
        return lambda _, values: PowerSums.of_floats(values, with_squares)

    def _fold(
        self,
        calls: list[Call],
        measures: list[Callable[[Batch, np.ndarray], Any]],
        source: Source,
        request: Request,
        cores: int,
    ) -> list[Any]:
        reader, exact = self.reader, self.exact
        rules = list(date_rules(call.operands[0] for call in calls))

        def merge(one: list[Any], other: list[Any]) -> list[Any]:
            return [mine.merged(theirs) for mine, theirs in zip(one, other, strict=True)]

        def step(states: list[Any] | None, batch: Batch) -> list[Any]:
            for rule in rules:
                rule.check(batch)
            usable = usable_rows(batch, reader.needs, reader.roles)[0] if reader else True
            evaluator, found = Evaluator(batch), []
            for call, measure in zip(calls, measures, strict=True):
                with np.errstate(all="ignore"):
                    values = evaluator.value(call.operands[0])
                counts = np.isfinite(values) & usable  # the fit itself refuses what is undefined
                rows = slice(None) if counts.all() else np.flatnonzero(counts)
                found.append(measure(take(batch, rows) if exact else batch, values[rows]))
            return merge(states, found) if states else found

        return source.fold(request, step, merge, cores)


class _Held(NamedTuple):
    """The values themselves, where the source is in memory anyway."""

    parts: list[np.ndarray]

    def merged(self, other: "_Held") -> "_Held":
        return _Held(self.parts + other.parts)


def _finished(call: Call, state: Any, search: QuantileSearch | None) -> tuple[Fraction, ...]:
    """The call's statistics, or nothing if they need another pass."""
    if isinstance(state, PowerSums):
        if not state.rows:
            raise no_rows(0)
        return tuple(getattr(state, str(name)) for name in transform_of(call).statistics(call))
    if isinstance(state, _Held):
        values, probabilities = np.concatenate(state.parts), _probabilities(call)
        if not len(values):
            raise no_rows(0)
        values.sort()
        neighbours = values[ranks_of(probabilities, len(values))]
        return tuple(map(Fraction, interpolated(probabilities, len(values), neighbours)))
    assert search is not None
    search.narrow(state)
    if not search.rows:
        raise no_rows(0)
    return tuple(map(Fraction, search.quantiles())) if search.is_done else ()
