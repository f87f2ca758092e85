"""The one set of scales that all windows share, and the windows that it does not serve."""

import numpy as np

from sumsq.kernels import layout
from sumsq.numerics.block import Block
from sumsq.numerics.moments import magnitudes, note_flags, record_shape

_FAINT = 2.0**-350  # below this, the low parts of products are near underflow


def scaled_record(block: Block) -> np.ndarray:
    """An empty record with scales from typical sizes, so that no outlier sets them."""
    record = np.zeros(record_shape(block.columns))
    state, sizes = record[-layout.STATE_ROWS :], magnitudes(block)
    sizes[-1] **= -1 if block.weighting == layout.ERRORS else 0.5
    exponents = np.frexp(np.where(np.isfinite(sizes), sizes, 1.0))[1].clip(-1000, 1000)
    scales = np.ldexp(1.0, np.where(abs(exponents) > 60, -exponents, 0))
    state[layout.SCALE, : block.columns] = [1.0, *scales[:-1]]
    state[layout.TOTALS, layout.ROOT_SCALE] = scales[-1]
    note_flags(state, block)
    return record


def _has_tiny(values: np.ndarray, scale: float) -> bool:
    if values.dtype.kind != "f":
        return False
    limit = np.float64(_FAINT**0.5 / scale)
    return bool(values[(values < limit) & (values > -limit)].any())


def faint_rows(block: Block, record: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each column whose products may underflow: the rows where they may, and where not.

    Overflow needs no such search, since it shows in the error bound.
    """
    state, weights = record[-layout.STATE_ROWS :], block.weights
    columns = [np.broadcast_to(True, block.rows), *(run.high for run in block.views)]
    scales = state[layout.SCALE, : block.columns].tolist()
    with np.errstate(all="ignore"):
        roots = np.ones(1)
        if weights is not None:
            power = -1.0 if block.weighting == layout.ERRORS else 0.5
            roots = weights.astype(np.float64) ** power * state[layout.TOTALS, layout.ROOT_SCALE]
        if not any(map(_has_tiny, [roots, *columns], [1.0, *scales])):
            return []
        usable = (roots > 0) & ~np.logical_or.reduce([np.isnan(column) for column in columns])
        found = []
        for column, scale in zip(columns, scales, strict=True):
            ample = np.abs(column * np.float64(scale) * roots) >= _FAINT
            if (faint := usable & ~ample & (column != 0)).any():
                found.append((faint, usable & ample))
        return found
