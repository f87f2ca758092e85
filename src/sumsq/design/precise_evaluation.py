"""Expressions in double-double, as runs for the kernels. Plain columns are not copied."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from sumsq.design.evaluation import BaseEvaluator, numbers_in
from sumsq.formula import names_in
from sumsq.formula.tree import Name, Node
from sumsq.kernels.combine import ADD, DIVIDE, MULTIPLY
from sumsq.numerics.block import ColumnView
from sumsq.numerics.column_arithmetic import STEP_ERROR, blanked, combined, parts_of
from sumsq.sources.base import Numbers
from sumsq.sources.batches import absent


class DoubleDoubleEvaluator(BaseEvaluator[ColumnView]):
    def term(self, nodes: Sequence[Node]) -> ColumnView:
        """The product of some expressions: NaN for a missing cell, infinity where undefined."""
        if len(nodes) == 1 and isinstance(nodes[0], Name):
            return self.column(numbers_in(self.batch, nodes[0].name))
        run = self.product_of(nodes)
        peak = max(float(run.high.max(initial=0)), -float(run.high.min(initial=0)))
        if not peak < np.inf:
            parts = parts_of(run).copy()
            parts[:, ~np.isfinite(run.high)] = [[np.inf], [0.0]]
            for name in {name for node in nodes for name in names_in(node)}:
                parts[0, absent(numbers_in(self.batch, name))] = np.nan
            return run._replace(high=parts[0], low=parts[1])
        # Near the bottom of float64's range, the low part has nowhere to go.
        return (
            run._replace(input_error=run.input_error + 1e-322 / peak) if 0 < peak < 1e-270 else run
        )

    def column(self, column: Numbers) -> ColumnView:
        values, missing, ticks_per_day, _ = column
        run = ColumnView(values)
        if ticks_per_day and ticks_per_day != 1:
            run = combined(DIVIDE, run, ColumnView(np.broadcast_to(ticks_per_day, len(values))))
        return run if missing is None else blanked(run, missing)

    def floats(self, a: ColumnView) -> np.ndarray:
        return a.high.astype(np.float64, copy=False)

    def negate(self, a: ColumnView) -> ColumnView:
        parts = -parts_of(a)
        return a._replace(high=parts[0], low=parts[1])

    def add(self, a: ColumnView, b: ColumnView) -> ColumnView:
        return combined(ADD, a, b)

    def multiply(self, a: ColumnView, b: ColumnView) -> ColumnView:
        return combined(MULTIPLY, a, b)


class DecimalEvaluator(DoubleDoubleEvaluator):
    """The values that exact=True fits, to 32 digits, for residuals and predictions."""

    def column(self, column: Numbers) -> ColumnView:
        from sumsq.design.exact_evaluation import as_written

        if column.values.dtype.kind != "f":
            return super().column(column)
        tops, bottom = as_written(column)
        if tops.dtype != object and bottom < 2**63:
            run = combined(DIVIDE, ColumnView(tops), ColumnView(np.broadcast_to(bottom, len(tops))))
            parts = parts_of(run)
        else:
            exact = [Fraction(top, bottom) for top in tops.tolist()]
            highs = [float(number) for number in exact]
            parts = np.array(
                [highs, [float(n - Fraction(h)) for n, h in zip(exact, highs, strict=True)]]
            )
        np.copyto(parts[0], column.values, where=~np.isfinite(column.values))
        parts[0, absent(column)] = np.nan
        return ColumnView(parts[0], parts[1], STEP_ERROR)

    def constant(self, number: Fraction) -> ColumnView:
        high = float(number)
        parts = np.repeat([[high], [float(number - Fraction(high))]], self.batch.rows, axis=1)
        parts = parts.copy()  # a run's parts must own their memory
        return ColumnView(parts[0], parts[1], STEP_ERROR)

    def divide(self, a: ColumnView, b: ColumnView) -> ColumnView:
        return combined(DIVIDE, a, b)
