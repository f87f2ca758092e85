"""A design with absorbed effects, whose blocks are the columns less what the effects explain."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from sumsq.design.cell_pass import count_levels
from sumsq.design.design import Design, naming_bad_rows
from sumsq.design.effects_reader import EffectsReader, Subtraction
from sumsq.design.holding import collect, in_memory, must_stream
from sumsq.design.spec import Spec
from sumsq.linalg import Block
from sumsq.linalg.absorption import (
    AbsorbedProblem,
    Absorption,
    Dummies,
    absorbed_problem,
)
from sumsq.sources.base import Batch
from sumsq.sources.shortened import Shortened
from sumsq.threads import usable_cores

S = TypeVar("S")

_CELLS_AT_ONCE = 1 << 18  # the demeaned columns of a batch stay in cache
_THREAD_CELLS = 1 << 25  # of all the threads' sums by level together


def shortened(design: Design, reader: EffectsReader, spec: Spec, threads: int | None) -> Design:
    most_rows = max(_CELLS_AT_ONCE // len(spec.columns), 4096)
    return Design(reader, Shortened(design.source, most_rows), threads)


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

    def __init__(self, design: Design, spec: Spec, absorption: Absorption) -> None:
        """`design` reads the columns of `spec`, which include any instruments, as they are."""
        assert isinstance(design.reader, EffectsReader)
        subtraction = Subtraction(spec, absorption.effects.demeaned)
        reader = EffectsReader(design.formula, design.roles, design.reader.levels, subtraction)
        super().__init__(reader, design.source, design.threads)
        self.spec, self.absorption = spec, absorption
        self.absorbed_levels = absorption.incidence.levels


class Absorbed(NamedTuple):
    spec: Spec
    design: AbsorbedDesign
    problem: AbsorbedProblem  # of the predictors, any instruments and the response


def absorb_effects(design: Design, spec: Spec | None = None) -> Absorbed:
    """`spec` fixes the levels of the categories, which are otherwise those of the rows used."""
    held = None if must_stream(design.source) else collect(design)
    if held is not None:
        design = in_memory(design, held)
    levels, incidence, dropped = count_levels(design, held)
    reader = EffectsReader(design.formula, design.roles, levels)
    spec = spec or Design(reader, design.source, design.threads).survey()
    everything = spec.with_instruments

    table_cells = incidence.columns.size * len(everything.columns)
    threads = design.threads
    if 2 * table_cells * (threads or usable_cores()) > _THREAD_CELLS:
        threads = max(min(threads or 2, 2), _THREAD_CELLS // (2 * table_cells))
    design = shortened(design, reader, everything, threads)
    rows, is_instrumented = _DummyRows(design, reader, everything), everything is not spec
    absorption, problem = absorbed_problem(
        rows, incidence, everything, dropped, is_instrumented, design.threads
    )
    return Absorbed(spec, AbsorbedDesign(design, everything, absorption), problem)
