"""Whitened rows together with their coordinates in any absorbed effects."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sumsq.covariance.clusters.cluster_blocks import Coordinates
from sumsq.design.absorbed import AbsorbedDesign
from sumsq.design.design import Design
from sumsq.design.effects_reader import EffectsReader
from sumsq.design.spec import Spec
from sumsq.linalg import Block, WhitenedRows
from sumsq.linalg.effect_coordinates import (
    EffectRows,
    EffectsBasis,
    WeightedDummies,
    effects_basis,
)
from sumsq.sources.base import Batch


class Effects(NamedTuple):
    """It holds no rows, so a step of a pass may hold it."""

    reader: EffectsReader
    spec: Spec
    basis: EffectsBasis

    @classmethod
    def of(cls, design: Design, first: int | None = None) -> "Effects":
        """`first` is the effect with sparse coordinates, by default the largest."""
        assert isinstance(design, AbsorbedDesign)
        first = design.absorption.incidence.largest if first is None else first
        basis = effects_basis(design.absorption, first, design.threads)
        return cls(design.reader, design.spec, basis)

    def dummies(self, batch: Batch) -> WeightedDummies:
        return WeightedDummies.of(*self.reader.with_dummies(batch, self.spec))

    def beside(
        self, rows: WhitenedRows, dummies: WeightedDummies, more: int = 0
    ) -> Iterator[tuple[WhitenedRows, EffectRows]]:
        """A part of the rows at a time, with room for `more` columns. `dummies` are the batch's."""
        for part in self.basis.parts(len(rows.residuals), more):
            place = slice(rows.rows.start + part.start, rows.rows.start + part.stop)
            roots = rows.root_weights
            roots = roots[part] if isinstance(roots, np.ndarray) else roots
            own = WhitenedRows(place, rows.whitened[:, part], rows.residuals[part], roots)
            yield own, self.basis(dummies.take(place))

    def read(
        self, coordinates: Coordinates, batch: Batch, block: Block, more: int = 0
    ) -> Iterator[tuple[WhitenedRows, EffectRows]]:
        dummies = self.dummies(batch)
        for rows in coordinates.read(batch, block):
            yield from self.beside(rows, dummies, more)


class WithEffects(NamedTuple):
    """Some coordinates, and after them the effects'. The first effect's may be left out."""

    coordinates: Coordinates
    effects: Effects
    has_first: bool

    @property
    def rank(self) -> int:
        basis = self.effects.basis
        return self.coordinates.rank + basis.rank + self.has_first * len(basis.first_kept)

    def read(self, batch: Batch, block: Block) -> Iterator[WhitenedRows]:
        basis = self.effects.basis
        for rows, own in self.effects.read(self.coordinates, batch, block, self.rank):
            parts = [rows.whitened, own.others]
            if self.has_first:
                parts.append(spread(own.first, own.levels, basis.levels)[basis.first_kept])
            yield rows._replace(whitened=np.vstack(parts))


def spread(entries: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    """Give each term `count` coordinates, and put each row's entry at its place among them."""
    terms, rows = entries.shape
    dense = np.zeros((terms, count, rows))
    dense[:, places, np.arange(rows)] = entries
    return dense.reshape(-1, rows)
