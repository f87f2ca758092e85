"""The leverages of the regression on dummies, for a fit with absorbed effects or instruments.

A row's leverage is its squared length in the whitened columns and the effects' coordinates.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sumsq.covariance.clusters.cluster_blocks import Whitened
from sumsq.covariance.leverage.effect_rows import Effects
from sumsq.covariance.leverage.hat_coordinates import ROUNDING, SINGULAR
from sumsq.covariance.leverage.high_leverage import MOST_ERROR, NEAR_ONE
from sumsq.design.design import Design
from sumsq.linalg import Block, WhitenedRows, Whitener
from sumsq.sources.base import Batch

_NO_COORDINATES = 1e-15  # a whitened row this short is what demeaning has left of 0


class LeveragedRows(NamedTuple):
    rows: WhitenedRows
    leverage: np.ndarray
    is_absorbed: np.ndarray  # the effects fit the row exactly, so it decides no coefficient


class Leverages(NamedTuple):
    effects: Effects | None

    @classmethod
    def of(cls, design: Design) -> "Leverages":
        """Raises `NoLeverages` if they cannot be had."""
        return cls(Effects.of(design) if design.formula.absorbed else None)

    @property
    def rounding(self) -> float:
        return self.effects.basis.rounding if self.effects else ROUNDING

    @property
    def near_one(self) -> float:
        """A smaller 1 - h must be summed again."""
        return max(NEAR_ONE, self.rounding / MOST_ERROR)

    def read(self, whitener: Whitener, batch: Batch, block: Block) -> Iterator[LeveragedRows]:
        if self.effects is None:
            for rows in whitener(block):
                yield LeveragedRows(rows, rows.leverage, np.zeros(len(rows.residuals), bool))
            return
        for rows, own in self.effects.read(Whitened(whitener), batch, block):
            of_effects, of_columns = own.leverage, rows.leverage
            is_absorbed = 1 - of_effects <= SINGULAR * self.rounding
            is_absorbed &= of_columns <= _NO_COORDINATES**2
            yield LeveragedRows(
                rows, np.where(is_absorbed, 1.0, of_effects + of_columns), is_absorbed
            )
