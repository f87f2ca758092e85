"""An approximate Cholesky factor of a graph's Laplacian (Kyng and Sachdeva, 2016).

Eliminating a node joins all its neighbours in a clique. Here a random tree with the same expected
weights stands in for the clique (Gao, Kyng and Spielman, 2023), so the graph never grows. Nothing
is subtracted, so weights of any size keep their digits.

Nodes are numbered in their order of elimination, and an edge is listed under its lesser end.
"""

from typing import Any

import numpy as np

from sumsq.kernels.jit import inlined, kernel
from sumsq.kernels.simd import LANES, pointer, vectors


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


@kernel
def approximate_cholesky(
    starts: np.ndarray, codes: np.ndarray, cell_weights: np.ndarray, ranks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Factor the graph that is left of a bipartite one when all of one side is eliminated.

    That side's node i has the edges from starts[i] to starts[i + 1], to the nodes ranks[codes].
    Return the columns of L, as their bounds, rows and minus their entries; and then D⁻¹, which is
    0 for the last node of each component.
    """
    sources, nodes = len(starts) - 1, len(ranks)
    # Edges are in linked lists. Those of an eliminated node join a list of free places.
    heads, free, fresh = np.full(nodes, -1, np.int32), -1, 0
    links, ends = np.empty(len(codes), np.int32), np.empty(len(codes), np.int32)
    edge_weights = np.empty(len(codes))
    neighbours, weights, tails = np.empty(nodes, np.int32), np.empty(nodes), np.empty(nodes + 1)
    merged = np.zeros(nodes)  # the total weight of the edges to each neighbour
    bounds, inverses = np.zeros(nodes + 1, np.int64), np.zeros(nodes)
    rows, shares = np.empty(4 * nodes, np.int32), np.empty(4 * nodes)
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
                heads[node], links[edge], free = links[edge], free, edge
        for k in range(degree):
            weights[k], merged[neighbours[k]] = merged[neighbours[k]], 0.0
        _sort(pointer(weights), pointer(neighbours), degree)
        tails[degree] = 0.0
        for k in range(degree - 1, -1, -1):
            tails[k] = tails[k + 1] + weights[k]

        if node >= 0:
            used = bounds[node]
            if used + degree > len(rows):
                rows, shares = np.concatenate((rows, rows)), np.concatenate((shares, shares))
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
            links[edge], heads[lesser] = heads[lesser], edge
    return bounds, rows, shares, inverses


@kernel
def solve_with_factor(
    bounds: np.ndarray, rows: np.ndarray, shares: np.ndarray, inverses: np.ndarray, x: np.ndarray
) -> None:
    """Replace x, whose rows are whole vectors, by L⁻ᵀ·D⁻¹·L⁻¹·x."""
    nodes, width = len(inverses), x.shape[1] // LANES
    row, share = pointer(rows), pointer(shares)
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
