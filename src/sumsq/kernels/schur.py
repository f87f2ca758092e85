"""Products with the Schur complement that is left when the largest effect is eliminated.

The dummies are D = [D₁ D₂], where the columns of D₁ are orthogonal. The cells are sorted by the
level of D₁, so its part of each product needs no table: it is a mean over neighbouring cells.
Tables have a vector of columns in each row, or several.
"""

from typing import Any, NamedTuple

import numpy as np

from sumsq.kernels.double_double import add_float, fetch, put
from sumsq.kernels.jit import inlined, kernel
from sumsq.kernels.layout import NO_SLOPE, TERM_EFFECT, TERM_SLOPE, TERM_START
from sumsq.kernels.simd import LANES, aligned, pointer, spread, vectors

CELLS_AT_ONCE = 512  # or one level's, if those are more


class SortedCells(NamedTuple):
    starts: np.ndarray  # the cells of D₁'s level i are those from starts[i] to starts[i + 1]
    weights: np.ndarray  # empty if they are all 1
    first_slopes: np.ndarray  # the entries of D₁ that are not 1
    first_inverses: np.ndarray  # (D₁ᵀWD₁)⁻¹, which is diagonal
    terms: np.ndarray  # these three are D₂
    codes: np.ndarray
    slopes: np.ndarray


@inlined
def _gather(cells: SortedCells, start: int, count: int, x: Any, width: int, values: Any) -> None:
    """values += D₂·x, for some cells."""
    terms, length = cells.terms, cells.codes.shape[1]
    for t in range(len(terms)):
        codes = pointer(cells.codes) + (terms[t, TERM_EFFECT] * length + start)
        effects = x + terms[t, TERM_START] * width
        if terms[t, TERM_SLOPE] == NO_SLOPE:
            for c in range(count):
                values[c] += effects[codes[c] * width]
        else:
            slope = pointer(cells.slopes) + (terms[t, TERM_SLOPE] * length + start)
            for c in range(count):
                values[c] += effects[codes[c] * width] * slope[c]


@inlined
def _scatter(cells: SortedCells, start: int, count: int, values: Any, out: Any, width: int) -> None:
    """out += D₂ᵀW·values. Each vector of `out` is followed by its rounding error."""
    terms, length = cells.terms, cells.codes.shape[1]
    if len(cells.weights):
        for c in range(count):
            values[c] *= pointer(cells.weights)[start + c]
    for t in range(len(terms)):
        codes = pointer(cells.codes) + (terms[t, TERM_EFFECT] * length + start)
        high = out + 2 * terms[t, TERM_START] * width
        sums = high, high + 1
        slope = pointer(cells.slopes) + (terms[t, TERM_SLOPE] * length + start)
        has_slope = terms[t, TERM_SLOPE] != NO_SLOPE
        for c in range(count):
            value = values[c] * slope[c] if has_slope else values[c]
            at = 2 * codes[c] * width
            put(sums, at, add_float(fetch(sums, at), value))


@inlined
def _fit_mean(
    values: Any, weights: Any, is_weighted: bool, count: int, sums: Any, inverse: float
) -> Any:
    """Add to one level's values the a that makes their weighted sum `sums`, and return it."""
    # Measured from the heaviest cell, no light cell is lost in a heavy one's rounding.
    heaviest = 0
    if is_weighted:
        for c in range(count):
            heaviest = c if weights[c] > weights[heaviest] else heaviest
    origin, total = values[heaviest], (sums, spread(0.0))
    for c in range(count):
        step = origin - values[c]
        total = add_float(total, step * weights[c] if is_weighted else step)
    effect = (total[0] + total[1]) * inverse
    for c in range(count):
        values[c] = (values[c] - origin) + effect
    return effect - origin


@inlined
def _fit_slope(
    values: Any, weights: Any, is_weighted: bool, count: int, sums: Any, inverse: float, slope: Any
) -> Any:
    """The same for a multiple of a slope's column."""
    total = sums, spread(0.0)
    for c in range(count):
        total = add_float(total, values[c] * -(slope[c] * weights[c] if is_weighted else slope[c]))
    effect = (total[0] + total[1]) * inverse
    for c in range(count):
        values[c] += effect * slope[c]
    return effect


@kernel
def multiply(
    cells: SortedCells,
    span: tuple[int, int],
    first_sums: np.ndarray,
    x: np.ndarray,
    first_effects: np.ndarray,
    out: np.ndarray,
    work: np.ndarray,
) -> None:
    """For a span of D₁'s levels: a = (D₁ᵀWD₁)⁻¹·(first_sums - D₁ᵀWD₂·x), and D₂ᵀW·(D₁a + D₂x).

    The former goes to `first_effects`, and the latter is added to `out`. An input with no rows is
    0, and an output with none is left out.
    """
    starts, inverses = pointer(cells.starts), pointer(cells.first_inverses)
    levels, length = len(cells.starts) - 1, cells.codes.shape[1]
    width, is_weighted = x.shape[1] // LANES, len(cells.weights) > 0
    values = vectors(aligned(pointer(work)))  # one for each cell
    stop_level = span[0]
    while stop_level < span[1]:
        start_level, stop_level = stop_level, stop_level + 1
        start = starts[start_level]
        while stop_level < span[1] and starts[stop_level + 1] - start <= CELLS_AT_ONCE:
            stop_level += 1
        count = starts[stop_level] - start

        for v in range(width):
            for c in range(count):
                values[c] = spread(0.0)
            if len(x):
                _gather(cells, start, count, vectors(pointer(x)) + v, width, values)

            for m in range(1 + len(cells.first_slopes)):
                for level in range(start_level, stop_level):
                    first, row = starts[level], m * levels + level
                    sums = spread(0.0)
                    if len(first_sums):
                        sums = vectors(pointer(first_sums))[row * width + v]
                    own, weights = values + (first - start), pointer(cells.weights) + first
                    size = starts[level + 1] - first
                    if m == 0:
                        effect = _fit_mean(own, weights, is_weighted, size, sums, inverses[row])
                    else:
                        slope = pointer(cells.first_slopes) + ((m - 1) * length + first)
                        effect = _fit_slope(
                            own, weights, is_weighted, size, sums, inverses[row], slope
                        )
                    if len(first_effects):
                        vectors(pointer(first_effects))[row * width + v] = effect

            if len(out):
                _scatter(cells, start, count, values, vectors(pointer(out)) + 2 * v, width)
