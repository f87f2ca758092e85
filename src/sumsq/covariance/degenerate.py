"""Directions in which a sandwich sees no noise, whatever the response is.

Residuals are orthogonal to every combination of the columns. If one such combination is zero
outside a single row, or a single cluster, its score there is 0 by construction. The noise of that
row or cluster then moves the coefficients, but leaves no trace in the meat. With absorbed effects,
see also degenerate_with_effects.py.
"""

import operator
import zlib
from typing import Protocol

import numpy as np

from sumsq.covariance.covariance_estimator import Solved
from sumsq.covariance.leverage.high_leverage import LEVERAGE_ROUNDING
from sumsq.linalg import Block, add_by_key
from sumsq.sources.base import Batch

_SKETCH_ROUNDING = 1e-12
_BUCKETS_PER_ROW = 3  # with fewer, rows of high leverage collide and the sketch loses rank


class Partition(Protocol):
    """The rows in clusters, or in periods."""

    @property
    def n_clusters(self) -> int: ...

    @property
    def sizes(self) -> np.ndarray: ...

    @property
    def row_leverage(self) -> float:
        """No row's is higher."""

    def numbers(self, batch: Batch) -> np.ndarray: ...


def leverage_one(fit: Solved, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """As whitened columns: the rows of leverage 1, and the outliers whose leverage rounds to it.

    The outliers are told by a residual above `noise`.
    """
    whitener = fit.factorization.whitener()

    def find(block: Block) -> np.ndarray:
        found = []
        for rows in whitener(block):
            chosen = rows.leverage > 1 - LEVERAGE_ROUNDING
            found.append(np.vstack([rows.whitened[:, chosen], rows.residuals[chosen]]))
        return np.hstack(found)

    found = np.hstack(list(fit.design.map(find)))
    whitened, is_outlier = found[:-1], np.abs(found[-1]) > noise
    return whitened[:, ~is_outlier], whitened[:, is_outlier]


def within_clusters(fit: Solved, clusters: Partition, noise: float) -> np.ndarray:
    """An orthonormal basis for the combinations of columns that each lie within one cluster.

    With S a diagonal matrix that holds a random factor for each cluster, these are the c for which
    S·Q·c stays in the span of Q. Fresh factors are drawn until they rule out nothing more.
    """
    basis, random = np.eye(fit.factorization.rank), np.random.default_rng(0)
    while basis.shape[1]:
        factors = random.uniform(-1, 1, clusters.n_clusters)
        plain, scaled = np.hsplit(_sketch(fit, clusters, factors), 2)
        span, scaled = np.linalg.qr(plain).Q, scaled @ basis
        outside = scaled - span @ (span.T @ scaled)
        if np.linalg.norm(outside, axis=0).max() < _SKETCH_ROUNDING:
            return _without(basis, outliers=leverage_one(fit, noise)[1])
        _, sizes, directions = np.linalg.svd(outside, full_matrices=False)
        basis = basis @ directions[sizes < _SKETCH_ROUNDING].T
    return basis


def _sketch(fit: Solved, clusters: Partition, factors: np.ndarray) -> np.ndarray:
    """Random sums of the rows of [Q, S·Q]. They keep its dependencies, for far less than a QR.

    This is a sparse embedding (Clarkson and Woodruff, 2013).
    """
    whitener = fit.factorization.whitener()
    buckets = 3 * whitener.rank + 64

    def step(sketch: np.ndarray | None, batch: Batch, block: Block) -> np.ndarray:
        sketch = np.zeros((buckets, 2 * whitener.rank)) if sketch is None else sketch
        row_factors = factors[clusters.numbers(batch)]
        for rows in whitener(block):
            own = row_factors[rows.rows]
            both = np.vstack([rows.whitened, rows.whitened * own])
            # Seeded by the rows, so that batches differ and runs agree.
            random = np.random.default_rng(zlib.crc32((rows.leverage + own).tobytes()))
            for _ in range(_BUCKETS_PER_ROW):
                weights = random.uniform(-1, 1, len(own))
                add_by_key(sketch, random.integers(buckets, size=len(own)), both * weights)
        return sketch

    return fit.design.fold_with_batches(step, operator.add)


def _without(basis: np.ndarray, outliers: np.ndarray) -> np.ndarray:
    """Take from an orthonormal basis the directions of those outliers that lie in its span."""
    overlaps = basis.T @ outliers
    overlaps = overlaps[:, np.linalg.norm(overlaps, axis=0) > 0.99]
    return basis @ np.linalg.qr(overlaps, mode="complete").Q[:, overlaps.shape[1] :]
