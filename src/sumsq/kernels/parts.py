"""The parts of the arrays in layout.py, as the kernels address them."""

from typing import Any

from numba import types

from sumsq.kernels import layout, simd
from sumsq.kernels.double_double import matrix_planes
from sumsq.kernels.simd import MatrixValue, Value, native

_FLOATS = simd.Matrix(types.float64)


@native(types.int64)
def record_size(height: Value) -> Value:
    """The number of columns in a record of this many rows."""
    return height.emit("ashr", height - layout.STATE_ROWS, simd.INT64(1))


@native(types.Tuple([types.UniTuple(_FLOATS, 2), _FLOATS]))
def gram_and_state(record: Value, size: Value, width: Value) -> tuple[Any, MatrixValue]:
    return matrix_planes(record, size, width), MatrixValue(record + size * width * 2, width)


@native(lambda factors, *_: types.UniTuple(types.UniTuple(simd.Matrix(factors.cell), 2), 2))
def triangles(factors: Value, q: Value) -> tuple[Any, Any]:
    """L⁻¹ and DLᵀ."""
    return matrix_planes(factors, q, q), matrix_planes(factors + q * q * 2, q, q)


@native(lambda stats: types.UniTuple(simd.Pointer(stats.cell), 2))
def inverse_pivots(stats: MatrixValue) -> list[Value]:
    """The diagonal of D⁻¹."""
    return [stats.cells + stats.width * row for row in (layout.INVERSE_HIGH, layout.INVERSE_LOW)]
