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
from sumsq.covariance.cluster_blocks import ClusterReader, Coordinates
from sumsq.covariance.cluster_sums import Clustering
from sumsq.covariance.clustered import without_nested
from sumsq.covariance.covariance_estimator import COVARIANCES, Solved
from sumsq.covariance.high_leverage import NEAR_ONE
from sumsq.covariance.leverage_adjusted import LeverageAdjusted, along_axes_if_cancelled, with_root
from sumsq.covariance.matrix import Covariance
from sumsq.design.design import Design
from sumsq.design.reader import Roles, described
from sumsq.errors import counted
from sumsq.linalg import (
    Aliasing,
    Block,
    CrossProducts,
    Factorization,
    WhitenedRows,
    Whitener,
)
from sumsq.sources.filtered import Filtered

_MOST_REFITS = 16


@COVARIANCES.register
class Jackknife(LeverageAdjusted):
    name = "CR3"

    def adjusted(self, fit: Solved, covariance: Covariance, clusters: Clustering) -> Covariance:
        root, dominant = _root(fit.design, clusters, fit.factorization.whitener())
        if len(dominant) > _MOST_REFITS:
            return _apart_from_nested(fit, covariance, clusters)
        covariance = _with_refits(fit, with_root(covariance, root), clusters, dominant)
        return along_axes_if_cancelled(
            fit, covariance, lambda whitener: _root(fit.design, clusters, whitener)[0]
        )

    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        count = min(covariance.n_clusters, default=1)
        return [
            f"Standard errors are clustered by {described(roles.clusters[0])} "
            f"({counted(count, 'cluster')}) with the jackknife (CR3), and t on {count - 1:,} df."
        ]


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
        return with_root(covariance, sandwich.zero_root(rank))
    basis = np.linalg.qr(nested, mode="complete").Q[:, nested.shape[1] :]
    root, dominant = _root(fit.design, clusters, _InBasis(fit.factorization.whitener(), basis))
    return _with_refits(fit, with_root(covariance, basis @ root), clusters, dominant)


class _InBasis(NamedTuple):
    """The part of the whitened rows that lies in some orthonormal directions."""

    whitener: Whitener
    basis: np.ndarray

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    def __call__(self, block: Block) -> Iterator[WhitenedRows]:
        for rows in self.whitener(block):
            yield rows._replace(whitened=self.basis.T @ rows.whitened)


def _root(
    design: Design, clusters: Clustering, coordinates: Coordinates
) -> tuple[np.ndarray, list[int]]:
    """A root of Σ δ·δᵀ, and the dominant clusters, which it leaves out."""
    meat, dominant = CrossProducts(coordinates.rank), list[int]()
    for stack in ClusterReader(clusters, coordinates).stacks(design):
        is_dominant = stack.has_leverage_above(1 - NEAR_ONE, coordinates.rank)
        if is_dominant.any():
            dominant += stack.numbers[is_dominant].tolist()
            stack = stack.take(~is_dominant)
        if len(stack.numbers):
            hats = stack.hats()
            solved = np.linalg.solve(np.eye(hats.shape[1]) - hats, stack.values[..., -1:])
            meat.add(stack.sums(solved)[..., 0].T)
    return meat.root(), dominant
