"""The first pass of an absorbed fit: which levels occur together, and with what weights."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sumsq.design.columns import floats_of
from sumsq.design.design import Design, cores_for, no_rows
from sumsq.design.effect_levels import EffectLevels
from sumsq.design.reader import Reader
from sumsq.design.roles import weights_in
from sumsq.errors import AllSingletons
from sumsq.formula import Formula
from sumsq.linalg import Block, ColumnView, Weighting, column_arithmetic
from sumsq.linalg.absorption import Dummies, Incidence, LevelCells, MergedCells
from sumsq.sources.base import Batch, Labels
from sumsq.sources.batches import labels_in
from sumsq.sources.codes import without_unused


class CountedLevels(NamedTuple):
    levels: list[EffectLevels]
    incidence: Incidence
    dropped: int  # rows with a missing cell


class _UsedRows(NamedTuple):
    """What the effects need of the rows that a fit uses."""

    effects: list[list[Labels]]  # the columns of each
    slopes: Sequence[ColumnView]
    weights: np.ndarray | None

    @classmethod
    def of(cls, reader: Reader, batch: Batch, used: np.ndarray | slice) -> "_UsedRows":
        effects = [
            [each._replace(codes=each.codes[used]) for each in labels_in(batch, effect.columns)]
            for effect in reader.formula.absorbed
        ]
        weights = None
        if reader.roles.weights is not None:
            weights = floats_of(weights_in(batch, reader.roles))[used]
            if reader.roles.weighting is Weighting.ERRORS:
                with np.errstate(all="ignore"):
                    weights = weights**-2
        # Copies, since the fit keeps them.
        slopes = [
            column_arithmetic.parts_of(each.take(used)).copy() for each in reader.slopes(batch)
        ]
        return cls(effects, [ColumnView(*parts) for parts in slopes], weights)

    def cells(self, levels: list[EffectLevels]) -> LevelCells:
        codes = [own.add(columns) for own, columns in zip(levels, self.effects, strict=True)]
        return LevelCells(Dummies(np.array(codes, np.int32), self.slopes), self.weights)


def count_levels(design: Design, held: Batch | None) -> CountedLevels:
    """`held` is all the design's rows, if they are in memory."""
    effects, roles = design.formula.absorbed, design.roles
    levels = [EffectLevels(len(effect.columns)) for effect in effects]
    cells, dropped = _streamed(design, levels) if held is None else _held(design, held, levels)
    if not cells.dummies.codes.size:
        raise no_rows(dropped)

    slopes = [len(effect.slopes) for effect in effects]
    cores = cores_for(cells.dummies.codes.shape[1], len(levels), design.threads)
    incidence = Incidence(cells, list(map(len, levels)), slopes, roles.drops_singletons, cores)
    if not incidence.cells.dummies.codes.size:
        raise AllSingletons(
            f"All {incidence.singletons:,} rows are singletons: each is alone at a level of an "
            "absorbed effect, or is once the others have left, so the effects fit it exactly. "
            f"{_remedy_for_singletons(design.formula)}"
        )
    for own, renumbering in zip(levels, incidence.renumbering, strict=True):
        own.renumbering = renumbering
    return CountedLevels(levels, incidence, dropped)


def _remedy_for_singletons(formula: Formula) -> str:
    """In ivreg's y ~ x + p | x + z, what follows the bar is instruments."""
    predictors = [factor.label for term in formula.terms for factor in term]
    instruments = "If you meant instruments, write y ~ x | p ~ z, where z instruments p."
    if both := [effect.label for effect in formula.absorbed if effect.label in predictors]:
        return f"{both[0]!r} is both a predictor and, after the '|', an effect. {instruments}"
    remedy = "Absorb an effect with fewer levels."
    return remedy if formula.instruments else f"{remedy} {instruments}"


@np.errstate(all="ignore")
def used_rows(reader: Reader, batch: Batch, block: Block) -> tuple[np.ndarray, int]:
    """As `reader.screen`. But a finite sum rules out a gap, in under half the time."""
    weights = block.weights
    all_count = weights is None or (weights.min(initial=1) > 0 and np.isfinite(weights.sum()))
    if all_count and all(np.isfinite(view.high.sum()) for view in block.views):
        return np.ones(block.rows, bool), 0
    return reader.screen(batch)


def _held(design: Design, batch: Batch, levels: list[EffectLevels]) -> tuple[LevelCells, int]:
    masks, dropped = zip(*design.map_with_batches(partial(used_rows, design.reader)), strict=True)
    used = slice(None) if all(mask.all() for mask in masks) else np.concatenate(masks)
    return _UsedRows.of(design.reader, batch, used).cells(levels), sum(dropped)


def _streamed(design: Design, levels: list[EffectLevels]) -> tuple[LevelCells, int]:
    reader = design.reader

    def read(batch: Batch, block: Block) -> tuple[_UsedRows, int]:
        used, dropped = used_rows(reader, batch, block)
        rows = _UsedRows.of(reader, batch, used)
        effects = [list(map(without_unused, columns)) for columns in rows.effects]
        return rows._replace(effects=effects), dropped

    slopes = sum(len(effect.slopes) for effect in reader.formula.absorbed)
    merged, all_dropped = MergedCells(len(levels), slopes), 0
    for rows, dropped in design.map_with_batches(read):
        merged.add(rows.cells(levels))
        all_dropped += dropped
    return merged.cells(), all_dropped
