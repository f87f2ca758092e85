"""Linear functions of the coefficients as estimates, with their errors, tests and intervals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sumsq import statistics
from sumsq.inference.estimate import Estimate
from sumsq.linalg import PreciseMatrix
from sumsq.sources.base import Labels

Columns = dict[str, np.ndarray | Sequence[Any] | Labels]

_FIGURES = ("coef", "se", "t", "p", "low", "high")


class LinearEstimates(NamedTuple):
    """An entry for each function. One that is not estimable is NaN throughout."""

    coef: np.ndarray
    se: np.ndarray
    t: np.ndarray
    df: np.ndarray  # of each t

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, fit: Estimate, forms: PreciseMatrix) -> "LinearEstimates":
        """Each row of `forms` is a weight for each coefficient, and then a constant."""
        covariance = fit.covariance
        found = fit.factorization.evaluate(forms, covariance.changes)
        coef, se = found.values, found.unscaled_se * covariance.se_ratio(found.combinations)
        t, df = statistics.t_statistic(coef, se), covariance.df_t(found.combinations)
        if fit.factorization.is_perfect:
            t[fit.is_noise(found.combinations.values)] = np.nan
        return cls(*(np.where(found.is_estimable, each, np.nan) for each in (coef, se, t, df)))

    def columns(self, level: float) -> dict[str, np.ndarray]:
        low, high = statistics.confidence_limits(self.coef, self.se, self.df, level).T
        figures = self.coef, self.se, self.t, statistics.p_value(self.t, self.df), low, high
        return dict(zip(_FIGURES, figures, strict=True))


def labelled(labels: Sequence[tuple[str, Any]], figures: dict[str, np.ndarray]) -> Columns:
    """A table of estimates. A label column with the name of another column gets a suffix."""
    columns: Columns = {}
    for name, values in labels:
        while name in figures or name in columns:
            name += "_level"
        columns[name] = values
    return columns | figures
