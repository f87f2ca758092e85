"""A design with absorbed effects, whose blocks are the columns less what the effects explain."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from sumsq.design.cell_pass import count_levels
from sumsq.design.design import Design, cores_for, naming_bad_rows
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
from sumsq.sources.base import Batch, Labels, Source
from sumsq.sources.shortened import Shortened
from sumsq.threads import ordered_map, usable_cores

S = TypeVar("S")

_DEMEANED_CELLS = 1 << 18  # of a batch, so that its demeaned columns stay in cache
_RAW_CELLS = 1 << 22  # of one in which only dummies among the predictors become new columns
_THREAD_CELLS = 1 << 25  # of all the threads' sums by level together


def shortened(source: Source, spec: Spec, cells: int = _RAW_CELLS) -> Source:
    return Shortened(source, max(cells // len(spec.columns), 4096))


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
        super().__init__(reader, shortened(design.source, spec, _DEMEANED_CELLS), design.threads)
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
    held = None if must_stream(design.source) else _with_short_codes(design, collect(design))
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
    design = Design(reader, design.source, threads)
    passes = Design(reader, shortened(design.source, everything), threads)
    rows, is_instrumented = _DummyRows(passes, reader, everything), everything is not spec
    absorption, problem = absorbed_problem(
        rows, incidence, everything, dropped, is_instrumented, for_leverages, design.threads
    )
    return Absorbed(spec, AbsorbedDesign(design, everything, absorption), problem)


def _with_short_codes(design: Design, batch: Batch) -> Batch:
    """Every pass reads the labels' codes, and int32 ones in a third of the time."""
    labels = {key: each for key, each in batch.columns.items() if isinstance(each, Labels)}

    def short(column: Labels) -> Labels:
        return column._replace(codes=column.codes.astype(np.int32, copy=False))

    shorter = ordered_map(short, labels.values(), cores_for(batch.rows, 2, design.threads))
    return batch._replace(columns={**batch.columns, **dict(zip(labels, shorter, strict=True))})
