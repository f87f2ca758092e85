"""Tests that add columns to the model: lagged residuals, or powers of the fitted values.

Both regress the residuals on the orthonormal columns Q, so the design's conditioning costs nothing.
"""

import math
import operator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sumsq import distributions, statistics
from sumsq.covariance.serial.lagged_sums import sum_over_windows
from sumsq.design.design import Design
from sumsq.design.time_order import RowsInTime
from sumsq.errors import SumsqError
from sumsq.inference.estimate import Estimate
from sumsq.linalg import Block, CrossProducts, WhitenedRows, lengths

_POWERS = (2, 3)
_NOISE = 1e-9  # a smaller share of a power, beyond the model's columns, is rounding


def require_plain(estimate: Estimate, test: str) -> None:
    if estimate.spec.formula.has_bar:
        raise SumsqError(
            f"The {test} test adds columns to a least-squares fit, so it does not serve absorbed "
            "effects or instruments. Write each effect as a term, C(firm), or add the columns "
            "and test() them."
        )


def breusch_godfrey(estimate: Estimate, design: Design, lags: int) -> tuple[float, float]:
    """n·R² of the residuals on the design and their own lags, which are 0 before the first row."""
    if estimate.settings.roles.panel:
        raise SumsqError(
            "The Breusch-Godfrey test is of one series, but panel= gives many. Fit one unit."
        )
    if lags >= estimate.df_resid:
        raise SumsqError(
            f"lags={lags} leaves no degrees of freedom, of {estimate.df_resid:,}. Use fewer."
        )
    width = estimate.rank + lags + 1

    def values(rows: WhitenedRows) -> np.ndarray:
        return np.vstack([rows.whitened, rows.residuals, np.ones(len(rows.residuals))])

    def measure(rows: np.ndarray) -> CrossProducts:
        is_real = rows[-1, lags:] > 0  # the padding after the last row ends no window
        if not is_real.any():
            return CrossProducts(width)
        residuals = sliding_window_view(rows[-2], lags + 1).T  # the oldest lag first
        return CrossProducts.of(np.vstack([rows[:-2, lags:], residuals])[:, is_real])

    series, whitener = RowsInTime(design, distinct=False), estimate.factorization.whitener()
    products = sum_over_windows(series, whitener, values, lags, measure, padded=True)
    auxiliary = products.regress(width, range(1, width))
    statistic = estimate.nobs * statistics.r_squared(auxiliary.mss, auxiliary.rss)
    return statistic, distributions.chi2_above(statistic, lags)


def reset(estimate: Estimate, design: Design) -> tuple[float, float]:
    """Ramsey's F for the squares and cubes of the fitted values, less any offset."""
    factorization, rank = estimate.factorization, estimate.rank
    whitener, effects = factorization.whitener(), factorization.effects.copy()
    if estimate.spec.formula.intercept:
        effects[0] = 0.0  # about their mean, the powers span the same space and do not cancel
    if not effects.any():
        return math.nan, math.nan
    effects /= lengths(effects[None])
    width = rank + len(_POWERS) + 1
    root_weight = math.sqrt(factorization.working_weight_sum)

    def step(products: CrossProducts | None, block: Block) -> CrossProducts:
        products = products or CrossProducts(width)
        for rows in whitener(block):
            fitted = np.einsum("i,ij->j", effects, rows.whitened) / rows.root_weights * root_weight
            powers = [fitted**power * rows.root_weights for power in _POWERS]
            products.add(np.vstack([rows.whitened, *powers, rows.residuals]))
        return products

    products, columns = design.fold(step, operator.add), list(range(1, rank + 1))
    for power in range(rank + 1, width):
        known = products.regress(power, columns)
        if math.sqrt(known.rss) > _NOISE * known.response_norm:
            columns.append(power)
    df = len(columns) - rank
    df_resid = estimate.df_resid - df
    if not df or df_resid <= 0:
        return math.nan, math.nan
    auxiliary = products.regress(width, columns)
    gain, rss = float(np.square(auxiliary.effects[rank:]).sum()), float(auxiliary.rss)
    f = gain / df / (rss / df_resid) if rss else math.inf
    return f, distributions.f_above(f, df, df_resid)
