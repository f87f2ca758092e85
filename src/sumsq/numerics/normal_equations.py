"""(XᵀWX + λI)·b = XᵀWy: the moments, and which of their columns to regress."""

from typing import NamedTuple

import numpy as np

from sumsq.kernels import layout
from sumsq.numerics import rank
from sumsq.numerics.factoring import LDL, decisions_for, factor
from sumsq.numerics.moments import Moments
from sumsq.numerics.solution import Regression


class NormalEquations(NamedTuple):
    moments: Moments
    model: Regression
    ridge: float = 0.0
    threads: int | None = None

    @property
    def centred(self) -> bool:
        return self.model.columns[0] == 0

    @property
    def terms_per_row(self) -> int:
        """How many of a row's cells can differ from 0."""
        return self.moments.dense + len(
            {(cell.term, cell.covariate) for cell in self.moments.cells}
        )

    def factor(self, decisions: np.ndarray | None = None) -> LDL:
        moments, columns = self.moments, self.model.columns
        order = moments.places(columns)
        return factor(moments.record, order, columns[0] == 0, self.ridge, decisions, self.threads)

    def with_rank_of(self, judged: Moments, first: LDL) -> LDL:
        """`first` again, with the columns that the rank test keeps in `judged`, which it alters."""
        columns, rounding = self.model.columns, first.rounding
        if rank.has_float32(rounding):
            spreads = self.moments.spreads(columns)
            rounding = rank.capped(rounding, first.norm, spreads, self.model.provenance)

        def test(rounding: np.ndarray, candidates: np.ndarray) -> np.ndarray:
            judged.set_rounding(columns, rounding)
            decisions = decisions_for(candidates, layout.UNDECIDED)
            return self._replace(moments=judged).factor(decisions).kept

        kept = rank.kept_columns(test, rounding, self.model)
        if (kept == first.kept).all() and (rounding == first.rounding).all():
            first.suspects = 0
            first.reassess()
            return first
        moments = self.moments.copy()
        moments.set_rounding(columns, rounding)
        return self._replace(moments=moments).factor(decisions_for(kept))
