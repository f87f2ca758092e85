"""The attributes through which the package maketables reads a fit."""

import math
from typing import Any

from sumsq.inference.estimate import Estimate

# maketables' key for each statistic, and the attribute that holds it.
_STATISTICS = {
    "N": "nobs", "r2": "r2", "adj_r2": "adj_r2", "r2_within": "r2_within", "ll": "loglik",
    "aic": "aic", "bic": "bic", "df_model": "df_model", "df_resid": "df_resid", "fvalue": "f",
    "f_pvalue": "f_p",
}  # fmt: skip


class MaketablesPlugin(Estimate):
    @property
    def __maketables_coef_table__(self) -> Any:
        import pandas  # maketables depends on it

        low, high = self.conf_int().T
        columns = {"b": self.coef, "se": self.se, "t": self.t, "p": self.p}
        index = pandas.Index(self.names, name="Coefficient")
        return pandas.DataFrame(columns | {"ci95l": low, "ci95u": high}, index=index)

    def __maketables_stat__(self, key: str) -> Any:
        if key == "se_type":
            from sumsq.views.regression_table import covariance_text

            return covariance_text(self) or None
        if key == "n_clusters":
            return min(self.covariance.n_clusters, default=None)
        if key == "rmse":
            return math.sqrt(self.mse)
        value = getattr(self, _STATISTICS[key]) if key in _STATISTICS else math.nan
        return None if math.isnan(value) else value

    @property
    def __maketables_depvar__(self) -> str:
        return self.spec.formula.response.label

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(self.absorbed) or None

    @property
    def __maketables_vcov_info__(self) -> dict[str, str | None]:
        clusters = "+".join(self.settings.roles.clusters)
        return {"vcov_type": self.cov_type, "clustervar": clusters or None}
