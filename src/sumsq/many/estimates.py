"""The statistics of many fits, as `Estimate` has those of one."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sumsq import statistics
from sumsq.covariance import CovarianceEstimator
from sumsq.inference.estimate import frozen
from sumsq.linalg.stacked import Solutions, StackModel


class SingleFits(NamedTuple):
    """The statistics of the fits that were made singly, which a stack's sums would not give."""

    fits: np.ndarray
    t: np.ndarray
    df_t: np.ndarray
    r2: np.ndarray
    adj_r2: np.ndarray
    sigma: np.ndarray


class Estimates:
    """The formulas are in statistics.py. Each array is made when it is first asked for."""

    def __init__(
        self,
        solutions: Solutions,
        singles: SingleFits,
        cov: CovarianceEstimator,
        not_estimable: np.ndarray | None,
        model: StackModel,
    ) -> None:
        self.solutions, self._singles, self._model = solutions, singles, model
        self._cov, self._not_estimable = cov, not_estimable
        self.coef, self.se = self._shown(solutions.coef), self._shown(solutions.se)
        self.nobs = frozen(solutions.nobs)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Estimates, (
            self.solutions,
            self._singles,
            self._cov,
            self._not_estimable,
            self._model,
        )

    def _shown(self, values: np.ndarray) -> np.ndarray:
        if self._not_estimable is not None:
            values = np.where(self._not_estimable, np.nan, values)
        return frozen(values)

    @cached_property
    def r2(self) -> np.ndarray:
        with np.errstate(all="ignore"):  # the sums of a fit that was made singly may be infinite
            r2 = statistics.r_squared(self.solutions.mss, self.solutions.rss)
        r2[self._singles.fits] = self._singles.r2
        return frozen(r2)

    @cached_property
    def adj_r2(self) -> np.ndarray:
        solutions = self.solutions
        df_model = solutions.nobs - self._df_sigma - self._model.has_intercept
        with np.errstate(all="ignore"):
            adj_r2 = statistics.adjusted_r_squared(
                solutions.mss, solutions.rss, df_model, self._df_sigma
            )
        adj_r2[self._singles.fits] = self._singles.adj_r2
        return frozen(adj_r2)

    @cached_property
    def sigma(self) -> np.ndarray:
        sigma = self.solutions.residual_norm / np.sqrt(self._df_sigma)
        sigma[self._singles.fits] = self._singles.sigma
        return frozen(sigma)

    @cached_property
    def _df_sigma(self) -> np.ndarray:
        """The residual degrees of freedom: NaN where there are none, as with a penalty."""
        if not self._model.has_errors:
            return np.full(len(self.nobs), np.nan)
        return statistics.positive(self.solutions.df_resid)

    @cached_property
    def t(self) -> np.ndarray:
        t, perfect = statistics.t_statistic(self.coef, self.se), self.solutions.perfect
        gaps = self.coef[perfect.fits] / perfect.unscaled_se
        is_noise = statistics.is_noise(
            gaps, perfect.rss[:, None], perfect.response_rounding[:, None]
        )
        t[perfect.fits] = np.where(is_noise, np.nan, t[perfect.fits])
        t[self._singles.fits] = self._singles.t
        return frozen(t)

    @cached_property
    def p(self) -> np.ndarray:
        return frozen(statistics.p_value(self.t, self.df_t))

    def conf_int(self, level: float) -> np.ndarray:
        return statistics.confidence_limits(self.coef, self.se, self.df_t, level)

    @cached_property
    def df_t(self) -> np.ndarray:
        """Of each fit's t: a single column, unless it differs between coefficients."""
        if self._cov.errors_are_known:
            return np.full((len(self.nobs), 1), math.inf)
        df_t = self.solutions.df_t
        df = statistics.positive(self.solutions.df_resid if df_t is None else df_t)[:, None]
        if self._cov.small_sample is not None:
            df = df.repeat(self.coef.shape[1], axis=1)
        if self._singles.df_t.size:  # "y ~ 1 | firm" has no coefficients
            df[self._singles.fits] = self._singles.df_t[:, : df.shape[1]]
        return df
