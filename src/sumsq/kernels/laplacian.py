"""An approximate Cholesky factor of a graph's Laplacian (Kyng and Sachdeva, 2016).

Eliminating a node joins all its neighbours in a clique. Here a random tree with the same expected
weights stands in for the clique (Gao, Kyng and Spielman, 2023), so the graph never grows. Nothing
is subtracted, so weights of any size keep their digits.

Nodes are numbered in their order of elimination, and an edge is listed under its lesser end.
"""

from typing import Any, NamedTuple

import numpy as np

from sumsq.kernels.jit import inlined, kernel
from sumsq.kernels.simd import LANES, pointer, vectors


class SparseFactor(NamedTuple):
    """L·D·Lᵀ. Column j of L has the entries from bounds[j] to bounds[j + 1], below a 1."""

    bounds: np.ndarray
    rows: np.ndarray
    shares: np.ndarray  # minus the entries
    inverses: np.ndarray  # D⁻¹, which is 0 for the last node of each component


@inlined
def _sort(weights: Any, nodes: Any, count: int) -> None:
    """Shell's sort, by ascending weight."""
    gap = count
    while gap > 1:
        gap = gap * 2 // 5 if gap > 12 else 1
        for k in range(gap, count):
            weight, node, place = weights[k], nodes[k], k
            while place >= gap and weights[place - gap] > weight:
                weights[place], nodes[place] = weights[place - gap], nodes[place - gap]
                place -= gap
            weights[place], nodes[place] = weight, node


def approximate_cholesky(
    starts: np.ndarray, codes: np.ndarray, cell_weights: np.ndarray, ranks: np.ndarray
) -> SparseFactor:
    """Factor the graph that is left of a bipartite one when all of one side is eliminated.

    That side's node i has the edges from starts[i] to starts[i + 1], to the nodes ranks[codes].
    """
    nodes, edges = len(ranks), len(codes)
    room = 4 * (nodes + edges)  # for the entries of L. Pages that are never written cost nothing.
    while True:
        bounds, rows = np.zeros(nodes + 1, np.int64), np.empty(room, np.int32)
        factor = SparseFactor(bounds, rows, np.empty(room), np.empty(nodes))
        integers = np.full(2 * (nodes + edges), -1, np.int32)
        floats = np.zeros(3 * nodes + edges + 1)
        if _eliminate(starts, codes, cell_weights, ranks, factor, integers, floats):
            return factor
        room *= 2


@kernel
def _eliminate(
    starts: np.ndarray,
    codes: np.ndarray,
    cell_weights: np.ndarray,
    ranks: np.ndarray,
    factor: SparseFactor,
    integers: np.ndarray,
    floats: np.ndarray,
) -> bool:
    """Fill the factor, and say whether it had room. The last two are scratch, of -1 and of 0."""
    sources, nodes, edges = len(starts) - 1, len(ranks), len(codes)
    bounds, inverses = pointer(factor.bounds), pointer(factor.inverses)
    rows, shares = pointer(factor.rows), pointer(factor.shares)
    # Edges are in linked lists. Those of an eliminated node join a list of free places.
    heads, free, fresh = pointer(integers), -1, 0
    links, ends, edge_weights = heads + nodes, heads + (nodes + edges), pointer(floats)
    # The neighbours of one node: the total weight of the edges to each, by node; the same in their
    # own order; and the sum of that from each one on.
    neighbours, merged = ends + edges, edge_weights + edges
    weights, tails = merged + nodes, merged + 2 * nodes
    state = 1  # of a linear congruential generator, so that every run gives the same factor

    for step in range(sources + nodes):
        node, degree = step - sources, 0
        if node < 0:
            for cell in range(starts[step], starts[step + 1]):
                neighbour = ranks[codes[cell]]
                if merged[neighbour] == 0.0:
                    neighbours[degree] = neighbour
                    degree += 1
                merged[neighbour] += cell_weights[cell] if len(cell_weights) else 1.0
        else:
            while heads[node] >= 0:
                edge = heads[node]
                if merged[ends[edge]] == 0.0:
                    neighbours[degree] = ends[edge]
                    degree += 1
                merged[ends[edge]] += edge_weights[edge]
                heads[node], links[edge], free = links[edge], np.int32(free), edge
        for k in range(degree):
            weights[k], merged[neighbours[k]] = merged[neighbours[k]], 0.0
        _sort(weights, neighbours, degree)
        tails[degree] = 0.0
        for k in range(degree - 1, -1, -1):
            tails[k] = tails[k + 1] + weights[k]

        if node >= 0:
            used = bounds[node]
            if used + degree > len(factor.rows):
                return False
            for k in range(degree):
                rows[used + k], shares[used + k] = neighbours[k], weights[k] / tails[0]
            bounds[node + 1] = used + degree
            inverses[node] = 1.0 / tails[0] if degree else 0.0

        # Join each neighbour to a later one, which is drawn in proportion to its weight.
        for k in range(degree - 1):
            state = state * 6364136223846793005 + 1442695040888963407
            drawn = ((state >> 32) & 0xFFFFFFFF) * 2.0**-32 * tails[k + 1]
            other, left = k + 1, degree - k - 1
            while left > 1:
                half = left // 2
                other += half if tails[other + half] > drawn else 0
                left -= half
            if free >= 0:
                edge, free = free, links[free]
            else:
                edge, fresh = fresh, fresh + 1
            lesser = min(neighbours[k], neighbours[other])
            ends[edge] = max(neighbours[k], neighbours[other])
            edge_weights[edge] = max(weights[k] * (tails[k + 1] / tails[0]), 1e-300)
            links[edge], heads[lesser] = heads[lesser], np.int32(edge)
    return True


@kernel
def solve_with_factor(factor: SparseFactor, x: np.ndarray) -> None:
    """Replace x, whose rows are whole vectors, by L⁻ᵀ·D⁻¹·L⁻¹·x."""
    nodes, width = len(factor.inverses), x.shape[1] // LANES
    bounds, inverses = pointer(factor.bounds), pointer(factor.inverses)
    row, share = pointer(factor.rows), pointer(factor.shares)
    for v in range(width):
        values = vectors(pointer(x)) + v
        for node in range(nodes):
            own = values[node * width]
            for k in range(bounds[node], bounds[node + 1]):
                values[row[k] * width] += own * share[k]
        for node in range(nodes - 1, -1, -1):
            own = values[node * width] * inverses[node]
            for k in range(bounds[node], bounds[node + 1]):
                own += values[row[k] * width] * share[k]
            values[node * width] = own
