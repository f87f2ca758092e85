"""p-values and intervals that hold for a whole family of pairwise differences at once."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from sumsq import distributions
from sumsq.questions.estimates import LinearEstimates

_STEP = 1 / 8
_AROUND = np.arange(-9, 11, _STEP)
_BEYOND = 80.0  # no range of normal values passes this within float64


def _range_above(widths: np.ndarray, means: int) -> np.ndarray:
    """P(the range of so many standard normal values > w), for each w.

    With z the largest, it is k·∫ φ(z)·[Φ(z)ᵏ⁻¹ - (Φ(z) - Φ(z - w))ᵏ⁻¹] dz. The integrand is smooth
    and dies out both ways from about w / 2, so the trapezoidal rule is exact to rounding.
    """
    widths = np.minimum(widths, _BEYOND)[:, None]
    z = widths / 2 + _AROUND
    below = ndtr(z)
    with np.errstate(divide="ignore"):
        some_far = -np.expm1((means - 1) * np.log1p(-np.minimum(ndtr(z - widths) / below, 1)))
    integrand = np.exp(-z * z / 2) * below ** (means - 1) * some_far
    return means * _STEP / math.sqrt(2 * math.pi) * integrand.sum(axis=1)


def tukey_p(t: float, means: int, df: float) -> float:
    """P(the studentized range of so many means > √2·|t|). It keeps its digits in the tail."""
    t = abs(t)
    unadjusted = float(distributions.t_two_sided(np.array(t), df))
    if means == 2 or not unadjusted > 0:
        return unadjusted
    if math.isinf(df):
        return min(float(_range_above(np.array([math.sqrt(2) * t]), means)[0]), 1.0)
    # Average over u = log(s / σ). Its density peaks at 0, and in the tail the integrand lower.
    spread, peak = 1 / math.sqrt(2 * df), -math.log(math.hypot(1, t / math.sqrt(df)))
    u = np.arange(peak - 9 * spread - 36 / df, 9 * spread, min(spread / 2, 0.05))
    density = np.exp(df * (u - np.expm1(2 * u) / 2))
    above = _range_above(math.sqrt(2) * t * np.exp(u), means)
    return min(float(density @ above / density.sum()), 1.0)


def tukey_critical(level: float, means: int, df: float) -> float:
    """The t that all the differences lie within, with probability `level`."""
    alone = float(distributions.critical_t(level, df))
    if means == 2 or not math.isfinite(alone):
        return alone
    bonferroni = float(distributions.critical_t(1 - (1 - level) / math.comb(means, 2), df))
    return float(
        brentq(lambda t: tukey_p(t, means, df) - (1 - level), alone, 1.01 * bonferroni, xtol=1e-14)
    )


def holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1.0)


def adjusted(
    family: LinearEstimates, method: str, means: int, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """The p-values and critical t of the differences among so many means. None may be NaN.

    Holm's steps give no intervals, so those are Bonferroni's, as in emmeans.
    """
    if method == "tukey":
        p = [tukey_p(t, means, df) for t, df in zip(family.t, family.df, strict=True)]
        critical = {df: tukey_critical(level, means, df) for df in set(family.df.tolist())}
        return np.array(p), np.array([critical[df] for df in family.df])
    count, unadjusted = len(family.t), distributions.t_two_sided(family.t, family.df)
    steps = holm(unadjusted) if method == "holm" else np.minimum(unadjusted * count, 1.0)
    return steps, distributions.critical_t(1 - (1 - level) / count, family.df)
