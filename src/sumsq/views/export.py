"""An estimate as plain tables and JSON-ready values."""

from typing import Any

from sumsq.formula import formula_text
from sumsq.inference.estimate import Estimate
from sumsq.json_values import json_ready

_ATTRIBUTES = (
    "names", "coef", "se", "t", "p", "vcov", "nobs", "dropped_rows", "rank", "aliased", "df_resid",
    "rss", "mse", "sigma", "cov_type", "n_clusters", "r2", "adj_r2", "f", "f_p", "loglik", "aic",
    "bic", "digits", "exact_coef", "df_t",
)  # fmt: skip


def as_dict(estimate: Estimate) -> dict[str, Any]:
    names = _ATTRIBUTES + (("chi2", "chi2_p") if estimate.settings.cov.errors_are_known else ())
    if estimate.parts.effects:
        names += ("absorbed", "singletons", "r2_within")
    values: dict[str, Any] = {"formula": formula_text(estimate.spec.formula)}
    values |= {name: getattr(estimate, name) for name in names}
    if estimate.parts.instruments:
        values["iv_tests"] = estimate.parts.instruments.table(estimate)
    return json_ready(values | {"conf_int": estimate.conf_int()})


def coefficient_columns(estimate: Estimate, level: float = 0.95) -> dict[str, Any]:
    low, high = estimate.conf_int(level).T.copy()
    numbers = {name: getattr(estimate, name).copy() for name in ("coef", "se", "t", "p")}
    return {"term": estimate.names, **numbers, "low": low, "high": high}
