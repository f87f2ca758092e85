"""Arithmetic on whole columns in double-double."""

import math

import numpy as np

from sumsq.errors import BAD_CODE, DATA_CHANGED, SumsqError
from sumsq.kernels import layout
from sumsq.kernels import panel as panels
from sumsq.kernels.double_double import add, add_product, fetch, multiply, put, reciprocal, two_sum
from sumsq.kernels.jit import kernel
from sumsq.kernels.panel import ROWS, STEP, STRIDE
from sumsq.kernels.simd import LANES, floats_at, pointer, prefetch, spread, vectors

ADD, MULTIPLY, DIVIDE = range(3)


@kernel
def elementwise(operation: int, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Each array has a row of high parts and a row of low parts."""
    n = out.shape[1]
    if left.shape != (2, n) or right.shape != (2, n):
        raise SumsqError(DATA_CHANGED)
    a, b = (pointer(left), pointer(left) + n), (pointer(right), pointer(right) + n)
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
    out: np.ndarray,
    work: np.ndarray,
) -> int:
    """Set out[:, m] to gains[m] times the columns combined by combinations[:, m].

    The first axis of both is high and low parts; `out` may leave out the low ones. Rows that a
    fit would not use give NaN. Return 0, or BAD_ROW.
    """
    columns = state.shape[1] - layout.TOTALS_CELLS
    _, outputs, width = combinations.shape
    n = out.shape[2]
    panel, rest = panels.lay_out(pointer(work), columns)
    cells = vectors(panel.high), vectors(panel.low)
    sums = vectors(rest), vectors(rest + ROWS)
    for start in range(0, n, ROWS):
        rows = min(ROWS, n - start)
        count = (rows + LANES - 1) // LANES
        panels.load(panel, pointer(table), len(table), start, rows)
        if panels.screen(panel, rows, weighting, pointer(work), False)[0] == layout.BAD_ROW:
            return layout.BAD_ROW
        panels.condition(panel, rows, pointer(state), state.shape[1], False)
        if len(carriers):
            panels.clear_lows(panel, rows)
        for m in range(outputs):
            line = pointer(combinations) + m * width
            factors = line, line + outputs * width
            for v in range(count):
                put(sums, v, (spread(0.0), spread(0.0)))
            for j in range(columns):
                factor = fetch(factors, j)
                # The last two outputs, which need nearly every column, share the prefetching.
                fetches = m == max(outputs - 1 - j % 2, 0)
                ahead = floats_at(panel.ahead[max(j, 1)]) if fetches else rest
                for v in range(count if factor[0] != 0.0 else 0):
                    prefetch(ahead + v * LANES)
                    low = cells[1][j * STEP + v] if panel.has_low[j] else spread(0.0)
                    put(sums, v, add_product(fetch(sums, v), factor, (cells[0][j * STEP + v], low)))
            running = rest, rest + ROWS
            for term in range(len(carriers)):
                codes = pointer(slots) + (term * n + start)
                carrier = panel.high + carriers[term] * STRIDE, panel.low + carriers[term] * STRIDE
                for r in range(rows):
                    factor = fetch(factors, codes[r])
                    if factor[0] != 0.0:
                        put(running, r, add_product(fetch(running, r), factor, fetch(carrier, r)))
            target, gain = pointer(out) + (m * n + start), gains[m]
            for r in range(rows):
                target[r] = (rest[r] + rest[ROWS + r]) * gain if panel.high[r] > 0.0 else math.nan
            if len(out) == 2:
                for r in range(rows):
                    target[outputs * n + r] = two_sum(rest[r], rest[ROWS + r])[1] * gain
    return 0


@kernel
def _scatter(
    totals: np.ndarray, codes: np.ndarray, values: np.ndarray, down: int, across: int
) -> None:
    width = totals.shape[1]
    for r in range(len(codes)):
        row, line = pointer(values) + r * down, pointer(totals) + codes[r] * width
        if not math.isnan(row[(width - 1) * across]):
            if not 0 <= codes[r] < len(totals):
                raise SumsqError(BAD_CODE)
            for j in range(width):
                line[j] += row[j * across]


def scatter(totals: np.ndarray, codes: np.ndarray, values: np.ndarray) -> None:
    """Add values[:, r] to totals[codes[r]], unless its last entry is NaN. Totals are contiguous."""
    if values.shape != (totals.shape[1], len(codes)):
        raise SumsqError(DATA_CHANGED)
    if not values.size:
        return
    if not values.flags.forc:
        values = np.ascontiguousarray(values)
    across, down = (stride // values.itemsize for stride in values.strides)
    _scatter(totals, codes, values.ravel("K"), down, across)
