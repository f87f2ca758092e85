"""The residuals r = y - Xb and the products XᵀWr, summed in three floats (about 47 digits).

Near a solution both sums cancel almost entirely, so double-double would leave little of them.
The method is SumK with K = 3 (Ogita, Rump and Oishi, 2005). Where the columns are far from
collinear, double-double is enough, and the third float is left as it is.
"""

from typing import Any

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels import panel as panels
from sumsq.kernels.double_double import (
    accumulate,
    add_product,
    fetch,
    matrix_planes,
    multiply,
    normalised,
    put,
    times,
    two_sum,
)
from sumsq.kernels.jit import inlined, kernel
from sumsq.kernels.panel import ROWS
from sumsq.kernels.simd import LANES, floats_at, fma, matrix, pointer, prefetch, spread, vectors

SCRATCH = 7 * ROWS  # for each row: three parts of r, two of sqrt(w) and two of w·r


@inlined
def _plus_product(total: Any, a: Any, b: Any, b_has_low: bool) -> Any:
    """total + a·b, for a total of three floats and factors of two.

    Each product is split exactly by a fused step, and each rounding error passes down one part.
    """
    total_high, total_middle, total_low = total
    a_high, a_low = a
    b_high, b_low = b
    leading, second = a_high * b_high, a_low * b_high
    high, carried = two_sum(total_high, leading)
    middle, lost = two_sum(carried, fma(a_high, b_high, -leading))
    middle, also_lost = two_sum(middle, second)
    low = (lost + also_lost) + fma(a_low, b_high, -second)
    if b_has_low:
        third = a_high * b_low
        middle, lost = two_sum(middle, third)
        low += fma(a_low, b_low, lost + fma(a_high, b_low, -third))
    middle, lost = two_sum(total_middle, middle)
    return high, middle, total_low + (low + lost)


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
    in_two_floats: bool,
    sums: np.ndarray,
    rows: int,
    work: np.ndarray,
) -> int:
    """Add Σ w·xⱼ·r to sums[j] for each column j, and Σ w·r² in the response's place.

    r is the columns combined by `combination`, which has rows of high and of low parts.
    `sums` is columns × 3 × LANES, and all of a column's floats add up to its sum.
    Return 0, or BAD_ROW.
    """
    panel, room = panels.lay_out(pointer(work), columns)
    cells, cell_vectors = panels.as_floats(panel), panels.as_vectors(panel)
    units = matrix(pointer(state), state.shape[1])
    coefficients = pointer(combination), pointer(combination) + combination.shape[1]
    residuals, part_vectors = vectors(room), ROWS // LANES
    two_parts = residuals, residuals + part_vectors
    root_weights = vectors(room + 3 * ROWS), vectors(room + 4 * ROWS)
    weighted = room + 5 * ROWS, room + 6 * ROWS
    weighted_vectors = vectors(weighted[0]), vectors(weighted[1])
    sum_vectors = vectors(pointer(sums))
    root_scale = units[layout.TOTALS, layout.ROOT_SCALE]
    response = columns - 1
    zero = spread(0.0)
    for start in range(0, rows, ROWS):
        height = min(ROWS, rows - start)
        count = (height + LANES - 1) // LANES
        panels.load(panel, pointer(table), len(table), start, height)
        used, _ = panels.weigh_rows(panel, height, weighting, pointer(work), False)
        if used == layout.BAD_ROW:
            return layout.BAD_ROW
        for v in range(count):
            put(root_weights, v, times(fetch(cell_vectors, (0, v)), root_scale))
            _write(residuals, v, part_vectors, (zero, zero, zero))
        panels.transform(panel, height, units, False)
        if len(carriers) or not rss_only:
            panels.clear_lows(panel, height)

        # r, from the dense columns and then from the indicators.
        for j in range(columns):
            coefficient, has_low = fetch(coefficients, j), panel.has_low[j] != 0
            ahead = floats_at(panel.ahead[max(j, 1)])
            if in_two_floats and not has_low:
                for v in range(count):
                    prefetch(ahead + v * LANES)
                    cell = cell_vectors[0][j, v], zero
                    put(two_parts, v, add_product(fetch(two_parts, v), coefficient, cell))
                continue
            for v in range(count):
                prefetch(ahead + v * LANES)
                total = _read(residuals, v, part_vectors)
                total = _plus_product(total, coefficient, fetch(cell_vectors, (j, v)), has_low)
                _write(residuals, v, part_vectors, total)
        for term in range(len(carriers)):
            for r in range(height):
                coefficient = fetch(coefficients, slots[term, start + r])
                value = fetch(cells, (carriers[term], r))
                _write(room, r, ROWS, _plus_product(_read(room, r, ROWS), coefficient, value, True))

        # w·r. The residual replaces the response in the panel, so that column's sum is the RSS.
        for v in range(count):
            high, middle, low = _renormalised(_read(residuals, v, part_vectors))
            residual, root_weight = (high, middle + low), fetch(root_weights, v)
            put(cell_vectors, (response, v), residual)
            put(weighted_vectors, v, multiply(multiply(residual, root_weight), root_weight))
        panel.has_low[response] = 1

        # Xᵀ(w·r), for the dense columns and then for the indicators.
        for j in range(response if rss_only else 0, columns):
            total, has_low = _read(sum_vectors, 3 * j, 1), panel.has_low[j] != 0
            if in_two_floats and not has_low:
                pair = total[0], total[1]
                for v in range(count):
                    cell = cell_vectors[0][j, v], zero
                    pair = add_product(pair, fetch(weighted_vectors, v), cell)
                total = pair[0], pair[1], total[2]
            else:
                for v in range(count):
                    cell = fetch(cell_vectors, (j, v))
                    total = _plus_product(total, fetch(weighted_vectors, v), cell, has_low)
            _write(sum_vectors, 3 * j, 1, _renormalised(total))
        if rss_only:
            continue
        for term in range(len(carriers)):
            for r in range(height):
                first = 3 * LANES * slots[term, start + r]
                value = fetch(cells, (carriers[term], r))
                level_total = _read(pointer(sums), first, LANES)
                level_total = _plus_product(level_total, fetch(weighted, r), value, True)
                _write(pointer(sums), first, LANES, _renormalised(level_total))
    return 0


@kernel
def solve_factored(
    factors: np.ndarray,
    d_inverse: np.ndarray,
    right: np.ndarray,
    products: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add L⁻ᵀD⁻¹L⁻¹·right to `out`, in double-double, and set `products` to L⁻¹·right."""
    q, p = factors.shape[1], len(products)
    l_inverse = matrix_planes(pointer(factors), q, q)
    right_side = pointer(right), pointer(right) + p
    solution = pointer(out), pointer(out) + q
    for k in range(p):
        product = 0.0, 0.0
        for j in range(k + 1):
            product = add_product(product, fetch(l_inverse, (k, j)), fetch(right_side, j))
        product = normalised(product)
        products[k] = product[0]
        scaled = multiply(product, (d_inverse[0, k], d_inverse[1, k]))
        for j in range(k + 1):
            put(solution, j, accumulate(fetch(solution, j), scaled, fetch(l_inverse, (k, j))))
