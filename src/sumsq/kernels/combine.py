"""Arithmetic on whole columns in double-double."""

import math

import numpy as np

from sumsq.errors import BAD_CODE, DATA_CHANGED, SumsqError
from sumsq.kernels import layout
from sumsq.kernels import panel as panels
from sumsq.kernels.double_double import (
    add,
    add_product,
    fetch,
    multiply,
    normalised,
    put,
    reciprocal,
    starting_at,
)
from sumsq.kernels.jit import kernel
from sumsq.kernels.panel import ROWS
from sumsq.kernels.simd import LANES, floats_at, fma, matrix, pointer, prefetch, spread, vectors

ADD, MULTIPLY, DIVIDE = range(3)


@kernel
def elementwise(operation: int, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Each array has a row of high parts and a row of low parts."""
    n = out.shape[1]
    if left.shape != (2, n) or right.shape != (2, n):
        raise SumsqError(DATA_CHANGED)
    a = pointer(left), pointer(left) + n
    b = pointer(right), pointer(right) + n
    result = pointer(out), pointer(out) + n
    if operation == ADD:
        for i in range(n):
            put(result, i, add(fetch(a, i), fetch(b, i)))
    elif operation == MULTIPLY:
        for i in range(n):
            put(result, i, multiply(fetch(a, i), fetch(b, i)))
    else:
        for i in range(n):
            put(result, i, multiply(fetch(a, i), reciprocal(fetch(b, i))))


@kernel
def project(
    table: np.ndarray,
    slots: np.ndarray,
    carriers: np.ndarray,
    state: np.ndarray,
    weighting: int,
    combinations: np.ndarray,
    gains: np.ndarray,
    in_floats: np.ndarray,
    out: np.ndarray,
    work: np.ndarray,
) -> int:
    """Set out[:, m] to gains[m] times the columns combined by combinations[:, m].

    The first axis of both is high and low parts; `out` may leave out the low ones. Where
    in_floats[m], the dense columns are combined in float64. Rows that a fit would not use give NaN.
    Return 0, or BAD_ROW.
    """
    columns = state.shape[1] - layout.TOTALS_CELLS
    _, outputs, width = combinations.shape
    n = out.shape[2]
    panel, room = panels.lay_out(pointer(work), columns)
    high, low = panels.as_vectors(panel)
    units = matrix(pointer(state), state.shape[1])
    sums = room, room + ROWS
    sum_vectors = vectors(room), vectors(room + ROWS)
    zero = spread(0.0)
    for start in range(0, n, ROWS):
        rows = min(ROWS, n - start)
        count = (rows + LANES - 1) // LANES
        panels.load(panel, pointer(table), len(table), start, rows)
        used, _ = panels.weigh_rows(panel, rows, weighting, pointer(work), False)
        if used == layout.BAD_ROW:
            return layout.BAD_ROW
        panels.transform(panel, rows, units, False)
        if len(carriers):
            panels.clear_lows(panel, rows)
        for m in range(outputs):
            combination = pointer(combinations) + m * width
            coefficients = combination, combination + outputs * width
            for v in range(count):
                put(sum_vectors, v, (zero, zero))

            for j in range(columns):
                coefficient = fetch(coefficients, j)
                if coefficient[0] == 0.0:
                    continue
                if in_floats[m]:
                    for v in range(count):
                        sum_vectors[0][v] = fma(high[j, v], coefficient[0], sum_vectors[0][v])
                    continue
                # The last two outputs, which need nearly every column, share the prefetching.
                prefetches = m == max(outputs - 1 - j % 2, 0) or in_floats[max(outputs - 2, 0)]
                ahead = floats_at(panel.ahead[max(j, 1)]) if prefetches else room
                for v in range(count):
                    prefetch(ahead + v * LANES)
                    value = high[j, v], (low[j, v] if panel.has_low[j] else zero)
                    put(sum_vectors, v, add_product(fetch(sum_vectors, v), coefficient, value))

            for term in range(len(carriers)):
                own_slots = pointer(slots) + (term * n + start)
                carrier = starting_at(panels.as_floats(panel), (carriers[term], 0))
                for r in range(rows):
                    coefficient = fetch(coefficients, own_slots[r])
                    if coefficient[0] != 0.0:
                        put(sums, r, add_product(fetch(sums, r), coefficient, fetch(carrier, r)))

            target, gain = pointer(out) + (m * n + start), gains[m]
            for r in range(rows):
                sum_high, sum_low = fetch(sums, r)
                target[r] = (sum_high + sum_low) * gain if panel.high[r] > 0.0 else math.nan
            if len(out) == 2:
                for r in range(rows):
                    target[outputs * n + r] = normalised(fetch(sums, r))[1] * gain
    return 0


@kernel
def _scatter(
    totals: np.ndarray, codes: np.ndarray, values: np.ndarray, row_step: int, column_step: int
) -> None:
    width = totals.shape[1]
    for r in range(len(codes)):
        row = pointer(values) + r * row_step
        if not math.isnan(row[(width - 1) * column_step]):
            if not 0 <= codes[r] < len(totals):
                raise SumsqError(BAD_CODE)
            total = pointer(totals) + codes[r] * width
            for j in range(width):
                total[j] += row[j * column_step]


def scatter(totals: np.ndarray, codes: np.ndarray, values: np.ndarray) -> None:
    """Add values[:, r] to totals[codes[r]], unless its last entry is NaN. Totals are contiguous."""
    if values.shape != (totals.shape[1], len(codes)):
        raise SumsqError(DATA_CHANGED)
    if not values.size:
        return
    if not values.flags.forc:
        values = np.ascontiguousarray(values)
    column_step, row_step = (stride // values.itemsize for stride in values.strides)
    _scatter(totals, codes, values.ravel("K"), row_step, column_step)


@kernel
def scatter_scores(
    totals: np.ndarray, codes: np.ndarray, values: np.ndarray, residuals: np.ndarray
) -> None:
    """Add values[:, r]·residuals[r], and then 1, to totals[codes[r]], unless that is NaN."""
    width, n = values.shape
    if not (len(codes) == len(residuals) == n and totals.shape[1] == width + 1):
        raise SumsqError(DATA_CHANGED)
    for r in range(n):
        residual, code = pointer(residuals)[r], pointer(codes)[r]
        prefetch(
            floats_at(totals.ctypes.data + 8 * (width + 1) * pointer(codes)[min(r + 16, n - 1)])
        )
        if not math.isnan(residual):
            if not 0 <= code < len(totals):
                raise SumsqError(BAD_CODE)
            total = pointer(totals) + code * (width + 1)
            for j in range(width):
                total[j] += pointer(values)[j * n + r] * residual
            total[width] += 1.0
