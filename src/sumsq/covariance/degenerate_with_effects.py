"""Directions in which a sandwich sees no noise, when effects are absorbed.

Demeaning spreads a column that lies within one cluster, such as a treatment given to it alone, over
the others. The meat is then regular, but lacks that cluster's noise and is far too small. Such a
direction is one that a refit without the cluster cannot estimate.

The cluster's leverage among the demeaned columns is the share of the variance that goes missing, so
only clusters of high leverage are tried.
"""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from sumsq.covariance.clusters.cluster_blocks import ClusterReader, Whitened
from sumsq.covariance.covariance_estimator import Solved
from sumsq.covariance.degenerate import Partition
from sumsq.covariance.leverage.refits import FEW_REFITS, refit
from sumsq.linalg import Block, add_by_key
from sumsq.linalg.refitting import lost_directions
from sumsq.sources.base import Batch

_HIGH_LEVERAGE = 0.25  # of a cluster. One of G equal clusters, treated alone, has 1 - 1/G
_HIGH_ROW_LEVERAGE = 0.01  # a residual of 0 is so rare that far more rows can be tried
_ZERO_RESIDUAL = 1e-8  # of the residuals' length, which is well above the error of demeaning
_PARALLEL = 1e-7  # the sine of an angle between directions that are the same


def within_rows(fit: Solved) -> np.ndarray:
    """As columns: the directions that rows of leverage 1 decide. Their residuals are 0."""
    whitener = fit.factorization.whitener(for_meat=True)
    zero = _ZERO_RESIDUAL * math.sqrt(fit.factorization.rss)

    def are_suspect(block: Block) -> np.ndarray:
        return np.concatenate(
            [
                (np.abs(rows.residuals) < zero) & (rows.leverage > _HIGH_ROW_LEVERAGE)
                for rows in whitener(block)
            ]
        )

    if not any(map(np.any, fit.design.map(are_suspect))):
        return np.empty((whitener.rank, 0))
    return _lost(fit, lambda batch: ~are_suspect(fit.design.reader.read(batch)))


def within_clusters(fit: Solved, clusters: Partition) -> np.ndarray:
    """As columns: the directions that each lie within one cluster, but for the effects."""
    if clusters.row_leverage * clusters.sizes.max() <= _HIGH_LEVERAGE:
        return np.empty((fit.factorization.rank, 0))

    @functools.cache
    def lost_without(*numbers: int) -> np.ndarray:
        return _lost(fit, lambda batch: ~np.isin(clusters.numbers(batch), numbers))

    suspects = _of_high_leverage(fit, clusters)
    found = _by_halves(suspects, fit.factorization.rank, lost_without)
    if len(found) <= FEW_REFITS:  # half of a few clusters may be too little data for any model
        found = {number: lost_without(number) for number in found}
    return np.hstack([np.empty((fit.factorization.rank, 0)), *found.values()])


def _by_halves(
    suspects: np.ndarray, rank: int, lost_without: Callable[..., np.ndarray]
) -> dict[int, np.ndarray]:
    """For each cluster, what is lost whenever a half that holds it is left out, if anything is.

    This is group testing. Each bit of their positions halves the G suspects, so there are at most
    2·log₂ G refits, and ordinary data is cleared by the first two.
    """
    positions = np.arange(len(suspects))
    groups = [(positions, np.eye(rank))] if len(suspects) else []
    for bit in range((len(suspects) - 1).bit_length()):
        narrowed = []
        for members, directions in groups:
            for side in (0, 1):
                is_in_half = (positions >> bit) % 2 == side
                if is_in_half[members].any():
                    shared = _intersection(directions, lost_without(*suspects[is_in_half].tolist()))
                    narrowed.append((members[is_in_half[members]], shared))
        groups = [(members, directions) for members, directions in narrowed if directions.size]
    return {int(suspects[members[0]]): directions for members, directions in groups}


def _of_high_leverage(fit: Solved, clusters: Partition) -> np.ndarray:
    """The clusters whose block of the hat matrix has a high eigenvalue."""
    whitener = fit.factorization.whitener(for_meat=True)

    def add_traces(traces: np.ndarray | None, batch: Batch, block: Block) -> np.ndarray:
        traces = np.zeros((clusters.n_clusters, 1)) if traces is None else traces
        numbers = clusters.numbers(batch)
        for rows in whitener(block):
            add_by_key(traces, numbers[rows.rows], rows.leverage[None])
        return traces

    # The traces bound the eigenvalues, and cost far less. They add up to the rank.
    may_be_low = whitener.rank <= _HIGH_LEVERAGE * clusters.n_clusters
    if may_be_low:
        traces = fit.design.fold_with_batches(add_traces, operator.add)
        if traces.max() <= _HIGH_LEVERAGE:
            return np.empty(0, int)
    stacks = ClusterReader(clusters, Whitened(whitener)).stacks(fit.design)
    return np.concatenate(
        [each.numbers[each.has_leverage_above(_HIGH_LEVERAGE, whitener.rank)] for each in stacks]
    )


def _lost(fit: Solved, choose: Callable[[Batch], np.ndarray]) -> np.ndarray:
    """An orthonormal basis for what the chosen rows cannot estimate."""
    return np.linalg.qr(lost_directions(fit.factorization, refit(fit, choose))).Q


def _intersection(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Of the spans of two orthonormal bases."""
    _, sines, directions = np.linalg.svd(one - other @ (other.T @ one), full_matrices=False)
    return np.asarray(one @ directions[sines < _PARALLEL].T)
