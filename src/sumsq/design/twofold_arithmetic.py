"""Expressions in double-double, as runs for the kernels. Plain columns are not copied."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from sumsq.core.block import Run
from sumsq.design.arithmetic import Arithmetic, numbers_in
from sumsq.formula import names_in
from sumsq.formula.tree import Name, Node
from sumsq.kernels import combine
from sumsq.kernels.layout import UNIT, UNROUNDED
from sumsq.sources.base import Numbers
from sumsq.sources.held import absent

_STEP_ERROR = 8 * UNIT**2


def _parts(run: Run) -> np.ndarray:
    """High and low parts as the two rows of one array."""
    if run.low is not None:
        return run.high.base  # type: ignore[return-value]
    parts = np.empty((2, len(run.high)))
    parts[0], parts[1] = run.high, 0.0
    if (
        run.high.dtype.kind in "iu"
        and run.high.itemsize == 8
        and np.abs(parts[0]).max(initial=0) >= 2**53
    ):
        bottom = run.high & 0xFFFFFFFF
        return _parts(_combine(combine.ADD, Run((run.high - bottom) * 1.0), Run(bottom * 1.0)))
    return parts


def _combine(operation: int, a: Run, b: Run) -> Run:
    out = np.empty((2, len(a.high)))
    combine.elementwise(operation, _parts(a), _parts(b), out)
    exact = operation != combine.DIVIDE and a.low is None and b.low is None
    exact = exact and all(run.high.dtype.kind == "f" for run in (a, b))
    whole = all(run.habit or run.high.dtype.kind != "f" for run in (a, b))
    return Run(out[0], out[1], 0.0 if exact else a.drift + b.drift + _STEP_ERROR, whole * UNROUNDED)


def blanked(run: Run, rows: np.ndarray) -> Run:
    """A copy of a column with NaN in some rows."""
    if run.low is None and run.high.dtype.kind == "f":
        return run._replace(high=np.where(rows, np.nan, run.high))
    parts = _parts(run).copy()
    parts[0, rows] = np.nan
    return Run(parts[0], parts[1], run.drift, run.habit | UNROUNDED * (run.low is None))


class TwofoldArithmetic(Arithmetic):
    def term(self, nodes: Sequence[Node]) -> Run:
        """The product of some expressions: NaN for a missing cell, infinity where undefined."""
        run = self.product_of(nodes)
        if len(nodes) == 1 and isinstance(nodes[0], Name):
            return run
        peak = max(float(run.high.max(initial=0)), -float(run.high.min(initial=0)))
        if not peak < np.inf:
            parts = _parts(run).copy()
            parts[:, ~np.isfinite(run.high)] = [[np.inf], [0.0]]
            for name in {name for node in nodes for name in names_in(node)}:
                parts[0, absent(numbers_in(self.batch, name))] = np.nan
            return run._replace(high=parts[0], low=parts[1])
        # Near the bottom of float64's range, the low part has nowhere to go.
        return run._replace(drift=run.drift + 1e-322 / peak) if 0 < peak < 1e-270 else run

    def column(self, column: Numbers) -> Run:
        values, missing, ticks_per_day, _ = column
        run = Run(values)
        if ticks_per_day and ticks_per_day != 1:
            run = _combine(combine.DIVIDE, run, Run(np.broadcast_to(ticks_per_day, len(values))))
        return run if missing is None else blanked(run, missing)

    def floats(self, a: Run) -> np.ndarray:
        return a.high.astype(np.float64, copy=False)

    def negate(self, a: Run) -> Run:
        parts = -_parts(a)
        return a._replace(high=parts[0], low=parts[1])

    def add(self, a: Run, b: Run) -> Run:
        return _combine(combine.ADD, a, b)

    def multiply(self, a: Run, b: Run) -> Run:
        return _combine(combine.MULTIPLY, a, b)


class DecimalArithmetic(TwofoldArithmetic):
    """The values that exact=True fits, to 32 digits, for residuals and predictions."""

    def column(self, column: Numbers) -> Run:
        from sumsq.design.exact_arithmetic import as_written

        if column.values.dtype.kind != "f":
            return super().column(column)
        tops, bottom = as_written(column)
        if tops.dtype != object and bottom < 2**63:
            run = _combine(combine.DIVIDE, Run(tops), Run(np.broadcast_to(bottom, len(tops))))
            parts = _parts(run)
        else:
            exact = [Fraction(top, bottom) for top in tops.tolist()]
            highs = [float(number) for number in exact]
            parts = np.array(
                [highs, [float(n - Fraction(h)) for n, h in zip(exact, highs, strict=True)]]
            )
        np.copyto(parts[0], column.values, where=~np.isfinite(column.values))
        parts[0, absent(column)] = np.nan
        return Run(parts[0], parts[1], _STEP_ERROR)

    def constant(self, number: Fraction) -> Run:
        high = float(number)
        parts = np.repeat([[high], [float(number - Fraction(high))]], self.batch.rows, axis=1)
        parts = parts.copy()  # a run's parts must own their memory
        return Run(parts[0], parts[1], _STEP_ERROR)

    def divide(self, a: Run, b: Run) -> Run:
        return _combine(combine.DIVIDE, a, b)
