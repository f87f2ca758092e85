"""Tails that keep their relative accuracy. Infinite degrees of freedom mean z and χ²."""

import math
from numbers import Real
from typing import Any

import numpy as np

from sumsq.errors import SumsqError, warn

_LIKELY_ALPHA = 0.2


def _special() -> Any:
    import scipy.special  # slow to import, and a fit that is never tested does not need it

    return scipy.special


def t_two_sided(t: np.ndarray, df: float | np.ndarray) -> np.ndarray:
    if np.all(np.isinf(df)):
        return 2 * _special().ndtr(-np.abs(t))
    return 2 * _special().stdtr(df, -np.abs(t))


def chi2_above(statistic: float, df: float) -> float:
    return float(_special().chdtrc(df, statistic)) if df > 0 else math.nan


def f_above(f: float, df: int, df_resid: float) -> float:
    if math.isinf(df_resid):
        return chi2_above(f * df, df)
    return float(_special().fdtrc(df, df_resid, f))


def beta_below(share: float, a: float, b: float) -> float:
    return float(_special().betainc(a, b, share))


def quadratic_form_below_zero(weights: np.ndarray) -> float:
    """P(Σ wᵢ·zᵢ² < 0) for independent standard normal z.

    The moment generating function M(s) = Π (1 − 2·s·wᵢ)^(−1/2) is inverted along s = c·(1 + it):
    P = ∫ Re[M(s) / (1 + it)] dt / π over t > 0, for any c < 0 at which M exists. Imhof's formula
    is the limit c = 0, and cancels in the tail. At the saddle point of M(s) / s nothing does.
    """
    if weights.min() >= 0 or weights.max() <= 0:
        return float(weights.min() < 0)
    weights = weights / -weights.min()  # M now exists for −1/2 < c < 0
    low, high = -0.5, 0.0
    for _ in range(30):
        c = (low + high) / 2
        tilted = 2 * c * weights / (1 - 2 * c * weights)
        low, high = (c, high) if tilted.sum() > 2 else (low, c)
    # In log t the integrand is smooth and dies out both ways, so the trapezoidal rule is exact
    # to rounding.
    step = 1 / 16
    t = np.exp(np.arange(-45, 80, step))
    ratios = np.exp(-np.log(1 - 1j * np.outer(t, tilted)).sum(axis=1) / 2)  # M(s) / M(c)
    integral = step * np.sum(t * (ratios / (1 + 1j * t)).real)
    at_saddle = math.exp(-np.log1p(-2 * c * weights).sum() / 2)
    return min(at_saddle * float(integral) / math.pi, 1.0)


def require_level(level: Any) -> None:
    """Check a level as the user gave it. Other tools take the significance level here."""
    _require_share(level)
    if (share := float(level)) <= _LIKELY_ALPHA:
        warn(
            f"level={share:g} asks for a {100 * share:g}% interval: level is the coverage, not "
            f"alpha. For a {100 * (1 - share):g}% interval, pass level={1 - share:g}."
        )


def _require_share(level: Any) -> None:
    if not (isinstance(level, float | Real) and 0 < float(level) < 1):
        raise SumsqError(f"level must lie between 0 and 1, such as 0.95, but is {level!r}.")


def critical_f(level: float, df: int, df_resid: float) -> float:
    """The F that a share `level` of the distribution lies below."""
    special = _special()
    share = special.betaincinv(df / 2, df_resid / 2, level)
    return float(df_resid * share / (df * special.betaincinv(df_resid / 2, df / 2, 1 - level)))


def critical_t(level: float, df: float | np.ndarray) -> np.ndarray:
    """The t that a share `level` of the distribution lies within, for each `df`."""
    _require_share(level)
    special, level = _special(), float(level)
    if np.all(np.isinf(df)):
        return np.full(np.shape(df), -special.ndtri((1 - level) / 2))
    # t² / (df + t²) and its complement, each found directly so that neither cancels.
    share, rest = special.betaincinv(0.5, df / 2, level), special.betaincinv(df / 2, 0.5, 1 - level)
    return np.sqrt(np.where(df > 0, df, np.nan) * share / rest)
