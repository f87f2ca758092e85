"""Products with the Schur complement that is left when the largest effect is eliminated.

The dummies are D = [D₁ D₂], where the columns of D₁ are orthogonal. The cells are sorted by the
level of D₁, so its part of each product needs no table: it is a mean over neighbouring cells.
Tables have a vector of columns in each row, or several.
"""

from typing import Any, NamedTuple

import numpy as np

from sumsq.kernels.double_double import add_float, fetch, put, starting_at
from sumsq.kernels.jit import inlined, kernel
from sumsq.kernels.layout import NO_SLOPE, TERM_EFFECT, TERM_SLOPE, TERM_START
from sumsq.kernels.simd import LANES, aligned, pointer, spread, vectors

CELLS_AT_ONCE = 512  # or one level's, if those are more
PLAIN_CELLS = 1024  # longer sums are compensated
_FEW_CELLS = 32  # the same for a mean, whose terms do not cancel


class SortedCells(NamedTuple):
    starts: np.ndarray  # the cells of D₁'s level i are those from starts[i] to starts[i + 1]
    weights: np.ndarray  # empty if they are all 1
    first_slopes: np.ndarray  # the entries of D₁ that are not 1
    first_inverses: np.ndarray  # (D₁ᵀWD₁)⁻¹, which is diagonal
    terms: np.ndarray  # these three are D₂
    codes: np.ndarray
    slopes: np.ndarray
    is_compensated: np.ndarray  # for each term of D₂: whether a level has over PLAIN_CELLS


@inlined
def _gather(cells: SortedCells, start: int, count: int, x: Any, width: int, values: Any) -> None:
    """values = D₂·x, for some cells."""
    terms, length = cells.terms, cells.codes.shape[1]
    for t in range(len(terms)):
        codes = pointer(cells.codes) + (terms[t, TERM_EFFECT] * length + start)
        effects = x + terms[t, TERM_START] * width
        if t == 0:
            for c in range(count):
                values[c] = effects[codes[c] * width]
        elif terms[t, TERM_SLOPE] == NO_SLOPE:
            for c in range(count):
                values[c] += effects[codes[c] * width]
        else:
            slope = pointer(cells.slopes) + (terms[t, TERM_SLOPE] * length + start)
            for c in range(count):
                values[c] += effects[codes[c] * width] * slope[c]


@inlined
def _scatter(cells: SortedCells, start: int, count: int, values: Any, out: Any, width: int) -> None:
    """out += D₂ᵀW·values. `out` is two planes: the sums, and their rounding errors."""
    terms, length = cells.terms, cells.codes.shape[1]
    if len(cells.weights):
        for c in range(count):
            values[c] *= pointer(cells.weights)[start + c]
    for t in range(len(terms)):
        codes = pointer(cells.codes) + (terms[t, TERM_EFFECT] * length + start)
        sums = starting_at(out, terms[t, TERM_START] * width)
        if terms[t, TERM_SLOPE] != NO_SLOPE:
            slope = pointer(cells.slopes) + (terms[t, TERM_SLOPE] * length + start)
            for c in range(count):
                at = codes[c] * width
                put(sums, at, add_float(fetch(sums, at), values[c] * slope[c]))
        elif cells.is_compensated[t]:
            for c in range(count):
                at = codes[c] * width
                put(sums, at, add_float(fetch(sums, at), values[c]))
        else:
            for c in range(count):
                sums[0][codes[c] * width] += values[c]


@inlined
def _plain_mean(values: Any, count: int, sums: Any, inverse: float) -> Any:
    """Add to one level's values the a that makes them sum to `sums`, and return it."""
    for c in range(count):
        sums -= values[c]
    effect = sums * inverse
    for c in range(count):
        values[c] += effect
    return effect


@inlined
def _careful_mean(
    values: Any, weights: Any, is_weighted: bool, count: int, sums: Any, inverse: float
) -> Any:
    """The same for a weighted or a long sum."""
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
            if len(x):
                _gather(cells, start, count, vectors(pointer(x)) + v, width, values)
            else:
                for c in range(count):
                    values[c] = spread(0.0)

            for m in range(1 + len(cells.first_slopes)):
                for level in range(start_level, stop_level):
                    first, row = starts[level], m * levels + level
                    sums = spread(0.0)
                    if len(first_sums):
                        sums = vectors(pointer(first_sums))[row * width + v]
                    own, weights = values + (first - start), pointer(cells.weights) + first
                    size = starts[level + 1] - first
                    if m == 0 and not is_weighted and size <= _FEW_CELLS:
                        effect = _plain_mean(own, size, sums, inverses[row])
                    elif m == 0:
                        effect = _careful_mean(own, weights, is_weighted, size, sums, inverses[row])
                    else:
                        slope = pointer(cells.first_slopes) + ((m - 1) * length + first)
                        effect = _fit_slope(
                            own, weights, is_weighted, size, sums, inverses[row], slope
                        )
                    if len(first_effects):
                        vectors(pointer(first_effects))[row * width + v] = effect

            if out.size:
                planes = (
                    vectors(pointer(out)) + v,
                    vectors(pointer(out)) + (out.shape[1] * width + v),
                )
                _scatter(cells, start, count, values, planes, width)


# NumPy is several times slower at these two on a table of so few columns.


@kernel
def column_products(a: np.ndarray, b: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """sums = Σ w·a·b, for each column. Empty weights are 1."""
    width = a.shape[1] // LANES
    for v in range(width):
        left, right, total = vectors(pointer(a)) + v, vectors(pointer(b)) + v, spread(0.0)
        for row in range(len(a)):
            product = left[row * width] * right[row * width]
            total += product * pointer(weights)[row] if len(weights) else product
        vectors(pointer(sums))[v] = total


@kernel
def combine(a: np.ndarray, a_factors: np.ndarray, b: np.ndarray, b_factors: np.ndarray) -> None:
    """a = a·a_factors + b·b_factors, with a factor for each column."""
    width = a.shape[1] // LANES
    for v in range(width):
        left, right = vectors(pointer(a)) + v, vectors(pointer(b)) + v
        left_factor, right_factor = vectors(pointer(a_factors))[v], vectors(pointer(b_factors))[v]
        for row in range(len(a)):
            left[row * width] = left[row * width] * left_factor + right[row * width] * right_factor
