"""The cluster jackknife, CR3 (Bell and McCaffrey, 2002; MacKinnon, Nielsen and Webb, 2023).

The covariance is Σ δ·δᵀ, where δ is how far the coefficients move when one cluster is left out.
With Q and e the cluster's whitened rows and residuals, that needs no refit:

    δ = (I - QᵀQ)⁻¹·Qᵀe = Qᵀ·(I - QQᵀ)⁻¹·e

The second form is the cheaper for a cluster with fewer rows than columns. Both cancel for a
dominant cluster, one whose QᵀQ has an eigenvalue near 1. The model is refitted without that one.
"""

import functools
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sumsq.covariance import degenerate, sandwich
from sumsq.covariance.cluster_sums import Clustering, count_clusters
from sumsq.covariance.clustered import axes_of_scores, require_two_clusters, without_nested
from sumsq.covariance.covariance_estimator import COVARIANCES, Solved
from sumsq.covariance.high_leverage import NEAR_ONE
from sumsq.covariance.matrix import NOISE, Covariance
from sumsq.design.design import Design
from sumsq.design.reader import Roles, described
from sumsq.errors import counted
from sumsq.linalg import (
    Aliasing,
    Block,
    CrossProducts,
    Factorization,
    Whitener,
)
from sumsq.sources.base import Batch
from sumsq.sources.filtered import Filtered

_FLOATS_PER_PASS = 1 << 23
_FLOATS_PER_CLUSTER = 32  # a pass may also hold this many for each, which bounds the passes' number
_MOST_REFITS = 16


@COVARIANCES.register
class Jackknife(sandwich.Sandwich):
    name = "CR3"
    cluster_ways = (1,)

    def robust(self, fit: Solved, classical: Covariance) -> Covariance:
        (clusters,) = count_clusters(fit)
        require_two_clusters(clusters)
        covariance = classical._replace(n_clusters=(len(clusters.keys),))
        if not fit.factorization.df_resid:
            return covariance
        covariance = covariance._replace(df=len(clusters.keys) - 1)

        root, dominant = _root(fit.design, _ClusterRows(clusters, fit.factorization.whitener()))
        if len(dominant) > _MOST_REFITS:
            covariance = _apart_from_nested(fit, covariance, clusters)
        else:
            covariance = _with_refits(fit, _with_root(covariance, root), clusters, dominant)
            covariance = _along_axes_if_cancelled(fit, covariance, clusters, root)
        sandwich.warn_of_zeros(fit, covariance)
        return covariance

    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        count = min(covariance.n_clusters, default=1)
        return [
            f"Standard errors are clustered by {described(roles.clusters[0])} "
            f"({counted(count, 'cluster')}) with the jackknife (CR3), and t on {count - 1:,} df."
        ]


def _with_root(covariance: Covariance, root: np.ndarray) -> Covariance:
    return covariance._replace(root=root, floor=NOISE * sandwich.size_of_scores(root, covariance))


def _nested(fit: Solved, clusters: Clustering) -> np.ndarray:
    """A column that is 0 outside one cluster cannot be estimated once that cluster is left out."""
    return degenerate.within_clusters(fit, clusters, sandwich.residual_noise(fit.factorization))


def _with_refits(
    fit: Solved, covariance: Covariance, clusters: Clustering, dominant: list[int]
) -> Covariance:
    if not dominant:
        return covariance
    refits = [_refit_without(fit, clusters, number) for number in dominant]
    if covariance.undefined is None and any(each.rank < fit.factorization.rank for each in refits):
        covariance = without_nested(fit, covariance, clusters, _nested(fit, clusters))
    changes = map(fit.factorization.change_to, refits)
    return covariance._replace(changes=functools.reduce(operator.add, changes))


def _refit_without(fit: Solved, clusters: Clustering, number: int) -> Factorization:
    reader, source = fit.design.reader, fit.design.source
    others = Filtered(source, reader.wanted, lambda batch: clusters.numbers(batch) != number)
    design = Design(reader, others, fit.design.threads)
    aliasing = Aliasing.MINIMUM_NORM if fit.factorization.is_minimum_norm else Aliasing.DROP
    moments, _ = design.moments()
    return design.problem(fit.spec, moments, aliasing).solve()


def _apart_from_nested(fit: Solved, covariance: Covariance, clusters: Clustering) -> Covariance:
    """With a dummy for each cluster, all are dominant. In the other directions, few still are."""
    nested, rank = _nested(fit, clusters), fit.factorization.rank
    covariance = without_nested(fit, covariance, clusters, nested)
    if nested.shape[1] == rank:
        return _with_root(covariance, sandwich.zero_root(rank))
    basis = np.linalg.qr(nested, mode="complete").Q[:, nested.shape[1] :]
    root, dominant = _root(fit.design, _ClusterRows(clusters, fit.factorization.whitener(), basis))
    return _with_refits(fit, _with_root(covariance, basis @ root), clusters, dominant)


def _along_axes_if_cancelled(
    fit: Solved, covariance: Covariance, clusters: Clustering, root: np.ndarray
) -> Covariance:
    """A quiet group's variance is lost beside a noisy one's, unless the two are summed apart."""
    least = sandwich.CANCELLED * sandwich.size_of_scores(root, covariance)
    if covariance.is_perfect or sandwich.is_regular(root, least):
        return covariance
    if (axes := axes_of_scores(fit, least)) is None:
        return covariance
    root, _ = _root(fit.design, _ClusterRows(clusters, axes.whitener))
    return sandwich.along_axes(fit, covariance, axes, root)


class _Rows(NamedTuple):
    clusters: np.ndarray  # the number of each row's
    values: np.ndarray  # [Q e]

    def by_size(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The clusters of one size at a time: their numbers, and their rows as a stack."""
        order = np.argsort(self.clusters, kind="stable")
        starts = np.flatnonzero(np.diff(self.clusters[order], prepend=-1))
        sizes = np.diff(starts, append=len(order))
        for size in np.unique(sizes):
            rows = order[starts[sizes == size, None] + np.arange(size)]
            yield self.clusters[rows[:, 0]], self.values[rows]


class _ClusterRows(NamedTuple):
    """Reads the whitened rows of some clusters, and keeps only their part in `basis` if given."""

    clusters: Clustering
    whitener: Whitener
    basis: np.ndarray | None = None

    @property
    def width(self) -> int:
        return self.whitener.rank if self.basis is None else self.basis.shape[1]

    def read(self, chosen: np.ndarray, batch: Batch, block: Block) -> Iterator[_Rows]:
        numbers = self.clusters.numbers(batch)
        if len(chosen) < len(self.clusters.keys):
            wanted = np.flatnonzero(np.isin(numbers, chosen))
            numbers, block = numbers[wanted], block.take(wanted)
        if not block.rows:
            return
        for rows in self.whitener(block):
            q = rows.whitened if self.basis is None else self.basis.T @ rows.whitened
            values = rows.used_only(np.vstack([q, rows.residuals]))
            yield _Rows(rows.used_only(numbers[rows.rows]), values.T)


class _Changes(NamedTuple):
    deltas: np.ndarray  # a row for each cluster, which is 0 for a dominant one
    dominant: np.ndarray  # their numbers


def _root(design: Design, cluster_rows: _ClusterRows) -> tuple[np.ndarray, list[int]]:
    """A root of Σ δ·δᵀ, and the dominant clusters, which it leaves out."""
    width, sizes = cluster_rows.width, cluster_rows.clusters.sizes
    meat, dominant = CrossProducts(width), list[int]()
    floats = np.minimum(sizes, width) * (width + 1)
    most = max(_FLOATS_PER_PASS, _FLOATS_PER_CLUSTER * len(sizes))
    for is_kind, changes_of in ((sizes <= width, _of_small), (sizes > width, _of_large)):
        numbers = np.flatnonzero(is_kind)
        passes = np.cumsum(floats[numbers]) // most
        for turn in np.unique(passes):
            for changes in changes_of(design, cluster_rows, numbers[passes == turn]):
                meat.add(changes.deltas.T)
                dominant += changes.dominant.tolist()
    return meat.root(), dominant


def _of_small(design: Design, cluster_rows: _ClusterRows, chosen: np.ndarray) -> Iterator[_Changes]:
    def collect(found: list[_Rows] | None, batch: Batch, block: Block) -> list[_Rows]:
        return [*(found or []), *cluster_rows.read(chosen, batch, block)]

    found = design.fold_with_batches(collect, operator.add)
    rows = _Rows(np.concatenate([r.clusters for r in found]), np.vstack([r.values for r in found]))
    for numbers, stack in rows.by_size():
        q, e = stack[..., :-1], stack[..., -1:]
        solved, is_dominant = _solve(q @ q.mT, e)
        yield _Changes((q.mT @ solved)[..., 0], numbers[is_dominant])


def _of_large(design: Design, cluster_rows: _ClusterRows, chosen: np.ndarray) -> Iterator[_Changes]:
    def add(sums: np.ndarray | None, batch: Batch, block: Block) -> np.ndarray:
        """Qᵀ·[Q e] for each cluster."""
        if sums is None:
            sums = np.zeros((len(chosen), cluster_rows.width, cluster_rows.width + 1))
        for rows in cluster_rows.read(chosen, batch, block):
            for numbers, stack in rows.by_size():
                sums[np.searchsorted(chosen, numbers)] += stack[..., :-1].mT @ stack
        return sums

    sums = design.fold_with_batches(add, operator.add)
    solved, is_dominant = _solve(sums[..., :-1], sums[..., -1:])
    yield _Changes(solved[..., 0], chosen[is_dominant])


def _solve(hats: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(I - H)⁻¹·t for a stack of each, and which H have an eigenvalue near 1. Those give 0."""
    # The largest eigenvalue is at most the trace, and all the traces add up to the rank.
    candidates = np.flatnonzero(np.trace(hats, axis1=1, axis2=2) > 0.5)
    is_dominant = np.zeros(len(hats), bool)
    is_dominant[candidates] = np.linalg.eigvalsh(hats[candidates])[:, -1] > 1 - NEAR_ONE
    identity = np.eye(hats.shape[1])
    complements = identity - hats
    complements[is_dominant] = identity
    solved = np.linalg.solve(complements, targets)
    solved[is_dominant] = 0.0
    return solved, is_dominant
