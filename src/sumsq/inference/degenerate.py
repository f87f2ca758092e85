"""Directions in which a sandwich sees no noise, whatever the response is.

Residuals are orthogonal to every combination of the columns. If one such combination is zero
outside a single row, or a single cluster, its score there is 0 by construction. The noise of that
row or cluster then moves the coefficients, but leaves no trace in the meat.
"""

import operator
import zlib
from collections.abc import Callable

import numpy as np

from sumsq.design.design import Design
from sumsq.inference.row_pass import RowPass
from sumsq.kernels.combine import scatter
from sumsq.numerics.block import Block

_LEVERAGE_ROUNDING = 1e-13
_SKETCH_ROUNDING = 1e-12
_BUCKETS_PER_ROW = 3  # with fewer, rows of high leverage collide and the sketch loses rank


def leverage_one(design: Design, pieces: RowPass, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates, as columns, of the rows of leverage 1, and of outliers that only round to it.

    The outliers are told by a residual above `noise`.
    """

    def find(block: Block) -> np.ndarray:
        found = []
        for piece in pieces(block):
            chosen = piece.leverage > 1 - _LEVERAGE_ROUNDING
            found.append(np.vstack([piece.coordinates[:, chosen], piece.residuals[chosen]]))
        return np.hstack(found)

    rows = np.hstack(list(design.map(find)))
    has_residual = np.abs(rows[-1]) > noise
    return rows[:-1, ~has_residual], rows[:-1, has_residual]


def within_clusters(
    design: Design, pieces: RowPass, numbers: Callable[[Block], np.ndarray], count: int
) -> np.ndarray:
    """An orthonormal basis for the combinations of columns that each lie within one cluster.

    `numbers` gives each row's cluster, below `count`. With Q the orthonormal columns, and S a
    diagonal matrix that holds a random factor for each cluster, these are the c for which S·Q·c
    stays in the span of Q. Fresh factors are drawn until they rule out nothing more.
    """
    basis, random = np.eye(pieces.rank), np.random.default_rng(0)
    while basis.shape[1]:
        factors = random.uniform(-1, 1, count)
        plain, scaled = np.hsplit(_sketch(design, pieces, numbers, factors), 2)
        span, scaled = np.linalg.qr(plain)[0], scaled @ basis
        outside = scaled - span @ (span.T @ scaled)
        if np.linalg.norm(outside, axis=0).max() < _SKETCH_ROUNDING:
            break
        _, lengths, directions = np.linalg.svd(outside, full_matrices=False)
        basis = basis @ directions[lengths < _SKETCH_ROUNDING].T
    return basis


def _sketch(
    design: Design, pieces: RowPass, numbers: Callable[[Block], np.ndarray], factors: np.ndarray
) -> np.ndarray:
    """Random sums of the rows of [Q, S·Q]. They keep its dependencies, for far less than a QR."""
    buckets = 3 * pieces.rank + 64

    def step(sketch: np.ndarray | None, block: Block) -> np.ndarray:
        sketch = np.zeros((buckets, 2 * pieces.rank)) if sketch is None else sketch
        row_factors = factors.take(numbers(block), mode="clip")
        for piece in pieces(block):
            own = row_factors[piece.rows]
            both = np.vstack([piece.coordinates, piece.coordinates * own])
            # Seeded by the rows, so that batches differ and runs agree.
            random = np.random.default_rng(zlib.crc32((piece.leverage + own).tobytes()))
            for _ in range(_BUCKETS_PER_ROW):
                weights = random.uniform(-1, 1, len(own))
                scatter(sketch, random.integers(buckets, size=len(own)), both * weights)
        return sketch

    return design.fold(step, operator.add)


def without(basis: np.ndarray, outliers: np.ndarray) -> np.ndarray:
    """Take from an orthonormal basis the directions of those outliers that lie in its span."""
    overlaps = basis.T @ outliers
    overlaps = overlaps[:, np.linalg.norm(overlaps, axis=0) > 0.99]
    return basis @ np.linalg.qr(overlaps, mode="complete")[0][:, overlaps.shape[1] :]
