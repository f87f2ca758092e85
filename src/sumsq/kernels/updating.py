"""An LDLᵀ that gains and loses a column in k² steps (Gill, Golub, Murray and Saunders, 1974).

Unless it is `precise`, its long loops are in float64 and leave the low parts alone.
"""

from typing import Any, NamedTuple

from sumsq.kernels.double_double import (
    add,
    add_product,
    fetch,
    multiply,
    normalised,
    put,
    reciprocal,
    starting_at,
    times,
)
from sumsq.kernels.jit import inlined, inner
from sumsq.kernels.simd import LANES, fma, spread, total, vectors


class UpdatedFactors(NamedTuple):
    """Pointers to double-double planes."""

    lt: Any  # Lᵀ, above its diagonal
    pivots: Any
    precise: bool


@inner
def add_multiple(target: Any, source: Any, count: int, multiplier: Any, precise: bool) -> None:
    if precise:
        for j in range(count):
            put(target, j, normalised(add_product(fetch(target, j), multiplier, fetch(source, j))))
    else:
        for j in range(count):
            target[0][j] = fma(multiplier[0], source[0][j], target[0][j])


@inlined
def _dot(a: Any, b: Any, count: int, precise: bool) -> Any:
    if not precise:
        left, right, lanes, rest = vectors(a[0]), vectors(b[0]), spread(0.0), 0.0
        for v in range(count // LANES):
            lanes = fma(left[v], right[v], lanes)
        for j in range(count // LANES * LANES, count):
            rest = fma(a[0][j], b[0][j], rest)
        return total(lanes) + rest, 0.0
    result = 0.0, 0.0
    for j in range(count):
        result = add_product(result, fetch(a, j), fetch(b, j))
    return normalised(result)


@inner
def solve_forward(factors: UpdatedFactors, k: int, x: Any) -> Any:
    """Replace x by D⁻¹L⁻¹x. Return xᵀ(LDLᵀ)⁻¹x, for the x that was given."""
    squares = 0.0, 0.0
    for j in range(k):
        entry = fetch(x, j)
        if entry[0] != 0.0:
            row, rest = starting_at(factors.lt, (j, j + 1)), starting_at(x, j + 1)
            add_multiple(rest, row, k - j - 1, times(entry, -1.0), factors.precise)
            scaled = multiply(entry, reciprocal(fetch(factors.pivots, j)))
            put(x, j, scaled)
            squares = add_product(squares, entry, scaled)
    return normalised(squares)


@inner
def solve_backward(factors: UpdatedFactors, k: int, x: Any) -> None:
    """Replace x by L⁻ᵀx."""
    for j in range(k - 2, -1, -1):
        row, rest = starting_at(factors.lt, (j, j + 1)), starting_at(x, j + 1)
        put(x, j, add(fetch(x, j), times(_dot(row, rest, k - j - 1, factors.precise), -1.0)))


@inlined
def append(factors: UpdatedFactors, k: int, multipliers: Any, pivot: Any) -> None:
    """`multipliers` is what `solve_forward` makes of the new column."""
    for plane in range(1 + factors.precise):
        for j in range(k):
            factors.lt[plane][j, k] = multipliers[plane][j]
    put(factors.pivots, k, pivot)


@inner
def remove(factors: UpdatedFactors, k: int, place: int, work: Any) -> None:
    """The later columns take back what this one explained of them: an update of rank one."""
    lt, pivots, precise = factors
    weight = fetch(pivots, place)
    for j in range(place + 1, k):
        put(work, j, fetch(lt, (place, j)) if precise else (lt[0][place, j], 0.0))
    for j in range(place + 1, k):
        entry, old = fetch(work, j), fetch(pivots, j)
        weighted = multiply(weight, entry)
        pivot = add(old, multiply(weighted, entry))
        inverse = reciprocal(pivot)
        row, rest = starting_at(lt, (j, j + 1)), starting_at(work, j + 1)
        add_multiple(rest, row, k - j - 1, times(entry, -1.0), precise)
        add_multiple(row, rest, k - j - 1, multiply(weighted, inverse), precise)
        weight = multiply(weight, multiply(old, inverse))
        put(pivots, j - 1, pivot)

    for i in range(k - 1):  # close the gap
        old_row = i + (i >= place)
        for plane in range(1 + precise):
            target, source = starting_at(lt, (i, 0))[plane], starting_at(lt, (old_row, 1))[plane]
            for j in range(max(i + 1, place), k - 1):
                target[j] = source[j]
