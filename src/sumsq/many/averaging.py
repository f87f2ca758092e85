"""The mean of many fits' coefficients, with errors from their spread (Fama and MacBeth, 1973)."""

import math
from typing import Any

import numpy as np

from sumsq import statistics
from sumsq.errors import SumsqError, counted, warn
from sumsq.linalg import lengths
from sumsq.many.naming import Naming
from sumsq.variants import require_count


def average_columns(
    names: list[str], coef: np.ndarray, naming: Naming, lags: int | None, level: float
) -> dict[str, Any]:
    """`coef` is fits × terms. A fit counts only if it has every coefficient that any fit has.

    An aliased column changes what the others mean, so a fit with one is left out whole.
    """
    if lags is not None:
        require_count("lags", lags, 0)
    lags = int(lags or 0)
    coef = coef[naming.in_order()]
    is_known = ~np.isnan(coef)
    has_any = is_known.any(axis=1)
    is_used = has_any & is_known[:, is_known.any(axis=0)].all(axis=1)
    periods = int(is_used.sum())
    if periods < 2:
        raise SumsqError(
            f"An average needs at least 2 {naming.noun}s with all the coefficients, and there "
            f"are {periods}. Use more data, or fewer terms."
        )
    if lags >= periods:
        raise SumsqError(f"lags={lags} must be below the {periods:,} fits averaged. Lower it.")
    # The first windows are always too short, which needs no remark.
    if left_out := int(has_any.sum() if naming.ends_at_rows else len(coef)) - periods:
        warn(f"The average leaves out {counted(left_out, naming.noun)} with a coefficient of NaN.")

    mean = np.array([math.fsum(column / periods) for column in coef[is_used].T])
    mean += (coef[is_used] - mean).mean(axis=0)
    deviations = np.where(is_used[:, None], coef - mean, 0.0)  # a gap keeps its place in time
    # Bartlett's weights, 1 - l / (lags + 1), are those of the squares of these moving sums.
    sums = np.array([np.convolve(column, np.ones(lags + 1)) for column in deviations.T])
    se = lengths(sums) / math.sqrt((lags + 1) * periods * (periods - 1))
    t, df = statistics.t_statistic(mean, se), periods - 1
    low, high = statistics.confidence_limits(mean, se, df, level).T.copy()
    numbers = {"coef": mean, "se": se, "t": t, "p": statistics.p_value(t, df)}
    return {"term": names, **numbers, "low": low, "high": high, "fits": np.full(len(t), periods)}
