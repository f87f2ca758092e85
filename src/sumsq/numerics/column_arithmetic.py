"""Arithmetic on single columns in double-double."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from sumsq import kernels
from sumsq.kernels.layout import UNIT_ROUNDOFF, WHOLE_NUMBERS
from sumsq.numerics.block import ColumnView, beyond_floats
from sumsq.numerics.precise_vectors import elementwise
from sumsq.ratios import Ratio

_STEP_ERROR = 8 * UNIT_ROUNDOFF**2  # relative, of one operation


def parts_of(column: ColumnView) -> np.ndarray:
    """High and low parts as the two rows of one array, which may be the column's own."""
    high, low = column.high, column.low
    if low is not None:
        both = high.base
        if both is not None and both is low.base and both.shape == (2, len(high)):
            return both
        return np.array([high, low])
    if beyond_floats(high):
        bottom = high & 0xFFFFFFFF  # float64 holds each half exactly
        halves = (ColumnView(half.astype(np.float64)) for half in (high - bottom, bottom))
        return parts_of(plus(*halves))
    parts = np.empty((2, len(high)))
    parts[0], parts[1] = high, 0.0
    return parts


def to_floats(column: ColumnView) -> np.ndarray:
    return column.high.astype(np.float64, copy=False)


def _is_whole(column: ColumnView) -> bool:
    return bool(column.flags & WHOLE_NUMBERS) or column.high.dtype.kind != "f"


def _is_float(column: ColumnView) -> bool:
    return column.low is None and column.high.dtype.kind == "f"


def _combined(operation: int, a: ColumnView, b: ColumnView, is_exact: bool) -> ColumnView:
    out = elementwise(operation, parts_of(a), parts_of(b))
    error = 0.0 if is_exact else a.input_error + b.input_error + _STEP_ERROR
    return ColumnView(out[0], out[1], error, WHOLE_NUMBERS if _is_whole(a) and _is_whole(b) else 0)


def plus(a: ColumnView, b: ColumnView) -> ColumnView:
    return _combined(kernels.combine.ADD, a, b, is_exact=_is_float(a) and _is_float(b))


def times(a: ColumnView, b: ColumnView) -> ColumnView:
    return _combined(kernels.combine.MULTIPLY, a, b, is_exact=_is_float(a) and _is_float(b))


def over(a: ColumnView, b: ColumnView) -> ColumnView:
    return _combined(kernels.combine.DIVIDE, a, b, is_exact=False)


def negated(column: ColumnView) -> ColumnView:
    high, low = -parts_of(column)
    return column._replace(high=high, low=low)


def blanked(column: ColumnView, rows: np.ndarray) -> ColumnView:
    """A copy with NaN in some rows."""
    if _is_float(column):
        return column._replace(high=np.where(rows, np.nan, column.high))
    high, low = parts_of(column).copy()
    high[rows] = np.nan
    return ColumnView(high, low, column.input_error, WHOLE_NUMBERS if _is_whole(column) else 0)


def with_rounded_weights(response: ColumnView) -> ColumnView:
    """Rounding the weights to float64 moves a fit no more than rounding its response would."""
    return response._replace(input_error=response.input_error + 2 * UNIT_ROUNDOFF)


def screened(column: ColumnView, missing: Callable[[], np.ndarray]) -> ColumnView:
    """A computed column as a block needs it: NaN only where an operand is `missing`.

    Where it is undefined it holds infinity, which the kernels refuse.
    """
    peak = max(float(column.high.max(initial=0)), -float(column.high.min(initial=0)))
    if not peak < np.inf:
        high, low = parts_of(column).copy()
        undefined = ~np.isfinite(high)
        high[undefined], low[undefined] = np.inf, 0.0
        high[undefined & missing()] = np.nan
        return column._replace(high=high, low=low)
    if 0 < peak < 1e-270:  # near the bottom of float64's range, the low part has nowhere to go
        return column._replace(input_error=column.input_error + 1e-322 / peak)
    return column


def repeated(number: Fraction, rows: int) -> ColumnView:
    parts = np.empty((2, rows))
    parts[0], parts[1] = float(number), float(number - Fraction(float(number)))
    return ColumnView(parts[0], parts[1], _STEP_ERROR)


def from_ratio(ratio: Ratio, floats: np.ndarray) -> ColumnView:
    """Exact values to 32 digits. Where `floats`, their rounded values, is not finite, so is it."""
    tops, bottom = ratio
    if tops.dtype != object and bottom < 2**63:
        parts = parts_of(over(ColumnView(tops), ColumnView(np.broadcast_to(bottom, len(tops)))))
    else:
        exact = [Fraction(top, bottom) for top in tops.tolist()]
        highs = [float(number) for number in exact]
        lows = [float(number - Fraction(high)) for number, high in zip(exact, highs, strict=True)]
        parts = np.array([highs, lows])
    np.copyto(parts[0], floats, where=~np.isfinite(floats))
    return ColumnView(parts[0], parts[1], _STEP_ERROR)


def chosen(rows: np.ndarray, a: ColumnView, b: ColumnView) -> ColumnView:
    """`a` in some rows, and `b` in the others."""
    flags = WHOLE_NUMBERS if _is_whole(a) and _is_whole(b) else 0
    if _is_float(a) and _is_float(b) and a.high.dtype == b.high.dtype:
        return ColumnView(
            np.where(rows, a.high, b.high), None, max(a.input_error, b.input_error), flags
        )
    high, low = np.where(rows, parts_of(a), parts_of(b))
    return ColumnView(high, low, max(a.input_error, b.input_error), flags)
