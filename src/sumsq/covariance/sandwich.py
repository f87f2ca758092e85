"""What the robust covariances share.

Among the effects the bread is the identity, so the covariance is the meat: the Gram matrix of some
sums of the rows' scores q·e. It is kept as a root. Ordinary data pays for one check of that root;
only if it is nearly singular do further passes find out why.
"""

import math
from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from sumsq.covariance import degenerate
from sumsq.covariance.covariance_estimator import CovarianceEstimator, Solved
from sumsq.covariance.matrix import NOISE, Covariance
from sumsq.errors import SumsqError, counted, listed, warn
from sumsq.linalg import Factorization, PrincipalAxes, WhitenedRows, Whitener

CANCELLED = 1e-5  # a standard deviation this far below the scores' size keeps too few digits
_RESIDUAL_NOISE = 1e-25  # of a residual, relative to the terms that it is made of


class TooFewRows(SumsqError):
    """The covariance is undefined for these rows: an error for one fit, NaN for one of many."""


class Sandwich(CovarianceEstimator):
    is_robust = True

    @abstractmethod
    def robust(self, fit: Solved, classical: Covariance) -> Covariance:
        """Return `classical` with a `root`: a matrix A, with a row for each effect, such that A·Aᵀ
        is the meat. `with_root` sets it. Clusters also set `df` and `n_clusters`.
        """

    def estimate(self, fit: Solved) -> Covariance:
        factorization = fit.factorization
        classical = self.without_rows(factorization)._replace(is_perfect=factorization.is_perfect)
        # With no residual degrees of freedom, all there is to do is to count any clusters.
        if not factorization.rank or not (factorization.df_resid or fit.design.roles.clusters):
            return classical
        covariance = self.robust(fit, classical)
        if factorization.rss or covariance.root is None:
            return covariance
        # Every residual is 0, so whatever the pass has summed is its own rounding.
        return covariance._replace(root=np.zeros_like(covariance.root), floor=0.0, changes=None)


def scores(rows: WhitenedRows) -> np.ndarray:
    """q·e for each row. They take the place of `rows.whitened`."""
    return np.multiply(rows.whitened, rows.residuals, out=rows.whitened)


def zero_root(rank: int) -> np.ndarray:
    """For a robust covariance that lies wholly in its `changes`, or is 0."""
    return np.zeros((rank, 1))


def _size(root: np.ndarray) -> float:
    """The Frobenius norm."""
    return math.sqrt(np.vdot(root, root))


def with_root(classical: Covariance, root: np.ndarray) -> Covariance:
    return classical._replace(root=root, floor=NOISE * _size(root))


def size_of_scores(root: np.ndarray, classical: Covariance) -> float:
    """The size of the scores behind a root: at least that under errors of equal variance."""
    return max(_size(root), classical.sigma * math.sqrt(len(root)))


def least_deviation(root: np.ndarray, classical: Covariance) -> float:
    """The least standard deviation that keeps its digits beside the scores behind a root."""
    return CANCELLED * size_of_scores(root, classical)


def is_regular(root: np.ndarray, least: float) -> bool:
    """Whether the standard deviation is above `least` in every direction."""
    meat = root @ root.T
    meat.flat[:: len(meat) + 1] -= least**2
    try:
        np.linalg.cholesky(meat)
    except np.linalg.LinAlgError:
        return False
    return True


def rank_above(root: np.ndarray, least: float) -> int:
    """In how many directions the standard deviation is above `least`."""
    return int((np.linalg.eigvalsh(root @ root.T) > least**2).sum())


def residual_noise(factorization: Factorization) -> float:
    terms = float(factorization.contributions.sum()) + factorization.response_norm
    return _RESIDUAL_NOISE * terms


def repaired_if_singular(
    fit: Solved,
    covariance: Covariance,
    root_in: Callable[[Whitener], np.ndarray],
    knows_leverage: bool = False,
) -> Covariance:
    """Repair a meat of single rows' scores that is nearly singular. `root_in` forms it again.

    `knows_leverage` says that the rows of leverage 1 are already among the undefined directions.
    """
    factorization, root = fit.factorization, covariance.root
    assert root is not None
    if covariance.is_perfect:
        return covariance
    if fit.spec.formula.absorbed and not knows_leverage:  # the meat does not show these rows
        from sumsq.covariance.degenerate_with_effects import within_rows

        covariance, knows_leverage = _without_leverage_one(fit, covariance, within_rows(fit)), True
    least = least_deviation(root, covariance)
    if is_regular(root, least):
        return covariance
    if not knows_leverage:
        alone, _ = degenerate.leverage_one(fit, residual_noise(factorization))
        covariance = _without_leverage_one(fit, covariance, alone)
    undefined = 0 if covariance.undefined is None else covariance.undefined.shape[1]
    if rank_above(root, least) < factorization.rank - undefined:
        axes = factorization.principal_axes(root)
        covariance = along_axes(fit, covariance, axes, root_in(axes.whitener))
    warn_of_zeros(fit, covariance)
    return covariance


def _without_leverage_one(
    fit: Solved, covariance: Covariance, directions: np.ndarray
) -> Covariance:
    cause = (
        f"{counted(directions.shape[1], 'row')} of leverage 1 can show no noise, since such a "
        "row's residual is always 0. influence() gives the leverages. "
        "Leave the row out, or merge its level with another."
    )
    return without_directions(fit, covariance, directions, cause)


def along_axes(
    fit: Solved, covariance: Covariance, axes: PrincipalAxes, root: np.ndarray
) -> Covariance:
    """Keep a root in the axes' coordinates as changes, since among the effects it would cancel."""
    changes = axes.changes(root)
    return covariance._replace(
        root=zero_root(fit.factorization.rank),
        changes=changes if covariance.changes is None else changes + covariance.changes,
        floor=residual_noise(fit.factorization),
    )


def without_directions(
    fit: Solved, covariance: Covariance, directions: np.ndarray, cause: str
) -> Covariance:
    """Make the variance undefined along the columns of `directions`, and warn of it."""
    if not directions.size:
        return covariance
    coefficients = fit.factorization.coefficients().directions
    is_nan = covariance._replace(undefined=directions).is_undefined(coefficients)
    warn_of_nan(fit, is_nan & ~covariance.is_undefined(coefficients), cause)
    return covariance.also_undefined(directions)


def warn_of_zeros(fit: Solved, covariance: Covariance) -> None:
    coefficients = fit.factorization.coefficients(covariance.changes)
    is_nan = np.isnan(covariance.se_ratio(coefficients))
    warn_of_nan(
        fit,
        is_nan & ~covariance.is_undefined(coefficients.directions),
        "the robust variance is 0, or too small to tell from 0, though the fit is not perfect. "
        "The residuals behind it vanish or cancel. Use classical errors, or more rows or clusters.",
    )


def warn_of_nan(fit: Solved, is_nan: np.ndarray, cause: str) -> None:
    chosen = np.flatnonzero(is_nan & ~np.isnan(fit.factorization.coef))
    if len(chosen):
        names = listed((fit.spec.names[j] for j in chosen), 5)
        warn(f"Standard errors, tests and intervals are NaN for {names}: {cause}")
