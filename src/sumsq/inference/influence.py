"""Leverage, externally studentized residuals and Cook's distance, as R's for weighted fits."""

import math
from typing import NamedTuple

import numpy as np

from sumsq.covariance import Solved
from sumsq.covariance.high_leverage import NEAR_ONE, influential_rows
from sumsq.design.design import Design
from sumsq.inference.estimate import Estimate
from sumsq.inference.per_row import row_values
from sumsq.linalg import Block, WhitenedRows


class _Influence(NamedTuple):
    """The fit's own figures, which each row's are measured against."""

    rss: float
    df: int
    rank: int
    sigma: float  # NaN if the residuals are only rounding
    is_known: bool

    @property
    def has_sigma_without(self) -> bool:
        return self.df > 1 and not math.isnan(self.sigma)

    def measures(
        self, e: np.ndarray, leverage: np.ndarray, complement: np.ndarray, rss_without: np.ndarray
    ) -> list[np.ndarray]:
        """e / (σ₍ᵢ₎·√(1 - h)), and Cook's (e / (σ·(1 - h)))²·h / rank. `complement` is 1 - h."""
        sigma_without: np.ndarray | float = self.sigma if self.is_known else math.nan
        if self.has_sigma_without and not self.is_known:
            sigma_without = np.sqrt(rss_without / (self.df - 1))
        complement = np.where(complement > 0, complement, np.nan)
        studentized = e / sigma_without / np.sqrt(complement)
        return [leverage, studentized, (e / self.sigma / complement) ** 2 * leverage / self.rank]

    def cancels(self, e: np.ndarray, complement: np.ndarray) -> np.ndarray:
        """Which rows have a leverage near 1, or hold nearly the whole RSS."""
        near_one = complement < NEAR_ONE
        if self.has_sigma_without:
            near_one |= e * e > (1 - NEAR_ONE) * self.rss * complement
        return near_one

    def of_rows(self, rows: WhitenedRows, _: Block) -> np.ndarray:
        e, leverage = rows.residuals, rows.leverage
        complement = 1 - leverage
        measures = self.measures(e, leverage, complement, self.rss - e * e / complement)
        return np.array([*measures, self.cancels(e, complement)])


def residual_sigma(estimate: Estimate) -> float:
    """What to standardise residuals by. NaN if they are only the rounding of y."""
    factorization = estimate.factorization
    if estimate.settings.cov.errors_are_known:
        return estimate.covariance.sigma
    df = estimate.df_resid if estimate.settings.estimator.has_errors else estimate.nobs
    return math.sqrt(factorization.rss / df) if df and not factorization.is_perfect else math.nan


def influence(estimate: Estimate, design: Design) -> dict[str, np.ndarray]:
    estimate.require_errors("influence measures")
    factorization = estimate.factorization
    fit = _Influence(
        rss=float(factorization.rss),
        df=estimate.df_resid,
        rank=estimate.rank,
        sigma=residual_sigma(estimate),
        is_known=estimate.settings.cov.errors_are_known,
    )
    chunks = row_values(estimate, design, factorization.whitener(), fit.of_rows)
    table = np.concatenate(list(chunks), axis=1)
    if table[3].any():
        solved = Solved(estimate.spec, factorization, design)
        rows = influential_rows(solved, lambda rows: fit.cancels(rows.residuals, 1 - rows.leverage))
        positions = [row.position for row in rows]
        e, complement, without = np.array(
            [(r.residual, r.complement, r.rss_without) for r in rows]
        ).T
        leverage = np.where(complement < 0.5, 1 - complement, table[0, positions])
        with np.errstate(all="ignore"):
            table[:3, positions] = fit.measures(e, leverage, complement, without)
    return {"leverage": table[0], "studentized": table[1], "cooks_distance": table[2]}
