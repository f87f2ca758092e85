"""Arithmetic on single columns in double-double."""

import numpy as np

from sumsq.core.block import Run, beyond_floats
from sumsq.kernels.combine import ADD, DIVIDE, elementwise
from sumsq.kernels.layout import UNIT, UNROUNDED

STEP_ERROR = 8 * UNIT**2


def parts_of(run: Run) -> np.ndarray:
    """High and low parts as the two rows of one array."""
    if run.low is not None:
        both = run.high.base
        shared = both is not None and both is run.low.base and both.shape == (2, len(run.high))
        return both if shared else np.array([run.high, run.low])  # type: ignore[return-value]
    parts = np.empty((2, len(run.high)))
    parts[0], parts[1] = run.high, 0.0
    if beyond_floats(run.high):
        bottom = run.high & 0xFFFFFFFF
        return parts_of(combined(ADD, Run((run.high - bottom) * 1.0), Run(bottom * 1.0)))
    return parts


def combined(operation: int, a: Run, b: Run) -> Run:
    out = np.empty((2, len(a.high)))
    elementwise(operation, parts_of(a), parts_of(b), out)
    exact = operation != DIVIDE and a.low is None and b.low is None
    exact = exact and all(run.high.dtype.kind == "f" for run in (a, b))
    whole = all(run.habit or run.high.dtype.kind != "f" for run in (a, b))
    return Run(out[0], out[1], 0.0 if exact else a.drift + b.drift + STEP_ERROR, whole * UNROUNDED)


def blanked(run: Run, rows: np.ndarray) -> Run:
    """A copy of a column with NaN in some rows."""
    if run.low is None and run.high.dtype.kind == "f":
        return run._replace(high=np.where(rows, np.nan, run.high))
    parts = parts_of(run).copy()
    parts[0, rows] = np.nan
    return Run(parts[0], parts[1], run.drift, run.habit | UNROUNDED * (run.low is None))
