"""The covariance of a fit, held in orthonormal coordinates where it is well conditioned."""

import math
from typing import NamedTuple

import numpy as np

NOISE = 1e-14  # of a spread, relative to what it was summed from
_TOUCHES = 1e-10  # a smaller share of an undefined direction is rounding
_TOUCHES_CLUSTERS = 1e-5  # those directions are found less sharply


class Covariance(NamedTuple):
    """The covariance of the effects is root @ root.T, or sigma² times the identity."""

    kind: str
    df: float  # of t and F tests
    sigma: float  # in working units
    root: np.ndarray | None = None
    floor: float = 0.0  # a direction with less spread than this has none
    undefined: np.ndarray | None = None  # columns: directions in which the variance is unknown
    # Scores so large that they cannot pass through the effects: each is a row of working
    # coefficients, in high and low parts. A contrast ends with its product with each of them.
    direct: np.ndarray | None = None
    n_clusters: tuple[int, ...] = ()
    lags: int | None = None
    perfect: bool = False  # the residuals are rounding, so a variance of 0 is real. Not saved.

    @np.errstate(all="ignore")
    def loadings(self, contrasts: np.ndarray) -> np.ndarray:
        """Rows whose products are the covariances of the contrasts."""
        if self.root is None:
            return contrasts * self.sigma
        contrasts, direct = contrasts[:, : len(self.root)], contrasts[:, len(self.root) :]
        loadings, lengths = contrasts @ self.root, length(contrasts)
        noise = NOISE * length(np.abs(contrasts) @ np.abs(self.root))
        if self.n_clusters:  # there, scores have cancelled before they came here
            noise = np.maximum(noise, self.floor * lengths)
        loadings[length(loadings) <= noise] = 0.0
        if direct.shape[1]:
            loadings = np.hstack([loadings, direct])
        if not self.perfect:
            # Residuals that are not all 0 show noise, so a variance of 0 would be false certainty.
            least = 0.0 if self.root.any() else self.floor * lengths
            loadings[(length(loadings) <= least) & (lengths > 0)] = np.nan
        loadings[self.is_undefined(contrasts)] = np.nan
        return loadings

    def is_undefined(self, contrasts: np.ndarray) -> np.ndarray:
        """Which combinations of the effects have a share in an undefined direction."""
        if self.undefined is None:
            return np.zeros(len(contrasts), bool)
        share = _TOUCHES_CLUSTERS if self.n_clusters else _TOUCHES
        return length(contrasts @ self.undefined) > share * length(contrasts)

    @np.errstate(all="ignore")
    def spread(self, contrasts: np.ndarray) -> np.ndarray:
        """The standard error of each row's combination of the effects."""
        if self.root is None:
            return length(contrasts) * self.sigma
        return length(self.loadings(contrasts))

    @np.errstate(all="ignore")
    def wald(self, directions: np.ndarray, gaps: np.ndarray) -> float:
        """χ² for the hypothesis that `directions` miss their values by `gaps`.

        The directions have length 1, and are orthogonal unless the covariance is robust.
        """
        if not len(gaps):
            return 0.0
        if self.root is None:
            return float(np.sum(np.square(gaps / self.sigma)))
        loadings = self.loadings(directions)
        if loadings.shape[1] < len(gaps) or not np.isfinite(loadings).all():
            return math.nan
        from scipy.linalg import qr, solve_triangular

        # Largest first and with pivoting, QR is accurate however unequal the spreads are.
        factor, order = qr(loadings.T[np.argsort(-length(loadings.T))], mode="r", pivoting=True)
        if abs(factor[len(gaps) - 1, -1]) <= self.floor:
            return math.nan
        if self.floor and not self.root.any():
            # The floor is that of the smallest scores. Larger ones are singular at their own size.
            sizes = np.maximum(length(loadings.T), self.floor / NOISE)
            if np.linalg.matrix_rank(loadings / sizes, tol=NOISE) < len(gaps):
                return math.nan
        return float(np.sum(solve_triangular(factor[: len(gaps)], gaps[order], "T") ** 2))


def length(rows: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    if (extreme := (lengths < 1e-140) | (lengths > 1e140)).any():  # squares leave float64's range
        lengths[extreme] = np.hypot.reduce(rows[extreme], axis=1, initial=0.0)
    return lengths
