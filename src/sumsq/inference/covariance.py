"""The covariance of a fit, held in orthonormal coordinates where it is well conditioned."""

import math
from typing import NamedTuple

import numpy as np

_TOUCHES = 1e-10  # a smaller share of an undefined direction is rounding


class Covariance(NamedTuple):
    """The covariance of the effects is root @ root.T, or sigma² times the identity."""

    kind: str
    df: float  # of t and F tests
    sigma: float  # in working units
    root: np.ndarray | None = None
    floor: float = 0.0  # a spread below this, per unit of length, is rounding noise
    undefined: np.ndarray | None = None  # columns: directions in which the variance is unknown
    n_clusters: tuple[int, ...] = ()
    lags: int | None = None

    def loadings(self, contrasts: np.ndarray) -> np.ndarray:
        """Rows whose products are the covariances of the contrasts."""
        if self.root is None:
            return contrasts * self.sigma
        loadings, lengths = contrasts @ self.root, length(contrasts)
        loadings[length(loadings) <= self.floor * lengths] = 0.0
        if self.undefined is not None:
            loadings[length(contrasts @ self.undefined) > _TOUCHES * lengths] = np.nan
        return loadings

    def spread(self, contrasts: np.ndarray) -> np.ndarray:
        """The standard error of each row's combination of the effects."""
        if self.root is None:
            return length(contrasts) * self.sigma
        return length(self.loadings(contrasts))

    def wald(self, directions: np.ndarray, gaps: np.ndarray) -> float:
        """χ² for the hypothesis that orthonormal `directions` miss their values by `gaps`."""
        if not len(gaps):
            return 0.0
        if self.root is None:
            with np.errstate(all="ignore"):
                return float(np.sum(np.square(gaps / self.sigma)))
        loadings = self.loadings(directions)
        if loadings.shape[1] < len(gaps) or not np.isfinite(loadings).all():
            return math.nan
        turn, spreads, _ = np.linalg.svd(loadings, full_matrices=False)
        return float(np.sum((gaps @ turn / spreads) ** 2)) if spreads[-1] > self.floor else math.nan


def length(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))
