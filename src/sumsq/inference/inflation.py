"""Variance inflation factors, about the mean wherever the columns span the constant.

They are of the columns whose cross-products give the errors: less any absorbed effects, and with
each instrumented column replaced by its first stage's fitted values.
"""

import math

import numpy as np

from sumsq.errors import SumsqError, listed
from sumsq.inference.estimate import Estimate


def vif(estimate: Estimate) -> dict[str, np.ndarray | list[str]]:
    estimate.require_errors("variance inflation")
    if estimate.aliased:
        raise SumsqError(
            f"Variance inflation is infinite with aliased columns. Drop {listed(estimate.aliased)}."
        )
    centred, factors = estimate.factorization.centred_columns(), []
    columns, shares = centred.coordinates, centred.shares
    for own in estimate.spec.term_columns:
        if not shares[own].any():
            factors.append(_generalized_vif(columns[own], centred.r_inverse[own]))
        elif np.count_nonzero(shares[own]) < np.count_nonzero(shares):
            factors.append(math.inf)  # once they are centred, the other terms explain it wholly
        else:
            # The term holds the constant, so one of its columns serves as the baseline.
            baseline = own[int(np.argmax(shares[own]))]
            rest = [j for j in own if j != baseline]
            r_inverse = centred.r_inverse_without(baseline)
            factors.append(_generalized_vif(columns[rest], r_inverse[rest]))
    return {"term": estimate.spec.term_names, "vif": np.array(factors)}


def _generalized_vif(columns: np.ndarray, r_inverse: np.ndarray) -> float:
    """det(XₜᵀXₜ)·det((XᵀX)⁻¹ₜₜ) (Fox and Monette, 1992), which is 1 / (1 - R²) for one column."""
    if not len(columns):
        return math.nan
    return float(np.exp(2 * max(_log_volume(columns) + _log_volume(r_inverse), 0.0)))


def _log_volume(rows: np.ndarray) -> float:
    return float(np.log(np.abs(np.diag(np.linalg.qr(rows.T, mode="r")))).sum())
