"""The meat of two-way clusters (Cameron, Gelbach and Miller, 2011), made positive semidefinite."""

from typing import NamedTuple

import numpy as np

from sumsq.inference.covariance import NOISE, length


class TwoWay(NamedTuple):
    root: np.ndarray
    negative_eigenvalues: int
    negative_variances: np.ndarray  # per coefficient, whether its own was below 0


def two_way(roots: list[np.ndarray], contrasts: np.ndarray) -> TwoWay:
    """From the roots for each way and for their cells. `contrasts` lead to the user's units."""
    first, second, cells = (root @ root.T for root in roots)
    meat = first + second - cells
    noise = NOISE * np.trace(first + second)
    lengths = length(contrasts)
    directions = contrasts / np.where(lengths > 0, lengths, 1.0)[:, None]
    negative_variances = np.einsum("ij,ij->i", directions @ meat, directions) < -noise
    if negative := int((np.linalg.eigvalsh(meat) < -noise).sum()):
        # The eigenvalues meant are those of the coefficients' covariance. Projecting its negative
        # directions out of the meat gives the same matrix, with no inverse to lose digits in.
        contrasts = contrasts[np.argsort(-lengths)]
        vectors = np.linalg.eigh(contrasts @ meat @ contrasts.T)[1][:, :negative]
        away = np.linalg.qr(contrasts.T @ vectors)[0]
        meat = meat - meat @ away @ np.linalg.pinv(away.T @ meat @ away) @ away.T @ meat
    values, vectors = np.linalg.eigh(meat)
    root = vectors * np.sqrt(np.where(values > noise, values, 0.0))
    return TwoWay(root, negative, negative_variances)
