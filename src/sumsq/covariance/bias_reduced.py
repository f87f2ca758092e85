"""Bias-reduced clustered errors, CR2 (Bell and McCaffrey, 2002; Pustejovsky and Tipton, 2018).

A cluster's raw residuals e have the covariance B = I + Z·J·Zᵀ if the errors have the identity.
leverage/hat_coordinates.py defines Z, J and V; without weights, B = I - QQᵀ and V = Q. The
cluster's score is Vᵀ·A·e with A = B^-½, which undoes B, and the meat is the Gram matrix of those
scores. Weights are not taken for inverse variances.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sumsq.covariance import sandwich
from sumsq.covariance.clustered import clustered_by, without_nested
from sumsq.covariance.clusters.cluster_blocks import (
    ClusterReader,
    ClusterStack,
    Coordinates,
    Whitened,
)
from sumsq.covariance.clusters.cluster_sums import Clustering
from sumsq.covariance.covariance_estimator import COVARIANCES, Solved
from sumsq.covariance.cr2.dominant_clusters import DominantClusters, dominant_clusters
from sumsq.covariance.cr2.satterthwaite import Satterthwaite
from sumsq.covariance.cr2.variance_of_variance import (
    SMALL_EIGENVALUE,
    ByCluster,
    FourthMoments,
    HighLeverage,
    Spectra,
)
from sumsq.covariance.leverage.hat_coordinates import HatCoordinates
from sumsq.covariance.leverage.high_leverage import MOST_ERROR
from sumsq.covariance.leverage_adjusted import (
    LeverageAdjusted,
    along_axes_if_cancelled,
    with_adjusted_root,
)
from sumsq.covariance.matrix import TOUCHES_CLUSTERS, Covariance
from sumsq.design.design import Design
from sumsq.design.roles import Roles
from sumsq.errors import SumsqError
from sumsq.linalg import CrossProducts, NoLeverages, Whitener, lengths

if TYPE_CHECKING:
    from sumsq.covariance.cr2.hat_choice import Hat

_MOST_FLOATS = 1 << 26  # that the degrees of freedom may keep
_MOST_CONDITION = 1e5  # of the weighted coordinates
_LARGE_EIGENVALUE = 1e3  # of B: a larger one's rounding would reach the small ones
_MIXED = 1e-6  # a dominant cluster's score spoils the digits of one that is this much smaller
_NO_HIGH_LEVERAGE = HighLeverage([], np.empty((0, 0)))


@COVARIANCES.register
class BiasReduced(LeverageAdjusted):
    name = "CR2"
    small_sample = Satterthwaite

    def adjusted(self, fit: Solved, covariance: Covariance, clusters: Clustering) -> Covariance:
        rank = fit.factorization.rank
        if not fit.design.formula.absorbed:
            return self._with_hat(
                fit, covariance, clusters, lambda q: HatCoordinates(fit.design, q, rank)
            )
        from sumsq.covariance.cr2.hat_choice import absorbed_hats

        try:
            *earlier, last = absorbed_hats(fit, clusters)
            for hat_of in earlier:
                with contextlib.suppress(NoLeverages):
                    return self._with_hat(fit, covariance, clusters, hat_of)
            return self._with_hat(fit, covariance, clusters, last)
        except NoLeverages as cause:
            raise SumsqError(f'CR2 cannot be found here: {cause}. Use cov="CR3".') from None

    def _with_hat(
        self,
        fit: Solved,
        covariance: Covariance,
        clusters: Clustering,
        hat_of: Callable[[Coordinates], "Hat"],
    ) -> Covariance:
        def adjustment_in(whitener: Whitener) -> _Adjustment:
            return _Adjustment(fit.design, clusters, hat_of(Whitened(whitener)))

        adjustment = adjustment_in(fit.factorization.whitener())
        if adjustment.hat.condition > _MOST_CONDITION:
            return _all_undefined(fit, covariance)

        summed = _by_cluster if _is_smaller_by_cluster(adjustment) else _by_moments
        meat, tests = summed(adjustment)
        covariance = with_adjusted_root(covariance._replace(small_sample=tests), meat.root)
        covariance = along_axes_if_cancelled(
            fit, covariance, lambda whitener: adjustment_in(whitener).meat().root
        )
        if meat.dominant is None:
            return covariance
        if covariance.changes is not None:
            scores = meat.dominant.scores @ adjustment.hat.to_effects.T
            covariance = covariance._replace(
                floor=max(covariance.floor, _MIXED * lengths(scores).max())
            )
        return _without_undefined(fit, covariance, clusters, meat.dominant)

    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        start = clustered_by(covariance, roles)
        return [f"{start} and bias-reduced (CR2), with t on Satterthwaite's df."]


def _all_undefined(fit: Solved, covariance: Covariance) -> Covariance:
    rank = fit.factorization.rank
    covariance = with_adjusted_root(covariance._replace(df=math.nan), sandwich.zero_root(rank))
    cause = 'the weights are too unequal for CR2 to keep its digits. Use cov="CR3".'
    return sandwich.without_directions(fit, covariance, np.eye(rank), cause)


def _without_undefined(
    fit: Solved, covariance: Covariance, clusters: Clustering, dominant: DominantClusters
) -> Covariance:
    # At this length, a direction makes a combination undefined where the error would be too large.
    length = TOUCHES_CLUSTERS / MOST_ERROR
    covariance = without_nested(fit, covariance, clusters, length * dominant.nested.T)
    return sandwich.without_directions(
        fit,
        covariance,
        length * dominant.inexact[lengths(dominant.inexact) > MOST_ERROR].T,
        f"a cluster of {clusters.names[0]!r} has a leverage too near 1 for CR2 to keep its "
        'digits. Look for an outlier or a huge weight, or use cov="CR3".',
    )


class _Meat(NamedTuple):
    root: np.ndarray
    dominant: DominantClusters | None


class _Adjusted(NamedTuple):
    """Some clusters that are not dominant."""

    stack: ClusterStack
    matrices: np.ndarray  # A, in the stack's form


class _Adjustment(NamedTuple):
    design: Design
    clusters: Clustering
    hat: "Hat"

    @property
    def reader(self) -> ClusterReader:
        return ClusterReader(self.clusters, self.hat)

    def meat(self, keep: Callable[[_Adjusted], None] = lambda _: None) -> _Meat:
        """`keep` is shown each cluster that is not dominant."""
        hat, products, numbers = self.hat, CrossProducts(self.hat.reported), list[int]()
        for stack in self.reader.stacks(self.design):
            largest = 1 + stack.squares(slice(hat.fitted, None))  # a bound on B's eigenvalues
            is_dominant = stack.has_leverage_above(1 - SMALL_EIGENVALUE, hat.fitted)
            is_dominant |= largest > _LARGE_EIGENVALUE
            if is_dominant.any():
                numbers += stack.numbers[is_dominant].tolist()
                stack, largest = stack.take(~is_dominant), largest[~is_dominant]
            if len(stack.numbers):
                matrices = _inverse_roots(_plus_identity(stack.hats(hat.signs)), largest)
                products.add(stack.sums(matrices @ stack.values[..., -1:])[:, : hat.reported, 0].T)
                keep(_Adjusted(stack, matrices))
        dominant = None
        if numbers:
            if not isinstance(hat, HatCoordinates):
                raise NoLeverages(
                    "the weights vary within many nested levels, and a cluster has very unequal "
                    "weights or all but decides a coefficient or an effect"
                )
            dominant = dominant_clusters(*self.reader.roots(self.design, numbers), hat)
            products.add(dominant.scores.T)
        return _Meat(hat.to_effects @ products.root(), dominant)


def _plus_identity(stack: np.ndarray) -> np.ndarray:
    return stack + np.eye(stack.shape[-1])


def _inverse_roots(matrices: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """B^-½ for a stack, by the Newton-Schulz iteration. B's eigenvalues lie in (0, largest].

    Most B are near the identity, and take two or three steps. And unlike eigenvectors, products
    keep the digits of an entry near 0, so a noisy group does not leak into a quiet one.
    """
    identity, scale = np.eye(matrices.shape[-1]), largest[:, None, None]
    root = matrices / scale
    shortfall = identity - root
    inverse = step = identity + shortfall / 2
    while np.abs(shortfall).max() > 1e-9:  # each step squares it
        root = root @ step
        shortfall = identity - inverse @ root
        step = identity + shortfall / 2
        inverse = step @ inverse
    return inverse / np.sqrt(scale)


# What the degrees of freedom need


def _is_smaller_by_cluster(adjustment: _Adjustment) -> bool:
    hat = adjustment.hat
    by_cluster, by_moments = adjustment.reader.floats().sum(), (hat.reported * hat.rank) ** 2
    if (floats := min(by_cluster, by_moments)) > _MOST_FLOATS:
        raise SumsqError(
            f"With {hat.fitted:,} columns and {adjustment.clusters.n_clusters:,} clusters, CR2 "
            f"would keep {int(floats) >> 17:,} MB for its degrees of freedom, and the limit is "
            f'{_MOST_FLOATS >> 17} MB. Use fewer columns, or cov="CR3".'
        )
    return bool(by_cluster < by_moments)


def _by_cluster(adjustment: _Adjustment) -> tuple[_Meat, Satterthwaite]:
    hat, ordinary = adjustment.hat, list[Spectra]()

    def keep(adjusted: _Adjusted) -> None:
        rows = adjusted.stack.rows()
        eigenvalues, vectors = np.linalg.eigh(_plus_identity(rows * hat.signs @ rows.mT))
        ordinary.append(Spectra(vectors.mT @ rows, eigenvalues**-0.5))

    meat, high = adjustment.meat(keep), _NO_HIGH_LEVERAGE
    if meat.dominant:
        ordinary += _stacked(meat.dominant.ordinary)
        high = meat.dominant.high
    variance = ByCluster(hat.signs_between, ordinary, high)
    return meat, Satterthwaite(hat.to_effects, variance.mean(hat.reported), variance)


def _stacked(clusters: list[Spectra]) -> Iterator[Spectra]:
    """Those of one size together."""

    def size(spectra: Spectra) -> int:
        return spectra.gains.shape[1]

    for _, alike in itertools.groupby(sorted(clusters, key=size), size):
        yield Spectra(*map(np.concatenate, zip(*alike, strict=True)))


def _by_moments(
    adjustment: _Adjustment, high: HighLeverage = _NO_HIGH_LEVERAGE
) -> tuple[_Meat, Satterthwaite]:
    hat = adjustment.hat
    moments = FourthMoments(hat.signs_between, hat.reported, high)

    def keep(adjusted: _Adjusted) -> None:
        for start in range(0, len(adjusted.matrices), moments.clusters_at_once):
            part = slice(start, start + moments.clusters_at_once)
            stack = adjusted.stack.take(part)
            v = stack.values[..., : hat.reported]
            moments.add(
                stack.sums(v)[:, : hat.reported], stack.sums(adjusted.matrices[part] @ v).mT
            )

    meat = adjustment.meat(keep)
    if meat.dominant:
        if meat.dominant.high.clusters and not high.clusters:
            return _by_moments(adjustment, meat.dominant.high)  # to pair them with all the others
        for spectra in _stacked(meat.dominant.ordinary):
            moments.add_spectra(spectra)
    return meat, Satterthwaite(hat.to_effects, moments.mean, moments.form())
