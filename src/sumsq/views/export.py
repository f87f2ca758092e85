"""An estimate as plain tables and JSON-ready values."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from sumsq.formula import formula_text
from sumsq.inference.estimate import Estimate

_ATTRIBUTES = (
    "names", "coef", "se", "t", "p", "vcov", "nobs", "dropped_rows", "rank", "aliased", "df_resid",
    "rss", "mse", "sigma", "cov_type", "n_clusters", "r2", "adj_r2", "f", "f_p", "loglik", "aic",
    "bic", "digits", "exact_coef",
)  # fmt: skip


def fraction_text(number: Fraction) -> str:
    from flint import fmpq  # str() refuses integers of more than 4,300 digits

    return str(fmpq(number.numerator, number.denominator))


def json_ready(value: Any) -> Any:
    """Plain lists, numbers and text. JSON has no NaN or infinity, so they become None."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "f":
            return np.where(np.isfinite(value), value, None).tolist()  # type: ignore[call-overload]
        value = value.tolist()
    if isinstance(value, dict):
        return {key: json_ready(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(each) for each in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Fraction):
        return fraction_text(value)
    return value if value is None or isinstance(value, int | str) else str(value)


def as_dict(estimate: Estimate) -> dict[str, Any]:
    names = _ATTRIBUTES + (("chi2", "chi2_p") if estimate.cov_type == "known" else ())
    values = {"formula": formula_text(estimate.spec.formula)}
    values |= {name: getattr(estimate, name) for name in names}
    return json_ready(values | {"conf_int": estimate.conf_int()})


def coefficient_columns(estimate: Estimate, level: float = 0.95) -> dict[str, Any]:
    low, high = estimate.conf_int(level).T.copy()
    numbers = {name: getattr(estimate, name).copy() for name in ("coef", "se", "t", "p")}
    return {"term": estimate.names, **numbers, "low": low, "high": high}
