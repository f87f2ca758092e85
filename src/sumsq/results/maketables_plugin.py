"""The attributes through which the package maketables reads a fit."""

import math
from typing import Any

from sumsq.inference.estimate import Estimate

# maketables' key for each statistic, and the attribute that holds it.
_STATISTICS = {
    "N": "nobs", "r2_within": "r2_within", "ll": "loglik",
    "aic": "aic", "bic": "bic", "df_model": "df_model", "df_resid": "df_resid", "fvalue": "f",
    "f_pvalue": "f_p",
}  # fmt: skip
# maketables labels a row by the first fit alone, so an uncentred R² needs a row of its own.
_CENTRED = {"r2": "r2", "adj_r2": "adj_r2"}
_UNCENTRED = {"r2_uncentred": "r2", "adj_r2_uncentred": "adj_r2"}


def _r_squared_keys(estimate: Estimate) -> dict[str, str]:
    from sumsq.views.summary import is_centred

    return _CENTRED if is_centred(estimate) else _UNCENTRED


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
        attributes = _STATISTICS | _r_squared_keys(self)
        value = getattr(self, attributes[key]) if key in attributes else math.nan
        return None if math.isnan(value) else value

    @property
    def __maketables_stat_labels__(self) -> dict[str, str]:
        return {"r2_uncentred": "Uncentred R²", "adj_r2_uncentred": "Adj. uncentred R²"}

    @property
    def __maketables_default_stat_keys__(self) -> list[str] | None:
        """None leaves the choice to maketables."""
        return None if "r2" in _r_squared_keys(self) else ["N", "r2_uncentred"]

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
