"""Expressions to about 32 digits, as columns for the kernels. Plain columns are not copied."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial

import numpy as np

from sumsq.design.columns import inputs_absent, numbers_in
from sumsq.design.evaluation import BaseEvaluator
from sumsq.formula.inputs import bare_column
from sumsq.formula.tree import Node
from sumsq.linalg import ColumnView, column_arithmetic
from sumsq.sources.base import Numbers


class DoubleDoubleEvaluator(BaseEvaluator[ColumnView]):
    def term(self, nodes: Sequence[Node]) -> ColumnView:
        """The product of some expressions: NaN for a missing cell, infinity where undefined."""
        if len(nodes) == 1 and (column := bare_column(nodes[0])):
            return self.column(numbers_in(self.batch, column.name))
        return column_arithmetic.screened(
            self.product_of(nodes), partial(inputs_absent, self.batch, nodes)
        )

    def column(self, column: Numbers) -> ColumnView:
        view = ColumnView(column.values)
        if column.ticks_per_day and column.ticks_per_day != 1:
            ticks = np.broadcast_to(column.ticks_per_day, len(column.values))
            view = column_arithmetic.over(view, ColumnView(ticks))
        return view if column.missing is None else column_arithmetic.blanked(view, column.missing)

    def floats(self, a: ColumnView) -> np.ndarray:
        return column_arithmetic.to_floats(a)

    def chosen(self, rows: np.ndarray, a: Node, b: Node) -> ColumnView:
        return column_arithmetic.chosen(rows, self.value(a), self.value(b))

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
