"""The Durbin-Watson test against positive autocorrelation.

The statistic is d = eᵀAe / eᵀe, where eᵀAe sums the squared steps between neighbouring residuals.
Under normal errors it is distributed as Σ λᵢzᵢ² / Σ zᵢ², with λ the eigenvalues of A on the space
of the residuals.
"""

import math
from dataclasses import dataclass

import numpy as np

from sumsq import distributions
from sumsq.covariance.serial.lagged_sums import sum_over_windows
from sumsq.design.time_order import RowsInTime
from sumsq.linalg import Factorization, WhitenedRows

_MOST_EXACT_DF = 100


@dataclass(frozen=True)
class _StepSums:
    """Of the steps between neighbouring rows."""

    products: np.ndarray  # [Q e]ᵀA[Q e]
    neighbours: float  # the sum of each step of Q times the next

    def __add__(self, other: "_StepSums") -> "_StepSums":
        return _StepSums(self.products + other.products, self.neighbours + other.neighbours)


def durbin_watson(series: RowsInTime, factorization: Factorization) -> tuple[float, float]:
    """The statistic and its p-value."""
    whitener, rss, df = factorization.whitener(), float(factorization.rss), factorization.df_resid
    if df <= _MOST_EXACT_DF:
        rows = np.hstack(sum_over_windows(series, whitener, _q_and_e, 0, lambda rows: [rows]))
        statistic = float(np.sum(np.diff(rows[-1]) ** 2)) / rss
        return statistic, _exact_p(statistic, rows[:-1])
    sums = sum_over_windows(series, whitener, _with_ones, 2, _step_sums, padded=True)
    statistic = sums.products[-1, -1] / rss
    nobs = factorization.nobs
    return statistic, _beta_p(statistic, sums.products[:-1, :-1], sums.neighbours, nobs, df)


def _q_and_e(rows: WhitenedRows) -> np.ndarray:
    return np.vstack([rows.whitened, rows.residuals])


def _with_ones(rows: WhitenedRows) -> np.ndarray:
    """Q and e, and then ones, which tell the series from the zeros that pad it."""
    return np.vstack([rows.whitened, rows.residuals, np.ones(len(rows.residuals))])


def _step_sums(rows: np.ndarray) -> _StepSums:
    """Each window of three rows adds its later step. With padding, every step is one such."""
    steps, is_padding = np.diff(rows[:-1]), rows[-1] == 0
    steps[:, is_padding[1:] | is_padding[:-1]] = 0.0
    earlier, later = steps[:, :-1], steps[:, 1:]
    return _StepSums(later @ later.T, float(np.einsum("ij,ij->", earlier[:-1], later[:-1])))


def _exact_p(statistic: float, coordinates: np.ndarray) -> float:
    """P(Σ (λᵢ − d)·zᵢ² < 0). The rows of `coordinates` are an orthonormal basis of the design."""
    residual_basis = np.linalg.qr(coordinates.T, mode="complete")[0][:, len(coordinates) :]
    steps = np.diff(residual_basis.T)
    eigenvalues = np.linalg.eigvalsh(steps @ steps.T)
    if np.ptp(eigenvalues) < 1e-12:  # the design alone decides d, as with 1 degree of freedom
        return math.nan
    return distributions.quadratic_form_below_zero(eigenvalues - statistic)


def _beta_p(statistic: float, products: np.ndarray, neighbours: float, n: int, df: int) -> float:
    """Durbin and Watson's approximation: d / 4 is beta, with its exact mean and variance.

    With Q the design's orthonormal basis, `products` is QᵀAQ.
    """
    trace = np.trace(products)
    trace_of_square = 2 * trace - 2 * neighbours  # of QᵀA²Q
    mean = (2 * (n - 1) - trace) / df
    squares = 2 * (3 * n - 4) - 2 * trace_of_square + np.sum(products * products)  # Σ λ²
    variance = 2 * (squares - df * mean**2) / (df * (df + 2))
    if variance <= 0:
        return math.nan
    shape = mean * (4 - mean) / variance - 1
    return distributions.beta_below(statistic / 4, shape * mean / 4, shape * (1 - mean / 4))
