"""Cluster-robust errors (Liang and Zeger, 1986), in one or two ways."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from sumsq.covariance import degenerate, sandwich
from sumsq.covariance.clusters.cluster_sums import Clustering, cluster_meats
from sumsq.covariance.covariance_estimator import COVARIANCES, MeatFormula, Solved
from sumsq.covariance.matrix import NOISE, Covariance
from sumsq.covariance.two_way import with_two_way_root
from sumsq.covariance.white import white_meat
from sumsq.design.roles import Roles, described
from sumsq.errors import counted
from sumsq.linalg import PrincipalAxes, Whitener, lengths
from sumsq.statistics import Numeric

P = TypeVar("P", bound=degenerate.Partition)

_CANCELLED_TWO_WAY = 2e-3  # there, squares are subtracted, which loses twice the digits


@COVARIANCES.register
class Clustered(sandwich.Sandwich):
    """The meat is Σ s·sᵀ over the G clusters' summed scores, times G/(G - 1)·(n - 1)/(n - K)."""

    name = "cluster"
    is_usual_for_clusters = True
    cluster_ways = (1, 2)

    def meat_formula(self, roles: Roles) -> MeatFormula | None:
        return MeatFormula(correction, by_cluster=True) if len(roles.clusters) == 1 else None

    def robust(self, fit: Solved, classical: Covariance) -> Covariance:
        ways, roots = _cluster_roots(fit, fit.factorization.whitener(for_meat=True))
        if not fit.factorization.df_resid:
            return classical._replace(n_clusters=tuple(way.n_clusters for way in ways))

        def roots_in(whitener: Whitener) -> list[np.ndarray]:
            return _cluster_roots(fit, whitener)[1]

        return of_summed_scores(fit, classical, ways, roots, roots_in, nested_cause)

    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        df = min(covariance.n_clusters, default=1) - 1
        return [f"{clustered_by(covariance, roles)}, with t on {df:,} df."]


def clustered_by(covariance: Covariance, roles: Roles) -> str:
    """How the note of any clustered covariance begins."""
    ways = " and by ".join(
        f"{described(name)} ({counted(count, 'cluster')})"
        for name, count in zip(roles.clusters, covariance.n_clusters, strict=False)
    )
    return f"Standard errors are clustered by {ways}"


def correction(nobs: Numeric, df_resid: Numeric, clusters: Numeric) -> Numeric:
    """The small-sample factor (n - 1)/(n - K)·G/(G - 1)."""
    return (nobs - 1) / df_resid * clusters / (clusters - 1)


def of_summed_scores(
    fit: Solved,
    classical: Covariance,
    ways: Sequence[P],
    roots: list[np.ndarray],
    roots_in: Callable[[Whitener], list[np.ndarray]],
    cause: Callable[[P], str],
) -> Covariance:
    """A covariance from the roots of each way's meat, and for two ways then of their cells'.

    If a meat is nearly singular, `roots_in` may form them again. `cause` explains a NaN.
    """
    covariance = _from_roots(fit, classical, ways, roots, roots_in, cause)
    if fit.spec.formula.absorbed and not covariance.is_perfect:
        from sumsq.covariance.degenerate_with_effects import within_clusters

        for way in ways:  # after demeaning, the meat does not show what lay within one cluster
            nested = within_clusters(fit, way)
            covariance = sandwich.without_directions(fit, covariance, nested, cause(way))
    return covariance


def _from_roots(
    fit: Solved,
    classical: Covariance,
    ways: Sequence[P],
    roots: list[np.ndarray],
    roots_in: Callable[[Whitener], list[np.ndarray]],
    cause: Callable[[P], str],
) -> Covariance:
    counts = tuple(way.n_clusters for way in ways)
    # Scores that cancel within a cluster leave noise the size of the scores, not of their sum.
    size = max(sandwich.size_of_scores(root, classical) for root in roots)
    covariance = classical._replace(
        df=min(counts) - 1, root=roots[0], floor=NOISE * size, n_clusters=counts
    )
    least = size * (sandwich.CANCELLED if len(ways) == 1 else _CANCELLED_TWO_WAY)
    singular = [
        (way, root)
        for way, root in zip(ways, roots, strict=False)
        if not (classical.is_perfect or sandwich.is_regular(root, least))
    ]
    if not singular and len(ways) == 1:
        return covariance

    has_cancelled, axes = False, None
    for way, root in singular:
        nested = degenerate.within_clusters(fit, way, sandwich.residual_noise(fit.factorization))
        covariance = sandwich.without_directions(fit, covariance, nested, cause(way))
        # The clusters' scores sum to 0, so G of them span at most G - 1 directions.
        most = min(fit.factorization.rank - nested.shape[1], way.n_clusters - 1)
        has_cancelled |= sandwich.rank_above(root, least) < most
    if singular and (has_cancelled or _has_small_variance(fit, covariance, roots, least)):
        axes = axes_of_scores(fit, least)
    if axes:
        roots = roots_in(axes.whitener)
    if len(ways) == 2:
        covariance = with_two_way_root(fit, covariance, roots, axes)
    elif axes:
        covariance = sandwich.along_axes(fit, covariance, axes, roots[0])
    sandwich.warn_of_zeros(fit, covariance)
    return covariance


def require_two_clusters(clusters: Clustering) -> None:
    if clusters.n_clusters < 2:
        raise sandwich.TooFewRows(
            f"Clustered errors need at least 2 clusters, but {clusters.names[0]!r} has only "
            'one in the rows used. Choose another column, or use cov="HC1".'
        )


def _cluster_roots(fit: Solved, whitener: Whitener) -> tuple[list[Clustering], list[np.ndarray]]:
    """The clusters of each way; and the root of the meat for each, and then for two ways' cells."""
    meats = cluster_meats(fit, whitener)
    ways = [clusters for clusters, _ in meats[: len(fit.design.roles.clusters)]]
    for clusters in ways:
        require_two_clusters(clusters)
    nobs = fit.factorization.nobs
    df_resid = max(nobs - fit.parameters(_nested_effects(fit, ways)), 1)
    counts = [clusters.n_clusters for clusters, _ in meats]
    if fit.spec.formula.has_bar:  # fixest gives every meat the factor of the fewest clusters
        counts = [min(counts)] * len(counts)
    roots = [
        meat.root() * math.sqrt(correction(nobs, df_resid, count))
        for (_, meat), count in zip(meats, counts, strict=True)
    ]
    return ways, roots


def _nested_effects(fit: Solved, ways: list[Clustering]) -> list[int]:
    if not fit.spec.formula.absorbed:
        return []
    from sumsq.covariance.clusters.nesting import is_nested

    effects = range(len(fit.spec.formula.absorbed))
    return [k for k in effects if any(is_nested(fit, k, clusters) for clusters in ways)]


def nested_cause(clusters: Clustering) -> str:
    return (
        f"the model fits something that lies within a single cluster of {clusters.names[0]!r}, "
        "such as a dummy for it. Its scores there sum to 0 whatever the noise. "
        'To test these coefficients, use smaller clusters or cov="HC1".'
    )


def without_nested(
    fit: Solved, covariance: Covariance, clusters: Clustering, directions: np.ndarray
) -> Covariance:
    """Make the variance undefined in directions that each lie within one of the clusters."""
    return sandwich.without_directions(fit, covariance, directions, nested_cause(clusters))


def _has_small_variance(
    fit: Solved, covariance: Covariance, roots: list[np.ndarray], least: float
) -> bool:
    directions = fit.factorization.coefficients().directions
    directions = directions[directions.any(axis=1) & ~covariance.is_undefined(directions)]
    return bool((lengths(directions @ np.hstack(roots)) < least).any())


def axes_of_scores(fit: Solved, least: float) -> PrincipalAxes | None:
    """Unless the rows' own scores are very unequal, no other coordinates would do better."""
    root = white_meat(fit.design, fit.factorization.whitener()).products.root()
    return None if sandwich.is_regular(root, least) else fit.factorization.principal_axes(root)
