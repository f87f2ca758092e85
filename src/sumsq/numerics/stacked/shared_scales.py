"""The one set of scales that all windows share, and the rows that underflow in it."""

from typing import NamedTuple

import numpy as np

from sumsq.kernels import layout
from sumsq.numerics.block import Block
from sumsq.numerics.moments import magnitudes, note_flags, record_shape

_NEAR_UNDERFLOW = 2.0**-350  # the product of two smaller values has no room for its low part


class Underflow(NamedTuple):
    """Masks of a column's usable rows. A zero is in neither."""

    is_tiny: np.ndarray
    is_normal: np.ndarray


def _root_power(block: Block) -> float:
    """The power of the block's `weights` that gives √w."""
    return -1.0 if block.weighting == layout.ERRORS else 0.5


def scaled_record(block: Block) -> np.ndarray:
    """An empty record with scales from typical sizes, so that no outlier sets them."""
    record = np.zeros(record_shape(block.columns))
    state, sizes = record[-layout.STATE_ROWS :], magnitudes(block)
    sizes[-1] **= _root_power(block)
    exponents = np.frexp(np.where(np.isfinite(sizes), sizes, 1.0))[1].clip(-1000, 1000)
    scales = np.ldexp(1.0, np.where(abs(exponents) > 60, -exponents, 0))
    state[layout.SCALE, : block.columns] = [1.0, *scales[:-1]]
    state[layout.TOTALS, layout.ROOT_SCALE] = scales[-1]
    note_flags(state, block)
    return record


def _has_tiny(values: np.ndarray, scale: float) -> bool:
    if values.dtype.kind != "f":
        return False
    limit = np.float64(_NEAR_UNDERFLOW**0.5 / scale)
    return bool(values[(values < limit) & (values > -limit)].any())


@np.errstate(all="ignore")
def underflows(block: Block, record: np.ndarray) -> list[Underflow]:
    """One for each column whose products may underflow in the record's scales.

    Overflow needs no such search, since it shows in the error bound.
    """
    state = record[-layout.STATE_ROWS :]
    columns = [np.broadcast_to(True, block.rows), *(view.high for view in block.views)]
    scales = state[layout.SCALE, : block.columns].tolist()
    roots = np.ones(1)
    if block.weights is not None:
        roots = block.weights.astype(np.float64) ** _root_power(block)
        roots *= state[layout.TOTALS, layout.ROOT_SCALE]
    if not any(map(_has_tiny, [roots, *columns], [1.0, *scales])):
        return []
    usable = (roots > 0) & ~np.logical_or.reduce([np.isnan(column) for column in columns])
    found = []
    for column, scale in zip(columns, scales, strict=True):
        is_normal = np.abs(column * np.float64(scale) * roots) >= _NEAR_UNDERFLOW
        if (is_tiny := usable & ~is_normal & (column != 0)).any():
            found.append(Underflow(is_tiny, usable & is_normal))
    return found
