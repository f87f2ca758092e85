"""The slopes for many ridges at once, in float64: enough to cross-validate them.

C is the centred XᵀWX, and c the centred XᵀWy.
"""

from collections.abc import Sequence

import numpy as np

from sumsq.kernels.layout import UNIT_ROUNDOFF
from sumsq.numerics.penalised.centred import CentredMoments
from sumsq.numerics.penalised.centred_gram import lower_bands
from sumsq.numerics.penalised.path_solver import ridge_weights
from sumsq.numerics.penalised.penalty import Penalty

_LARGEST_CONDITION = 1e8  # of C + λI
_BLOCK = 64  # the candidates for pivots that are tried together
_LEAST_PIVOT_SHARE = 0.1  # of the largest. A smaller one waits for a later block


@np.errstate(all="ignore")
def ridge_slopes(moments: CentredMoments, penalties: Sequence[Penalty]) -> np.ndarray:
    """b = (C + λI)⁻¹c, in units that penalise all columns alike. NaN where that loses digits."""
    p, ridges = len(moments.scale) - 1, np.array([each.ridge for each in penalties], float)
    weights, diagonal = ridge_weights(moments, penalties[0].standardize)[0], moments.diagonal[:p]
    units = np.where(diagonal > 0, weights**-0.5, 0.0)
    trace = np.sum(diagonal * units * units)
    is_right_in_floats = moments.noise < UNIT_ROUNDOFF
    if not (p and np.isfinite(trace) and is_right_in_floats):
        return np.full((len(ridges), p), np.nan)

    products = moments.with_response()[0, :p] * units
    if 4 * moments.nobs > 3 * p or not trace:  # reducing C to its rank would save too little
        gram = np.zeros((p, p))
        for start, stop, band in lower_bands(moments.gram, np.arange(p)):
            gram[start:stop, :stop] = band * units[:stop] * units[start:stop, None]
        return _solve_for_each(gram, products[None], ridges, is_singular=False) * units

    # With C = RᵀR and c = Rᵀz + λs, Woodbury's identity gives b = Rᵀ(RRᵀ + λI)⁻¹(z - Rs) + s.
    # It holds for any z. With the effects Qᵀy, the rest s is next to nothing, so nothing cancels.
    r, effects = _pivoted_cholesky(moments, units)
    rest = (products - effects @ r) / ridges[:, None]
    duals = _solve_for_each(r @ r.T, effects - rest @ r.T, ridges, is_singular=True)
    return (duals @ r + rest) * units


def _pivoted_cholesky(moments: CentredMoments, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R and Qᵀy, of X = QR, where R is rank × p. The only whole rows of C read are the pivots'."""
    from scipy.linalg.lapack import dpstrf, dtrtri

    p, rank = len(units), 0
    most = min(moments.nobs - moments.has_intercept, p)
    r, unexplained = np.empty((most, p + 1)), moments.diagonal[:p] * units * units
    negligible = p * UNIT_ROUNDOFF * unexplained.max()
    while rank < most and unexplained.max() > negligible:
        tried, known = np.sort(np.argsort(-unexplained)[:_BLOCK]), r[:rank]
        block = moments.gram.cells(tried, tried)[0] * units[tried] * units[tried, None]
        block -= known[:, tried].T @ known[:, tried]
        if not block.diagonal().max() > negligible:
            break
        factor, order, count, _ = dpstrf(block, tol=_LEAST_PIVOT_SHARE * block.diagonal().max())
        count = min(count, most - rank)
        pivots = tried[order[:count] - 1]

        rows = moments.rows(pivots)[0] * np.append(units, 1.0) * units[pivots, None]
        inverse, _ = dtrtri(np.triu(factor[:count, :count]))
        new = r[rank : rank + count] = inverse.T @ (rows - known[:, pivots].T @ known)
        unexplained -= np.square(new[:, :p]).sum(axis=0)
        rank += count
    return r[:rank, :p], r[:rank, p]


def _solve_for_each(
    matrix: np.ndarray, rights: np.ndarray, ridges: np.ndarray, is_singular: bool
) -> np.ndarray:
    """(A + λI)⁻¹·right, as a row for each λ. `rights` has a row for each, or one for all.

    With A = QTQᵀ and T tridiagonal, that is Q(T + λI)⁻¹Qᵀ·right, which spares the eigenvectors.
    Only A's lower triangle is read. `is_singular` says that C is, though A may not be.
    """
    from scipy.linalg import lapack

    # LAPACK's reflectors skip the first row, so with a border of zeros they span all of A.
    size = len(matrix)
    bordered = np.zeros((size + 1, size + 1), order="F")
    bordered[1:, 1:] = matrix
    lwork = int(lapack.dsytrd_lwork(size + 1, lower=True)[0])
    reflectors, diagonal, below, tau, _ = lapack.dsytrd(bordered, True, lwork, overwrite_a=True)
    reflectors = np.asfortranarray(reflectors[1:, :-1])

    def reflected(rows: np.ndarray, transpose: str) -> np.ndarray:
        lwork = 64 * (len(rows) + 65)  # for LAPACK's largest block, which is 64
        return np.transpose(lapack.dormqr("L", transpose, reflectors, tau, rows.T, lwork)[0])

    # The border adds an eigenvalue of 0, so A's least is the second.
    least = 0.0 if is_singular else _eigenvalue(diagonal, below, 2)
    greatest = _eigenvalue(diagonal, below, size + 1)
    is_safe = greatest + ridges < _LARGEST_CONDITION * (least + ridges)
    solutions = np.full((len(ridges), size), np.nan)
    if is_safe.any():
        sides = np.broadcast_to(reflected(rights, "T"), solutions.shape)[is_safe]
        bands = np.zeros((2, *sides.shape))  # each T + λI is a block of one tridiagonal matrix
        bands[0], bands[1, :, :-1] = diagonal[1:] + ridges[is_safe, None], below[1:]
        # This cannot fail, since the safe ones are positive definite.
        _, found, _ = lapack.dpbsv(bands.reshape(2, -1), sides.ravel(), lower=True)
        solutions[is_safe] = reflected(found.reshape(sides.shape), "N")
    return solutions


def _eigenvalue(diagonal: np.ndarray, below: np.ndarray, k: int) -> float:
    """The kth least of a tridiagonal matrix, counting from 1."""
    from scipy.linalg.lapack import dstebz

    unit = diagonal.max() or 1.0  # bisection squares the entries, which might overflow
    by_index = 2
    _, values, *_ = dstebz(diagonal / unit, below / unit, by_index, 0.0, 0.0, k, k, 0.0, "E")
    return float(unit * values[0])
