"""What the covariances share that adjust each cluster's residuals for its leverage."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from sumsq.covariance import sandwich
from sumsq.covariance.clustered import axes_of_scores, require_two_clusters
from sumsq.covariance.clusters.cluster_sums import Clustering, count_clusters
from sumsq.covariance.covariance_estimator import Solved
from sumsq.covariance.matrix import NOISE, Covariance
from sumsq.linalg import Whitener


class LeverageAdjusted(sandwich.Sandwich):
    cluster_ways = (1,)
    needs_leverages = True

    @abstractmethod
    def adjusted(self, fit: Solved, covariance: Covariance, clusters: Clustering) -> Covariance:
        """Give the covariance its root. It has its count of clusters, and G - 1 df."""

    def robust(self, fit: Solved, classical: Covariance) -> Covariance:
        (clusters,) = count_clusters(fit)
        require_two_clusters(clusters)
        covariance = classical._replace(n_clusters=(clusters.n_clusters,))
        if not fit.factorization.df_resid:
            return covariance
        covariance = self.adjusted(fit, covariance._replace(df=clusters.n_clusters - 1), clusters)
        sandwich.warn_of_zeros(fit, covariance)
        return covariance


def with_adjusted_root(covariance: Covariance, root: np.ndarray) -> Covariance:
    """Adjusted scores may cancel, so the noise floor follows their size, and not the root's."""
    return covariance._replace(root=root, floor=NOISE * sandwich.size_of_scores(root, covariance))


def along_axes_if_cancelled(
    fit: Solved, covariance: Covariance, root_in: Callable[[Whitener], np.ndarray]
) -> Covariance:
    """A quiet group's variance is lost beside a noisy one's, unless the two are summed apart."""
    assert covariance.root is not None
    least = sandwich.least_deviation(covariance.root, covariance)
    if covariance.is_perfect or sandwich.is_regular(covariance.root, least):
        return covariance
    if (axes := axes_of_scores(fit, least)) is None:
        return covariance
    return sandwich.along_axes(fit, covariance, axes, root_in(axes.whitener))
