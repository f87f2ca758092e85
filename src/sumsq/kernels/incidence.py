"""Which levels occur together: counting, sorting, singletons and connected components.

A cell is a row of the dummies. `codes` is int32, with a row for each effect and a column for each
cell. Once `count_levels` has passed them, the other kernels trust them.

Python allocates the scratch arrays, since NumPy's constructors are slow to compile.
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
    codes: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    is_kept: np.ndarray,
    remaining: np.ndarray,
    pending: np.ndarray,
) -> None:
    """Unmark each cell that is the only row at a level, until none is left, in linear time.

    `counts` has the rows at each level, with effect k's from offsets[k] on, and is kept up to date.
    `remaining` and `pending` are scratch of the same length, and start as zeros.
    """
    effects, cells = codes.shape
    # The exclusive or of a level's cells is its last cell, once all the others have left.
    for k in range(effects):
        for cell in range(cells):
            remaining[offsets[k] + codes[k, cell]] ^= cell
    waiting = 0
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
    next_place: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
    sorted_codes: np.ndarray,
    sorted_values: np.ndarray,
) -> None:
    """A counting sort of the cells' other `codes` and `values`.

    Level i begins at next_place[i], which moves on as its cells are placed.
    """
    cells = len(levels)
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
def connect(levels: np.ndarray, others: np.ndarray, partners: np.ndarray, roots: np.ndarray) -> int:
    """Join the `others` that share a level, by union-find. Return how many components they form.

    partners[i] starts as -1, and becomes one of the others that level i has met. roots[j] starts
    as j, and becomes the least of the others in j's connected component.
    """
    parents, components = pointer(roots), len(roots)
    for cell in range(len(levels)):
        if components == 1:
            break
        met, other = pointer(partners) + pointer(levels)[cell], pointer(others)[cell]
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
def join_equal_levels(
    starts: np.ndarray, codes: np.ndarray, offsets: np.ndarray, roots: np.ndarray
) -> int:
    """Join columns whose entries are equal in every null vector (Weeks and Williams, 1964).

    The cells are sorted by one effect, and `codes` has the others. If two cells at one level differ
    in a single effect, its two levels are such columns. `roots` is a forest of them, which a
    further call may join further. Return how many joins were made.
    """
    parents, joins = pointer(roots), 0
    most_joins = -len(codes)
    for column in range(len(roots)):
        most_joins += parents[column] == column
    for level in range(len(starts) - 1):
        for cell in range(starts[level] + 1, starts[level + 1]):
            differences = lesser = greater = 0
            for k in range(len(codes)):
                new = _root(parents, offsets[k] + codes[k, cell])
                old = _root(parents, offsets[k] + codes[k, cell - 1])
                if new != old:
                    differences += 1
                    lesser, greater = min(new, old), max(new, old)
            if differences == 1:
                parents[greater] = np.int32(lesser)
                joins += 1
        if joins == most_joins:
            break
    for column in range(len(roots)):
        parents[column] = parents[parents[column]]
    return joins


@kernel
def add_steps(starts: np.ndarray, columns: np.ndarray, half: np.ndarray) -> None:
    """Sum the steps d - d' between each level's sorted cells: half + halfᵀ is their Gram matrix.

    `columns` has those of each cell's dummies. The steps span what is left of them once the effect
    that they are sorted by is swept out.
    """
    for level in range(len(starts) - 1):
        for cell in range(starts[level] + 1, starts[level + 1]):
            for k in range(len(columns)):
                new, old = columns[k, cell], columns[k, cell - 1]
                half[new, new] += 0.5
                half[old, old] += 0.5
                half[new, old] -= 1.0
                for j in range(k):
                    other_new, other_old = columns[j, cell], columns[j, cell - 1]
                    half[new, other_new] += 1.0
                    half[old, other_old] += 1.0
                    half[new, other_old] -= 1.0
                    half[old, other_new] -= 1.0


@kernel
def merge_links(
    starts: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    new_starts: np.ndarray,
    new_codes: np.ndarray,
    totals: np.ndarray,
    places: np.ndarray,
) -> int:
    """Of sorted cells of two effects, merge equal ones, and drop the levels that link no others.

    Write the new starts, codes and total weights, and return how many levels are left. Empty
    `weights` are all 1. `places` starts as -1, and notes where each code was last written.
    """
    new_starts[0] = levels = 0
    for level in range(len(starts) - 1):
        first = stop = new_starts[levels]
        for cell in range(starts[level], starts[level + 1]):
            code = codes[cell]
            if not (first <= places[code] < stop and new_codes[places[code]] == code):
                places[code], new_codes[stop], totals[stop] = stop, code, 0.0
                stop += 1
            totals[places[code]] += weights[cell] if len(weights) else 1.0
        if stop - first > 1:
            levels += 1
            new_starts[levels] = stop
    return levels
