"""CR2 for the clusters that all but decide their own fit, where B = I - VVᵀ + NNᵀ cancels.

For a unit vector z on a cluster's rows, zᵀBz is the squared length of [(I - VVᵀ)·z, Nᵀz], taken
over all the rows. Summed that way, a small eigenvalue μ has a relative error of ε/√μ and not ε/μ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sumsq.covariance.cr2.variance_of_variance import (
    SMALL_EIGENVALUE,
    HighLeverage,
    Spectra,
    consecutive,
)
from sumsq.covariance.leverage.hat_coordinates import SINGULAR, HatCoordinates
from sumsq.linalg import lengths


class DominantClusters(NamedTuple):
    scores: np.ndarray  # Vᵀ·A·e in the reported coordinates, a row for each cluster
    ordinary: list[Spectra]  # those whose only small eigenvalues are 0
    high: HighLeverage  # the others
    nested: np.ndarray  # rows: the directions among the effects that lie within one cluster
    inexact: np.ndarray  # rows: directions among the effects, times their scores' relative error


@dataclass(frozen=True)
class _AllRows:
    """Z for the whole fit, shortened: each dominant cluster's rows, and then the rest."""

    v: np.ndarray
    n: np.ndarray

    def residuals(self, own: slice, z: np.ndarray) -> np.ndarray:
        """(I - VVᵀ)·z for each row of z, which is 0 outside the cluster."""
        residuals = -(z @ self.v[own]) @ self.v.T
        residuals[:, own] += z
        return residuals

    def spectrum(self, own: slice) -> tuple[np.ndarray, np.ndarray]:
        """√μ for each eigenvalue of a cluster's B, and the eigenvectors as rows."""
        v = self.v[own]
        complements, axes = np.linalg.eigh(np.eye(len(v)) - v @ v.T)
        is_small = complements < SMALL_EIGENVALUE
        small = axes[:, is_small]
        root = [
            small @ np.linalg.qr(self.residuals(own, small.T).T).R.T,
            axes[:, ~is_small] * np.sqrt(complements[~is_small]),
            self.n[own],
        ]
        vectors, sizes, _ = np.linalg.svd(np.hstack(root), full_matrices=False)
        return sizes, vectors.T

    @cached_property
    def unweighted(self) -> "_AllRows":
        """The same for equal weights: V + N spans the columns as they were given."""
        return _AllRows(np.linalg.qr(self.v + self.n).Q, self.n[:, :0])


def dominant_clusters(
    roots: list[np.ndarray], others: np.ndarray, hat: HatCoordinates
) -> DominantClusters:
    """`roots` and `others` are as `ClusterReader.roots` gives them."""
    rows = _AllRows(*np.hsplit(np.vstack([*roots, others])[:, :-1], [hat.fitted]))
    scores, residuals, nested, inexact = [], [], [], []
    ordinary, high = list[Spectra](), list[Spectra]()
    for root, own in zip(roots, consecutive(list(map(len, roots))), strict=True):
        sizes, vectors = rows.spectrum(own)
        rounding = hat.rounding * max(sizes[0], 1.0)
        is_null = sizes <= SINGULAR * rounding
        gains = 1 / np.where(is_null, np.inf, sizes)  # the Moore-Penrose inverse
        z, e = vectors @ root[:, :-1], vectors @ root[:, -1]
        scores.append(gains * e @ z[:, : hat.reported])

        y = z[:, : hat.fitted]
        is_nested = is_null
        if hat.is_weighted and is_null.any():
            # Unless it is only the weights that hide the other clusters.
            unweighted, _ = rows.unweighted.spectrum(own)
            is_nested = is_null & ((unweighted <= SINGULAR * rounding).sum() >= is_null.sum())
        nested.append(y[is_nested])
        errors = np.where(is_null, 1.0, rounding * gains)
        inexact.append((y * errors[:, None])[~is_nested])

        spectra = Spectra(np.where(is_null[:, None], 0.0, z)[None], gains[None])
        if (is_small := spectra.is_small[0]).any():
            scaled = vectors[is_small] * gains[is_small, None]
            residuals.append(np.hstack([rows.residuals(own, scaled), scaled @ rows.n[own]]))
        (high if is_small.any() else ordinary).append(spectra)

    unit = np.vstack(residuals) if residuals else np.empty((0, 0))
    return DominantClusters(
        scores=np.array(scores),
        ordinary=ordinary,
        high=HighLeverage(high, correlations=unit @ unit.T),
        # V·y is W^½·Q·L⁻ᵀy, and a score of y is L·y among the effects.
        nested=_turned(np.vstack(nested), hat.inverse)[:, : hat.reported],
        inexact=_turned(np.vstack(inexact), hat.lower.T)[:, : hat.reported],
    )


def _turned(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The rows times a matrix, but at the lengths that they had."""
    turned = rows @ matrix
    return turned * (lengths(rows) / np.where(rows.any(axis=1), lengths(turned), 1.0))[:, None]
