"""Which levels occur together: counting, sorting, singletons and connected components.

A cell is a row of the dummies. `codes` is int32, with a row for each effect and a column for each
cell. Once `count_levels` has passed them, the other kernels trust them.
"""

from typing import Any

import numpy as np

from sumsq.errors import BAD_CODE, SumsqError
from sumsq.kernels.jit import inlined, kernel
from sumsq.kernels.simd import floats_at, pointer, prefetch

_AHEAD = 24  # cells


@kernel
def count_levels(codes: np.ndarray, counts: np.ndarray) -> bool:
    """Add the cells of each level of one effect to `counts`. Say whether the codes ascend."""
    ascends, previous = True, 0
    for cell in range(len(codes)):
        code = pointer(codes)[cell]
        if not 0 <= code < len(counts):
            raise SumsqError(BAD_CODE)
        pointer(counts)[code] += 1
        ascends &= previous <= code
        previous = code
    return ascends


@kernel
def drop_singletons(
    codes: np.ndarray, offsets: np.ndarray, counts: np.ndarray, is_kept: np.ndarray
) -> None:
    """Unmark each cell that is the only row at a level, until none is left, in linear time.

    `counts` has the rows at each level, with effect k's from offsets[k] on, and is kept up to date.
    """
    effects, cells = codes.shape
    # The exclusive or of a level's cells is its last cell, once all the others have left.
    remaining = np.zeros(len(counts), np.int64)
    for k in range(effects):
        for cell in range(cells):
            remaining[offsets[k] + codes[k, cell]] ^= cell
    pending, waiting = np.empty(len(counts), np.int64), 0
    for level in range(len(counts)):
        if counts[level] == 1:
            pending[waiting] = level
            waiting += 1
    while waiting:
        waiting -= 1
        if counts[pending[waiting]] != 1:  # its row has left with another level
            continue
        cell = remaining[pending[waiting]]
        is_kept[cell] = False
        for k in range(effects):
            level = offsets[k] + codes[k, cell]
            remaining[level] ^= cell
            counts[level] -= 1
            if counts[level] == 1:
                pending[waiting] = level
                waiting += 1


@kernel
def sort_by_level(
    levels: np.ndarray,
    starts: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
    sorted_codes: np.ndarray,
    sorted_values: np.ndarray,
) -> None:
    """A counting sort of the cells' other `codes` and `values`. Level i begins at starts[i]."""
    cells, next_place = len(levels), starts.copy()
    for cell in range(cells):
        later = pointer(next_place)[pointer(levels)[min(cell + _AHEAD, cells - 1)]]
        for k in range(len(codes)):
            prefetch(floats_at(sorted_codes.ctypes.data + 4 * (k * cells + later)))
        counter = pointer(next_place) + pointer(levels)[cell]
        place = counter[0]
        counter[0] = place + 1
        for k in range(len(codes)):
            pointer(sorted_codes)[k * cells + place] = pointer(codes)[k * cells + cell]
        for k in range(len(values)):
            pointer(sorted_values)[k * cells + place] = pointer(values)[k * cells + cell]


@inlined
def _root(parents: Any, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]  # path halving
        node = parents[node]
    return node


@kernel
def connect(levels: np.ndarray, count: int, others: np.ndarray, roots: np.ndarray) -> int:
    """Join the `others` that share one of the `count` levels, by union-find.

    Return the number of connected components. roots[j] becomes the least of the others in j's.
    """
    parents, components = pointer(roots), len(roots)
    for other in range(len(roots)):
        parents[other] = np.int32(other)
    partner = np.full(count, -1, np.int32)  # any of the others that a level has met
    for cell in range(len(levels)):
        if components == 1:
            break
        met, other = pointer(partner) + pointer(levels)[cell], pointer(others)[cell]
        if met[0] < 0:
            met[0] = other
        one, another = _root(parents, met[0]), _root(parents, other)
        if one != another:
            parents[max(one, another)] = np.int32(min(one, another))
            components -= 1
    for other in range(len(roots)):
        parents[other] = parents[parents[other]]  # a parent is the lesser, so it is done
    return components


@kernel
def add_steps(starts: np.ndarray, codes: np.ndarray, offsets: np.ndarray, gram: np.ndarray) -> None:
    """Sum the steps d - d' between each level's sorted cells: gram + gramᵀ is their Gram matrix.

    The steps span what the dummies of `codes` do once that level's effect is swept out.
    """
    for level in range(len(starts) - 1):
        for cell in range(starts[level] + 1, starts[level + 1]):
            for k in range(len(codes)):
                new, old = offsets[k] + codes[k, cell], offsets[k] + codes[k, cell - 1]
                gram[new, new] += 0.5
                gram[old, old] += 0.5
                gram[new, old] -= 1.0
                for j in range(k):
                    other_new = offsets[j] + codes[j, cell]
                    other_old = offsets[j] + codes[j, cell - 1]
                    gram[new, other_new] += 1.0
                    gram[old, other_old] += 1.0
                    gram[new, other_old] -= 1.0
                    gram[old, other_new] -= 1.0


@kernel
def add_to_cells(
    cells: np.ndarray, weights: np.ndarray, totals: np.ndarray, rows: np.ndarray
) -> None:
    """Add each row's weight to its cell's total, and count the cell's rows up to 2."""
    for r in range(len(cells)):
        totals[cells[r]] += weights[r]
        rows[cells[r]] = min(rows[cells[r]] + 1, 2)
