"""One fit for each response in cbind(y1, y2) ~ x."""

import dataclasses

import numpy as np

from sumsq.design.design import Design
from sumsq.design.holding import in_memory
from sumsq.design.plan import response_less_offsets
from sumsq.design.precise_evaluation import DoubleDoubleEvaluator
from sumsq.design.reader import Reader
from sumsq.formula.algebra import ZERO
from sumsq.formula.tree import Factor, Formula
from sumsq.intake import inputs
from sumsq.intake.options import Options
from sumsq.linalg import ColumnView
from sumsq.many.responses import Responses
from sumsq.sources.base import Source


class FormulaResponses(Responses):
    def __init__(self, formula: Formula, source: Source, options: Options) -> None:
        shared = dataclasses.replace(formula, response=Factor(ZERO, "0"))
        names = [response.label for response in formula.responses]
        super().__init__(inputs.design_of(shared, source, options), names, options)

    def _formula(self, fit: int) -> Formula:
        formula = self.design.formula
        return dataclasses.replace(formula, response=formula.responses[fit], responses=())

    def views(self, fits: np.ndarray) -> list[ColumnView]:
        evaluator = DoubleDoubleEvaluator(self._batch)
        return [evaluator.term([response_less_offsets(self._formula(fit))]) for fit in fits]

    def design_of(self, fit: int) -> Design:
        reader = Reader(self._formula(fit), self.design.roles)
        return in_memory(self.design.read_by(reader), self._batch)
