"""Arithmetic on single columns in double-double."""

import numpy as np

from sumsq.kernels.combine import ADD, DIVIDE, elementwise
from sumsq.kernels.layout import UNIT_ROUNDOFF, WHOLE_NUMBERS
from sumsq.numerics.block import ColumnView, beyond_floats

STEP_ERROR = 8 * UNIT_ROUNDOFF**2


def parts_of(run: ColumnView) -> np.ndarray:
    """High and low parts as the two rows of one array."""
    if run.low is not None:
        both = run.high.base
        shared = both is not None and both is run.low.base and both.shape == (2, len(run.high))
        return both if shared else np.array([run.high, run.low])  # type: ignore[return-value]
    parts = np.empty((2, len(run.high)))
    parts[0], parts[1] = run.high, 0.0
    if beyond_floats(run.high):
        bottom = run.high & 0xFFFFFFFF
        return parts_of(
            combined(ADD, ColumnView((run.high - bottom) * 1.0), ColumnView(bottom * 1.0))
        )
    return parts


def combined(operation: int, a: ColumnView, b: ColumnView) -> ColumnView:
    out = np.empty((2, len(a.high)))
    elementwise(operation, parts_of(a), parts_of(b), out)
    exact = operation != DIVIDE and a.low is None and b.low is None
    exact = exact and all(run.high.dtype.kind == "f" for run in (a, b))
    whole = all(run.flags or run.high.dtype.kind != "f" for run in (a, b))
    return ColumnView(
        out[0],
        out[1],
        0.0 if exact else a.input_error + b.input_error + STEP_ERROR,
        whole * WHOLE_NUMBERS,
    )


def blanked(run: ColumnView, rows: np.ndarray) -> ColumnView:
    """A copy of a column with NaN in some rows."""
    if run.low is None and run.high.dtype.kind == "f":
        return run._replace(high=np.where(rows, np.nan, run.high))
    parts = parts_of(run).copy()
    parts[0, rows] = np.nan
    return ColumnView(
        parts[0], parts[1], run.input_error, run.flags | WHOLE_NUMBERS * (run.low is None)
    )
