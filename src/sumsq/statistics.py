"""The statistics of a fit, as R defines them. What is undefined is NaN.

Each takes numbers for one fit, or arrays for many. Sums of squares may be in any unit that they
share, and may be fractions, whose arithmetic then stays exact.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from sumsq import distributions

Numeric: TypeAlias = Any  # a float, a Fraction or an array; they mix in ways that types cannot say


def positive(value: Numeric) -> Numeric:
    """NaN in place of 0 or less."""
    if isinstance(value, np.ndarray):
        return np.where(value > 0, value, np.nan)
    return value if value > 0 else math.nan


def residual_variance(rss: Numeric, df_resid: Numeric) -> Numeric:
    return rss / positive(df_resid)


def r_squared(mss: Numeric, rss: Numeric) -> Numeric:
    """`mss` is about the mean if the model has an intercept, and about 0 if not."""
    return mss / positive(mss + rss)


def adjusted_r_squared(mss: Numeric, rss: Numeric, df_model: Numeric, df_resid: Numeric) -> Numeric:
    """1 - (1 - R²)·(df_model + df_resid) / df_resid, in a form that does not cancel."""
    return (mss - df_model * residual_variance(rss, df_resid)) / positive(mss + rss)


def log_likelihood(log_rss: Numeric, nobs: Numeric, log_weights: Numeric) -> Numeric:
    """Gaussian, at the maximum-likelihood variance rss / n."""
    return (log_weights - nobs * (math.log(2 * math.pi) + 1 + log_rss - np.log(nobs))) / 2


def is_noise(gap: Numeric, rss: Numeric, rounding: Numeric) -> Numeric:
    """Whether a test would divide noise by noise, as that of a slope of 0 in a perfect fit does.

    `gap` is the estimate over its unscaled standard error, and `rounding` the length of y's.
    """
    return (rss <= rounding**2) & (abs(gap) <= rounding)


@np.errstate(all="ignore")
def t_statistic(coef: np.ndarray, se: np.ndarray) -> np.ndarray:
    return coef / se


def p_value(t: np.ndarray, df: Numeric) -> np.ndarray:
    """Two-sided. An infinite `df` means the normal distribution."""
    return distributions.t_two_sided(t, df)


@np.errstate(all="ignore")
def confidence_limits(coef: np.ndarray, se: np.ndarray, df: Numeric, level: float) -> np.ndarray:
    """The low and the high limit, along a new last axis."""
    distributions.require_level(level)
    distinct, which = np.unique(df, return_inverse=True)
    critical = distributions.critical_t(level, distinct)
    half_width = critical[which].reshape(np.shape(df)) * se
    return np.stack([coef - half_width, coef + half_width], axis=-1)
