"""A design with absorbed effects, whose blocks are the columns less what the effects explain."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from sumsq.design.cell_pass import count_levels
from sumsq.design.design import Design, naming_bad_rows
from sumsq.design.effects_reader import EffectsReader, Subtraction
from sumsq.design.holding import collect, in_memory, must_stream, with_short_codes
from sumsq.design.spec import Spec
from sumsq.linalg import Block
from sumsq.linalg.absorption import (
    AbsorbedProblem,
    Absorption,
    Dummies,
    RowGoal,
    absorbed_problem,
)
from sumsq.sources.base import Batch, Source
from sumsq.sources.shortened import Shortened
from sumsq.threads import usable_cores

S = TypeVar("S")

_DEMEANED_VALUES = 1 << 18  # of a batch, so that its demeaned columns stay in cache
_RAW_VALUES = 1 << 22  # of one in which only dummies among the predictors become new columns
_THREAD_SUMS = 1 << 24  # of all the threads' sums by level together


def shortened(source: Source, spec: Spec, values: int = _RAW_VALUES) -> Source:
    return Shortened(source, max(values // len(spec.columns), 4096))


class _DummyRows(NamedTuple):
    design: Design
    reader: EffectsReader
    spec: Spec

    def fold(self, step: Callable[[S | None, Block, Dummies], S], merge: Callable[[S, S], S]) -> S:
        _, reader, spec = self

        def advance(state: S | None, batch: Batch) -> S:
            with naming_bad_rows(reader, batch):
                return step(state, *reader.with_dummies(batch, spec))

        return self.design.fold_batches(advance, merge)

    def of_sample(self, measure: Callable[[Block, Dummies], S]) -> S:
        _, reader, spec = self
        return self.design.of_sample_batch(lambda batch: measure(*reader.with_dummies(batch, spec)))


class AbsorbedDesign(Design):
    reader: EffectsReader

    def __init__(
        self,
        raw: EffectsReader,
        source: Source,
        threads: int | None,
        spec: Spec,
        absorption: Absorption,
    ) -> None:
        """`raw` reads the columns of `spec`, which include any instruments, as they are."""
        subtraction = Subtraction(spec, absorption.effects.demeaned)
        reader = EffectsReader(raw.formula, raw.roles, raw.levels, subtraction)
        super().__init__(reader, shortened(source, spec, _DEMEANED_VALUES), threads)
        self.spec, self.absorption = spec, absorption
        self.absorbed_levels = absorption.incidence.levels


class Absorbed(NamedTuple):
    spec: Spec
    design: AbsorbedDesign
    problem: AbsorbedProblem  # of the predictors, any instruments and the response


def absorb_effects(
    design: Design, spec: Spec | None = None, for_leverages: bool = False
) -> Absorbed:
    """`spec` fixes the levels of the categories, which are otherwise those of the rows used."""
    held = None if must_stream(design.source) else with_short_codes(design, collect(design))
    if held is not None:
        design = in_memory(design, held)
    levels, incidence, dropped = count_levels(design, held)
    reader = EffectsReader(design.formula, design.roles, levels)
    spec = spec or Design(reader, design.source, design.threads).survey()
    everything = spec.with_instruments

    goal = RowGoal.INSTRUMENTS if spec.formula.instruments else RowGoal.ROBUST_ERRORS
    if for_leverages:
        goal = RowGoal.LEVERAGES
    threads = _threads_for(incidence.columns.size * len(everything.columns), design.threads)
    rows = _DummyRows(
        Design(reader, shortened(design.source, everything), threads), reader, everything
    )
    absorption, problem = absorbed_problem(
        rows, incidence, everything, dropped, goal, design.threads
    )
    return Absorbed(
        spec, AbsorbedDesign(reader, design.source, threads, everything, absorption), problem
    )


def _threads_for(sums: int, threads: int | None) -> int | None:
    """Each thread has sums by level of its own, so many levels allow fewer threads."""
    most = max(_THREAD_SUMS // sums, 2)
    return threads if most >= (threads or usable_cores()) else most
