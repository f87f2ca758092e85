"""The residuals r = y - Xb and the products XᵀWr, summed in three floats (about 47 digits).

Near a solution both sums cancel almost entirely, so double-double would leave little of them.
The method is SumK with K = 3 (Ogita, Rump and Oishi, 2005).
"""

from typing import Any

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels import panel as panels
from sumsq.kernels.double_double import (
    accumulate,
    add_product,
    fetch,
    multiply,
    put,
    times,
    two_sum,
)
from sumsq.kernels.jit import inlined, kernel
from sumsq.kernels.panel import ROWS, STEP, STRIDE
from sumsq.kernels.simd import LANES, floats_at, fma, pointer, prefetch, spread, vectors

SCRATCH = 5 * ROWS  # three parts of each residual, and two of the root of its weight


@inlined
def _plus_product(total: Any, a: Any, b: Any, b_has_low: bool) -> Any:
    """total + a·b, for a total of three floats and factors of two."""
    leading, second = a[0] * b[0], a[1] * b[0]
    high, carried = two_sum(total[0], leading)
    middle, lost = two_sum(carried, fma(a[0], b[0], -leading))
    middle, also_lost = two_sum(middle, second)
    low = (lost + also_lost) + fma(a[1], b[0], -second)
    if b_has_low:
        third = a[0] * b[1]
        middle, lost = two_sum(middle, third)
        low += fma(a[1], b[1], lost + fma(a[0], b[1], -third))
    middle, lost = two_sum(total[1], middle)
    return high, middle, total[2] + (low + lost)


@inlined
def _renormalised(total: Any) -> Any:
    """The same sum, with each part far below the one before it."""
    high, middle = two_sum(total[0], total[1])
    middle, low = two_sum(middle, total[2])
    high, middle = two_sum(high, middle)
    return high, middle, low


@inlined
def _read(parts: Any, first: int, step: int) -> Any:
    return parts[first], parts[first + step], parts[first + 2 * step]


@inlined
def _write(parts: Any, first: int, step: int, total: Any) -> None:
    parts[first], parts[first + step], parts[first + 2 * step] = total


@kernel
def add_residual_products(
    table: np.ndarray,
    slots: np.ndarray,
    carriers: np.ndarray,
    state: np.ndarray,
    weighting: int,
    columns: int,
    combination: np.ndarray,
    rss_only: bool,
    sums: np.ndarray,
    rows: int,
    work: np.ndarray,
) -> int:
    """Add Σ w·xⱼ·r to sums[j] for each column j, and Σ w·r² in the response's place.

    r is the columns combined by `combination`, which has rows of high and of low parts.
    `sums` is columns × 3 × LANES, and all of a column's floats add up to its sum.
    Return 0, or BAD_ROW.
    """
    panel, rest = panels.lay_out(pointer(work), columns)
    cells, cell_vectors = (panel.high, panel.low), (vectors(panel.high), vectors(panel.low))
    factors = pointer(combination), pointer(combination) + combination.shape[1]
    residuals, per_part = vectors(rest), ROWS // LANES
    root_weights = residuals + 3 * per_part, residuals + 4 * per_part
    weighted, weighted_vectors = (rest, rest + ROWS), (residuals, residuals + per_part)
    root_scale, zero = state[layout.TOTALS, layout.ROOT_SCALE], spread(0.0)
    response = columns - 1
    for start in range(0, rows, ROWS):
        height = min(ROWS, rows - start)
        count = (height + LANES - 1) // LANES
        panels.load(panel, pointer(table), len(table), start, height)
        if panels.screen(panel, height, weighting, pointer(work), False)[0] == layout.BAD_ROW:
            return layout.BAD_ROW
        for v in range(count):
            put(root_weights, v, times(fetch(cell_vectors, v), root_scale))
            _write(residuals, v, per_part, (zero, zero, zero))
        panels.condition(panel, height, pointer(state), state.shape[1], False)
        if len(carriers) or not rss_only:
            panels.clear_lows(panel, height)

        for j in range(columns):
            factor, has_low = fetch(factors, j), panel.has_low[j] != 0
            ahead = floats_at(panel.ahead[max(j, 1)])
            for v in range(count):
                prefetch(ahead + v * LANES)
                total, cell = _read(residuals, v, per_part), fetch(cell_vectors, j * STEP + v)
                _write(residuals, v, per_part, _plus_product(total, factor, cell, has_low))
        for term in range(len(carriers)):
            for r in range(height):
                factor = fetch(factors, slots[term, start + r])
                value = fetch(cells, carriers[term] * STRIDE + r)
                _write(rest, r, ROWS, _plus_product(_read(rest, r, ROWS), factor, value, True))

        # The residual takes the response's place in the panel, and w·r takes the residual's.
        for v in range(count):
            high, middle, low = _renormalised(_read(residuals, v, per_part))
            residual, root_weight = (high, middle + low), fetch(root_weights, v)
            put(cell_vectors, response * STEP + v, residual)
            put(weighted_vectors, v, multiply(multiply(residual, root_weight), root_weight))
        panel.has_low[response] = 1

        for j in range(response if rss_only else 0, columns):
            total, has_low = _read(vectors(pointer(sums)), 3 * j, 1), panel.has_low[j] != 0
            for v in range(count):
                cell = fetch(cell_vectors, j * STEP + v)
                total = _plus_product(total, fetch(weighted_vectors, v), cell, has_low)
            _write(vectors(pointer(sums)), 3 * j, 1, _renormalised(total))
        for term in range(0 if rss_only else len(carriers)):
            for r in range(height):
                first = 3 * LANES * slots[term, start + r]
                value = fetch(cells, carriers[term] * STRIDE + r)
                own = _read(pointer(sums), first, LANES)
                own = _plus_product(own, fetch(weighted, r), value, True)
                _write(pointer(sums), first, LANES, _renormalised(own))
    return 0


@kernel
def solve_factored(
    w: np.ndarray, inverses: np.ndarray, right: np.ndarray, products: np.ndarray, out: np.ndarray
) -> None:
    """Add L⁻ᵀD⁻¹L⁻¹·right to `out`, in double-double, and set `products` to L⁻¹·right."""
    q, p = w.shape[1], len(products)
    basis = pointer(w), pointer(w) + q * q
    given, solved = (pointer(right), pointer(right) + p), (pointer(out), pointer(out) + q)
    for k in range(p):
        product = 0.0, 0.0
        for j in range(k + 1):
            product = add_product(product, fetch(basis, k * q + j), fetch(given, j))
        product = two_sum(product[0], product[1])
        products[k], share = product[0], multiply(product, (inverses[0, k], inverses[1, k]))
        for j in range(k + 1):
            put(solved, j, accumulate(fetch(solved, j), share, fetch(basis, k * q + j)))
