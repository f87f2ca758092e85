"""Expressions to about 32 digits, as columns for the kernels. Plain columns are not copied."""

import functools
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from sumsq.design.evaluation import BaseEvaluator, numbers_in
from sumsq.formula import names_in
from sumsq.formula.tree import Name, Node
from sumsq.linalg import ColumnView, column_arithmetic
from sumsq.sources.base import Numbers
from sumsq.sources.batches import absent


class DoubleDoubleEvaluator(BaseEvaluator[ColumnView]):
    def term(self, nodes: Sequence[Node]) -> ColumnView:
        """The product of some expressions: NaN for a missing cell, infinity where undefined."""
        if len(nodes) == 1 and isinstance(nodes[0], Name):
            return self.column(numbers_in(self.batch, nodes[0].name))
        return column_arithmetic.screened(self.product_of(nodes), lambda: self._missing(nodes))

    def _missing(self, nodes: Sequence[Node]) -> np.ndarray:
        gaps = (absent(numbers_in(self.batch, name)) for node in nodes for name in names_in(node))
        return functools.reduce(np.logical_or, gaps, np.zeros(self.batch.rows, bool))

    def column(self, column: Numbers) -> ColumnView:
        view = ColumnView(column.values)
        if column.ticks_per_day and column.ticks_per_day != 1:
            ticks = np.broadcast_to(column.ticks_per_day, len(column.values))
            view = column_arithmetic.over(view, ColumnView(ticks))
        return view if column.missing is None else column_arithmetic.blanked(view, column.missing)

    def floats(self, a: ColumnView) -> np.ndarray:
        return column_arithmetic.to_floats(a)

    def negate(self, a: ColumnView) -> ColumnView:
        return column_arithmetic.negated(a)

    def add(self, a: ColumnView, b: ColumnView) -> ColumnView:
        return column_arithmetic.plus(a, b)

    def multiply(self, a: ColumnView, b: ColumnView) -> ColumnView:
        return column_arithmetic.times(a, b)


class DecimalEvaluator(DoubleDoubleEvaluator):
    """The values that exact=True fits, for its residuals and predictions."""

    def column(self, column: Numbers) -> ColumnView:
        from sumsq.design.exact_evaluation import as_written

        if column.values.dtype.kind != "f":
            return super().column(column)
        view = column_arithmetic.from_ratio(as_written(column), column.values)
        return view if column.missing is None else column_arithmetic.blanked(view, column.missing)

    def constant(self, number: Fraction) -> ColumnView:
        return column_arithmetic.repeated(number, self.batch.rows)

    def divide(self, a: ColumnView, b: ColumnView) -> ColumnView:
        return column_arithmetic.over(a, b)
