"""The meat of two-way clusters (Cameron, Gelbach and Miller, 2011), made positive semidefinite."""

import numpy as np

from sumsq.covariance import sandwich
from sumsq.covariance.covariance_estimator import Solved
from sumsq.covariance.matrix import NOISE, Covariance
from sumsq.errors import counted, warn
from sumsq.linalg import PrincipalAxes, lengths


def with_two_way_root(
    fit: Solved, covariance: Covariance, roots: list[np.ndarray], axes: PrincipalAxes | None
) -> Covariance:
    """The meat of each way, less that of their cells. With `axes`, the roots lie along them."""
    factorization = fit.factorization
    # Along the axes, each coordinate is first brought to the same size.
    sizes = np.ones(factorization.rank)
    if axes:
        sizes = np.maximum(lengths(np.hstack(roots)), axes.deviations)
    directions = (axes or factorization).coefficients().directions * sizes
    first, second, cells = (each @ each.T for each in (root / sizes[:, None] for root in roots))
    meat, noise = first + second - cells, NOISE * np.trace(first + second)

    clipped = meat
    if negative := int((np.linalg.eigvalsh(meat) < -noise).sum()):
        warn(
            f"The two-way clustered covariance has {counted(negative, 'negative eigenvalue')}, "
            "now set to 0. A test or an interval whose own variance was negative is NaN. "
            "This happens with few clusters: consider clustering one way."
        )
        r_inverse = axes.graded_r_inverse(sizes) if axes else factorization.graded_r_inverse()
        clipped = _clipped(meat, r_inverse, negative)
        if not covariance.is_perfect:
            variances = np.einsum("ij,ij->i", directions @ meat, directions)
            covariance = _without(fit, covariance, variances < -noise * lengths(directions) ** 2)

    root = _root(clipped, noise) * sizes[:, None]
    if axes:
        return sandwich.along_axes(fit, covariance, axes, root)
    return covariance._replace(
        root=root, clipping=_root(clipped - meat, noise) if negative else None
    )


def _clipped(meat: np.ndarray, r_inverse: np.ndarray, negative: int) -> np.ndarray:
    """The meat once the negative eigenvalues of the coefficients' covariance are set to 0.

    Projecting their directions out of the meat does that with no inverse to lose digits in.
    """
    from scipy.linalg import eigh

    # The QR algorithm ("ev") keeps the small eigenvalues of a graded matrix.
    vectors = eigh(r_inverse @ meat @ r_inverse.T, driver="ev")[1][:, :negative]
    away = np.linalg.qr(r_inverse.T @ vectors).Q
    return meat - meat @ away @ np.linalg.pinv(away.T @ meat @ away) @ away.T @ meat


def _root(matrix: np.ndarray, noise: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.where(values > noise, values, 0.0))


def _without(fit: Solved, covariance: Covariance, is_negative: np.ndarray) -> Covariance:
    """Make the variance undefined for whatever involves a coefficient whose own is negative."""
    directions, kept = fit.factorization.coefficients().directions, fit.factorization.kept
    is_negative = is_negative & ~covariance.is_undefined(directions)
    if not is_negative.any():
        return covariance
    sandwich.warn_of_nan(
        fit, is_negative, "the two-way variance is negative. Cluster one way instead."
    )
    # Column j of the inverse is the direction that coefficient j alone has a share in.
    return covariance.also_undefined(np.linalg.inv(directions[kept])[:, is_negative[kept]])
