"""The cluster jackknife, CR3 (Bell and McCaffrey, 2002; MacKinnon, Nielsen and Webb, 2023).

The covariance is Σ δ·δᵀ, where δ is how far the coefficients move when one cluster is left out.
With Q and e the cluster's whitened rows and residuals, that needs no refit:

    δ = (I - QᵀQ)⁻¹·Qᵀe = Qᵀ·(I - QQᵀ)⁻¹·e

The second form is the cheaper for a cluster with fewer rows than columns. Both cancel for a
dominant cluster, one whose QᵀQ has an eigenvalue near 1. The model is refitted without that one.
"""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sumsq.covariance import degenerate, sandwich
from sumsq.covariance.clustered import axes_of_scores, clustered_by, without_nested
from sumsq.covariance.clusters.cluster_blocks import ClusterReader, Coordinates, Whitened
from sumsq.covariance.clusters.cluster_sums import Clustering
from sumsq.covariance.covariance_estimator import COVARIANCES, Solved
from sumsq.covariance.leverage.high_leverage import NEAR_ONE
from sumsq.covariance.leverage.refits import FEW_REFITS, can_refit, refit
from sumsq.covariance.leverage_adjusted import (
    LeverageAdjusted,
    along_axes_if_cancelled,
    with_adjusted_root,
)
from sumsq.covariance.matrix import Covariance
from sumsq.covariance.white import white_meat
from sumsq.design.design import Design
from sumsq.design.roles import Roles
from sumsq.errors import SumsqError
from sumsq.linalg import (
    Block,
    CrossProducts,
    Factorization,
    NoLeverages,
    WhitenedRows,
    Whitener,
    add_by_key,
)
from sumsq.sources.base import Batch

_NULL_LENGTH = 1e4  # of a refit's null vector, so that a share of 1e-9 in it counts
_OUTSIZED = 1e8  # a column's size in one cluster, over its size in the others


@COVARIANCES.register
class Jackknife(LeverageAdjusted):
    name = "CR3"

    def adjusted(self, fit: Solved, covariance: Covariance, clusters: Clustering) -> Covariance:
        if fit.design.formula.has_bar:
            return _of_multipart(fit, covariance, clusters)
        root, dominant = _root(fit.design, clusters, Whitened(fit.factorization.whitener()))
        if len(dominant) > FEW_REFITS:
            return _apart_from_nested(fit, covariance, clusters)
        covariance = _with_refits(fit, with_adjusted_root(covariance, root), clusters, dominant)
        return along_axes_if_cancelled(
            fit, covariance, lambda whitener: _root(fit.design, clusters, Whitened(whitener))[0]
        )

    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        df = min(covariance.n_clusters, default=1) - 1
        return [f"{clustered_by(covariance, roles)} with the jackknife (CR3), and t on {df:,} df."]


def _nested(fit: Solved, clusters: Clustering) -> np.ndarray:
    """A column that is 0 outside one cluster cannot be estimated once that cluster is left out."""
    return degenerate.within_clusters(fit, clusters, sandwich.residual_noise(fit.factorization))


def _refit_without(fit: Solved, clusters: Clustering, number: int) -> Factorization | None:
    return refit(fit, lambda batch: clusters.numbers(batch) != number)


def _with_refits(
    fit: Solved, covariance: Covariance, clusters: Clustering, dominant: Sequence[int]
) -> Covariance:
    """Add each dominant cluster's δ, from a fit without it."""
    if not dominant:
        return covariance
    others = list(filter(None, (_refit_without(fit, clusters, number) for number in dominant)))
    if covariance.undefined is None and any(each.rank < fit.factorization.rank for each in others):
        covariance = without_nested(fit, covariance, clusters, _nested(fit, clusters))
    changes = map(fit.factorization.change_to, others)
    return covariance._replace(changes=functools.reduce(operator.add, changes))


def _apart_from_nested(fit: Solved, covariance: Covariance, clusters: Clustering) -> Covariance:
    """With a dummy for each cluster, all are dominant. In the other directions, few still are."""
    nested, rank = _nested(fit, clusters), fit.factorization.rank
    basis = np.linalg.qr(nested, mode="complete").Q[:, nested.shape[1] :]
    coordinates = _InBasis(fit.factorization.whitener(), basis)
    if _has_outsized_cluster(fit, clusters) or _has_quiet_direction(fit, covariance, coordinates):
        name = clusters.names[0]
        cause = f"the clusters of {name!r} have dummies, and differ too much in noise or in scale"
        remedy = f"Absorb the dummies, as in `y ~ x | {name}`."
        return _by_refits(fit, covariance, clusters, cause, remedy)
    covariance = without_nested(fit, covariance, clusters, nested)
    if not coordinates.rank:
        return with_adjusted_root(covariance, sandwich.zero_root(rank))
    root, dominant = _root(fit.design, clusters, coordinates)
    return _with_refits(fit, with_adjusted_root(covariance, basis @ root), clusters, dominant)


def _has_outsized_cluster(fit: Solved, clusters: Clustering) -> bool:
    """A column that is huge in one cluster would pass for lying within it."""
    residuals = fit.factorization.residual_reader()

    def step(sizes: np.ndarray | None, batch: Batch, block: Block) -> np.ndarray:
        # 1 for a row of the fit, and NaN for any other.
        used = np.concatenate([rows.residuals for rows in residuals(block)]) * 0 + 1
        values = np.vstack([*(np.abs(view.high.T * used) for view in block.views), used])
        sizes = np.zeros((clusters.n_clusters, len(values))) if sizes is None else sizes
        add_by_key(sizes, clusters.numbers(batch), np.ascontiguousarray(values))
        return sizes

    sizes = fit.design.fold_with_batches(step, operator.add)[:, :-2]  # of the predictors
    second, largest = np.sort(sizes, axis=0)[-2:]
    return bool(((largest > _OUTSIZED * second) & (second > 0)).any())


def _has_quiet_direction(fit: Solved, covariance: Covariance, coordinates: "_InBasis") -> bool:
    """Whether the scores in some direction would be lost beside those of a noisy group."""
    if covariance.is_perfect or not coordinates.rank:
        return False
    root = coordinates.basis.T @ white_meat(fit.design, coordinates.whitener).products.root()
    least = sandwich.least_deviation(root, covariance)
    return not sandwich.is_regular(root, least)


def _of_multipart(fit: Solved, covariance: Covariance, clusters: Clustering) -> Covariance:
    """For a formula with a bar: absorbed effects, instruments, or both."""
    from sumsq.covariance.leverage.multipart_jackknife import MultipartJackknife

    remedy = 'Use cov="cluster".'
    try:
        jackknife = MultipartJackknife(fit, clusters)
    except NoLeverages as cause:
        return _by_refits(fit, covariance, clusters, str(cause), remedy)
    root, dominant = jackknife.root(fit.factorization.whitener())
    least = sandwich.least_deviation(root, covariance)
    has_cancelled = not (covariance.is_perfect or sandwich.is_regular(root, least))
    if jackknife.stages and has_cancelled and axes_of_scores(fit, least):
        return _by_refits(fit, covariance, clusters, "the rows differ too much in noise", remedy)

    _require_refits(fit, len(dominant), "many clusters all but decide their own fit", remedy)
    covariance = _with_refits_and_lost_directions(
        fit, with_adjusted_root(covariance, root), clusters, dominant
    )
    if jackknife.stages:
        return covariance
    return along_axes_if_cancelled(fit, covariance, lambda whitener: jackknife.root(whitener)[0])


def _require_refits(fit: Solved, count: int, cause: str, remedy: str) -> None:
    if not can_refit(fit, count):
        raise SumsqError(
            f"CR3 cannot be found here: {cause}, and {count:,} refits would take too long. {remedy}"
        )


def _by_refits(
    fit: Solved, covariance: Covariance, clusters: Clustering, cause: str, remedy: str
) -> Covariance:
    """CR3 by its definition: one refit for each cluster."""
    _require_refits(fit, clusters.n_clusters, cause, remedy)
    covariance = covariance._replace(
        root=sandwich.zero_root(fit.factorization.rank),
        floor=sandwich.residual_noise(fit.factorization),
    )
    return _with_refits_and_lost_directions(fit, covariance, clusters, range(clusters.n_clusters))


def _with_refits_and_lost_directions(
    fit: Solved, covariance: Covariance, clusters: Clustering, numbers: Sequence[int]
) -> Covariance:
    """What is undefined is read from the refits themselves, and not from the whitened rows."""
    from sumsq.linalg.refitting import lost_directions

    lost, changes = [np.empty((fit.factorization.rank, 0))], []
    for number in numbers:
        other = _refit_without(fit, clusters, number)
        lost.append(lost_directions(fit.factorization, other))
        if other is not None:
            changes.append(fit.factorization.change_to(other))
    if changes:
        covariance = covariance._replace(changes=functools.reduce(operator.add, changes))
    return sandwich.without_directions(
        fit,
        covariance,
        _NULL_LENGTH * np.hstack(lost),
        f"without one cluster of {clusters.names[0]!r} they cannot be estimated, since a "
        "predictor or an instrument varies only within it. To test these coefficients, use "
        'smaller clusters or cov="HC1".',
    )


class _InBasis(NamedTuple):
    """The part of the whitened rows that lies in some orthonormal directions."""

    whitener: Whitener
    basis: np.ndarray

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    def read(self, batch: Batch, block: Block) -> Iterator[WhitenedRows]:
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
