"""A covariance as that of the effects Qᵀy, where it is well conditioned."""

import math
from typing import NamedTuple

import numpy as np

from sumsq.covariance.small_sample import FTest, SmallSampleTests
from sumsq.linalg import CoefficientChanges, Combinations, lengths

NOISE = 1e-14  # of a standard deviation, relative to what it was summed from
_TOUCHES = 1e-10  # a smaller share of an undefined direction is rounding
TOUCHES_CLUSTERS = 1e-5  # the same with clusters, whose directions are less accurate


class Covariance(NamedTuple):
    """σ² times the identity; or if it is robust, root·rootᵀ plus δ·δᵀ for each of `changes`."""

    df: float  # of t and F tests, unless `small_sample` gives each its own
    sigma: float
    root: np.ndarray | None = None
    changes: CoefficientChanges | None = None
    floor: float = 0.0  # standard deviations below this are rounding, and count as 0
    undefined: np.ndarray | None = None  # columns: directions in which the variance is unknown
    clipping: np.ndarray | None = None  # a root of what was added to remove negative eigenvalues
    n_clusters: tuple[int, ...] = ()
    is_perfect: bool = False  # the residuals are only rounding, so a variance of 0 is real
    small_sample: SmallSampleTests | None = None

    def df_t(self, combinations: Combinations) -> np.ndarray:
        """The degrees of freedom of each combination's t."""
        directions = combinations.directions
        df = np.full(len(directions), self.df, float)
        if self.small_sample is not None:
            is_undefined = self.is_undefined(directions)
            varies = directions.any(axis=1) & ~is_undefined
            df[varies] = self.small_sample.df_t(directions[varies])
            df[is_undefined] = np.nan
        return df

    def f_test(self, chi2: float, combinations: Combinations) -> FTest:
        """The joint test of the combinations, given their `wald` statistic."""
        if self.small_sample is None:
            return FTest(chi2 / len(combinations.values), self.df)
        if math.isnan(chi2):
            return FTest(math.nan, math.nan)
        return self.small_sample.f_test(chi2, combinations.directions)

    def se_ratio(self, combinations: Combinations) -> np.ndarray:
        """Each combination's standard error, over its unscaled one."""
        if self.root is None:
            return np.full(len(combinations.values), self.sigma)
        return lengths(self.loadings(combinations))

    @np.errstate(all="ignore")
    def loadings(self, combinations: Combinations) -> np.ndarray:
        """Rows whose products are the combinations' covariances. NaN where that is unknown."""
        directions = combinations.directions
        if self.root is None:
            return directions * self.sigma
        loadings = directions @ self.root
        is_rounding = lengths(loadings) <= self._rounding(directions, self.root)
        is_regular = self.changes is self.clipping is self.undefined is None
        if is_regular and not np.count_nonzero(is_rounding):
            return loadings
        loadings[is_rounding] = 0.0
        if self.changes is not None:
            loadings = np.hstack([loadings, combinations.moves])
        unknown = self.is_undefined(directions)
        if not self.is_perfect:
            # Residuals that are not all 0 show noise, so a variance of 0 would be false certainty.
            is_void = lengths(loadings) <= self._counts_as_zero(directions, self.root)
            unknown |= is_void & directions.any(axis=1)
        loadings[unknown] = np.nan
        return loadings

    def _rounding(self, directions: np.ndarray, root: np.ndarray) -> np.ndarray:
        """How much of directions · root may be left over from terms that cancel."""
        rounding = NOISE * lengths(np.abs(directions) @ np.abs(root))
        # Within clusters, scores have already cancelled before they reach the root.
        return np.maximum(rounding, self.floor) if self.n_clusters else rounding

    def _counts_as_zero(self, directions: np.ndarray, root: np.ndarray) -> np.ndarray | float:
        """The largest standard deviation that stands for a variance of 0 or less."""
        if self.clipping is not None:  # this much was added when the eigenvalues were raised to 0
            return lengths(directions @ self.clipping)
        return 0.0 if root.any() else self.floor  # `changes` alone have not met `_rounding`

    def is_undefined(self, directions: np.ndarray) -> np.ndarray:
        """Which directions have a share in an undefined one."""
        if self.undefined is None:
            return np.zeros(len(directions), bool)
        share = TOUCHES_CLUSTERS if self.n_clusters else _TOUCHES
        return lengths(directions @ self.undefined) > share

    def also_undefined(self, directions: np.ndarray) -> "Covariance":
        if self.undefined is not None:
            directions = np.hstack([self.undefined, directions])
        return self._replace(undefined=directions)

    @np.errstate(all="ignore")
    def wald(self, combinations: Combinations) -> float:
        """χ² = vᵀV⁻¹v for the hypothesis that the combinations are 0.

        Unless the covariance is robust, their directions must be orthogonal.
        """
        values, count = combinations.values, len(combinations.values)
        if self.root is None or not count:
            return float(np.sum(np.square(values / self.sigma)))
        loadings = self.loadings(combinations)
        is_finite = np.isfinite(loadings).all() and np.isfinite(values).all()
        if loadings.shape[1] < count or not is_finite:
            return math.nan
        from scipy.linalg import qr, solve_triangular

        # Largest first and with pivoting, QR is accurate however unequal the loadings are.
        sizes = lengths(loadings.T)
        r, order = qr(loadings.T[np.argsort(-sizes)], mode="r", pivoting=True)
        if abs(r[count - 1, -1]) <= self.floor:
            return math.nan
        if self.floor and not self.root.any():
            # The floor is that of the smallest scores. Larger ones are singular at their own size.
            relative = loadings / np.maximum(sizes, self.floor / NOISE)
            if np.linalg.matrix_rank(relative, tol=NOISE) < count:
                return math.nan
        return float(np.sum(solve_triangular(r[:count], values[order], "T") ** 2))
