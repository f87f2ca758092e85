"""Leverage, externally studentized residuals and Cook's distance, as R's for weighted fits."""

import math
from typing import NamedTuple

import numpy as np

from sumsq.covariance import Solved
from sumsq.covariance.leverage.high_leverage import NEAR_ONE, InfluentialRow, influential_rows
from sumsq.design.design import Design
from sumsq.errors import SumsqError
from sumsq.inference.estimate import Estimate
from sumsq.inference.per_row import in_input_rows, require_same_rows, row_values
from sumsq.inference.precise_factors import with_precise_factors
from sumsq.linalg import Block, NoLeverages, WhitenedRows
from sumsq.sources.base import Batch

_ALL_BUT_ABSORBED = 1e-14  # if the effects leave less of a row, its Cook's distance loses digits


class _Influence(NamedTuple):
    """The fit's own figures, which each row's are measured against."""

    rss: float
    df: int
    rank: int
    sigma: float  # NaN if the residuals are only rounding
    is_known: bool
    near_one: float = NEAR_ONE  # a smaller 1 - h, or share of the RSS that a row leaves, cancels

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
        """Which rows have a leverage near 1, or nearly the whole RSS. The two losses multiply."""
        near_one = complement < self.near_one
        if self.has_sigma_without:
            near_one |= complement * self.rss - e * e < self.near_one * self.rss
        return near_one

    def of_rows(self, rows: WhitenedRows, leverage: np.ndarray) -> np.ndarray:
        """The measures, and last whether they have cancelled."""
        e, complement = rows.residuals, 1 - leverage
        measures = self.measures(e, leverage, complement, self.rss - e * e / complement)
        return np.array([*measures, self.cancels(e, complement)])

    def overwrite(self, table: np.ndarray, rows: list[InfluentialRow]) -> None:
        """Put in the measures of rows that were found again, to more digits."""
        positions = [row.position for row in rows]
        figures = [(row.residual, row.complement, row.rss_without) for row in rows]
        e, complement, without = np.reshape(figures, (-1, 3)).T
        leverage = np.where(complement < 0.5, 1 - complement, table[0, positions])
        with np.errstate(all="ignore"):
            table[:3, positions] = self.measures(e, leverage, complement, without)


def residual_sigma(estimate: Estimate) -> float:
    """What to standardise residuals by. NaN if they are only the rounding of y."""
    factorization = estimate.factorization
    if estimate.settings.cov.errors_are_known:
        return estimate.covariance.sigma
    df = estimate.df_resid if estimate.settings.estimator.has_errors else estimate.nobs
    return math.sqrt(factorization.rss / df) if df and not factorization.is_perfect else math.nan


def influence(estimate: Estimate, design: Design) -> dict[str, np.ndarray]:
    estimate.require_errors("influence measures")
    if estimate.parts.instruments:
        raise SumsqError(
            "influence() is not defined with instruments: a row also moves the first stage, so "
            "no leverage gives the effect of leaving it out. Use influence() of a fit in "
            'first_stage, or cov="CR3" for the changes that leaving out clusters makes.'
        )
    estimate = with_precise_factors(estimate, design)
    factorization = estimate.factorization
    fit = _Influence(
        rss=float(factorization.rss),
        df=estimate.df_resid,
        rank=estimate.rank + factorization.absorbed,
        sigma=residual_sigma(estimate),
        is_known=estimate.settings.cov.errors_are_known,
    )
    table = (_of_absorbed if estimate.parts.effects else _of_plain)(estimate, design, fit)
    table = in_input_rows(table, design)
    return {"leverage": table[0], "studentized": table[1], "cooks_distance": table[2]}


def _of_plain(estimate: Estimate, design: Design, fit: _Influence) -> np.ndarray:
    whitener = estimate.factorization.whitener()
    chunks = row_values(
        estimate, design, whitener, lambda rows, _: fit.of_rows(rows, rows.leverage)
    )
    table = np.concatenate(list(chunks), axis=1)
    if table[3].any():
        solved = Solved(estimate.spec, estimate.factorization, design)
        rows = influential_rows(solved, lambda rows: fit.cancels(rows.residuals, 1 - rows.leverage))
        fit.overwrite(table, rows)
    return table


def _of_absorbed(estimate: Estimate, design: Design, fit: _Influence) -> np.ndarray:
    from sumsq.design.absorbed import absorb_effects

    demeaned = absorb_effects(design, estimate.spec, for_leverages=True).design
    try:
        return _of_demeaned(estimate, demeaned, fit)
    except NoLeverages as cause:
        raise SumsqError(
            f"The leverages cannot be found here: {cause}. Absorb fewer effects, or look at "
            "residuals()."
        ) from None


def _of_demeaned(estimate: Estimate, design: Design, fit: _Influence) -> np.ndarray:
    from sumsq.covariance.leverage.leverages import Leverages
    from sumsq.covariance.leverage.near_one import summed_again

    leverages, whitener = Leverages.of(design), estimate.factorization.whitener()
    fit = fit._replace(near_one=leverages.near_one)

    @np.errstate(all="ignore")
    def of_batch(batch: Batch, block: Block) -> np.ndarray:
        """The table, and last the residuals."""
        chunks = []
        for rows, leverage, is_absorbed in leverages.read(whitener, batch, block):
            chunks.append(np.vstack([fit.of_rows(rows, leverage), rows.residuals]))
            chunks[-1][3, is_absorbed] = False
        return np.hstack(chunks)

    table = np.hstack(list(design.map_with_batches(of_batch)))
    residuals = table[4, ~np.isnan(table[4])]
    require_same_rows(estimate, len(residuals), float(np.square(residuals).sum()))
    if table[3].any():
        # What `overwrite` passes over are rows that the effects fit exactly.
        has_cancelled = table[3] > 0
        table[0, has_cancelled & (1 - table[0] < fit.near_one)] = 1.0
        table[1:3, has_cancelled] = np.nan
        solved = Solved(estimate.spec, estimate.factorization, design)
        rows = summed_again(solved, leverages, fit.cancels, needs_rss=True)
        fit.overwrite(table, rows)
        for row in rows:
            if max(row.complement, row.whitened @ row.whitened) < _ALL_BUT_ABSORBED:
                table[2, row.position] = np.nan
    return table
