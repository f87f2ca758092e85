"""Within each level of an effect, its slopes made orthogonal to the level and to each other."""

from typing import NamedTuple

import numpy as np

from sumsq.errors import SumsqError
from sumsq.kernels.layout import ALIAS_TOLERANCE

_RANGE = 1e100  # within this, the weighted squares of a slope stay in float64


class OrthogonalSlopes(NamedTuple):
    """The first axis of each is the effect's terms: its level, and then its slopes."""

    entries: np.ndarray  # in each cell, without the level's, which are 1
    mixing: np.ndarray  # terms × terms × levels: each new column as a sum of the old ones
    inverses: np.ndarray  # one over each column's sum of squares, or 0 if it is aliased
    cancellation: float = 1.0  # the most that an old column is longer than its new one, as a factor

    def new_sums(self, sums: np.ndarray) -> np.ndarray:
        """DᵀW·Z for the new columns, from that for the old."""
        return self._mixed("mjl,jlq->mlq", sums)

    def old_effects(self, effects: np.ndarray) -> np.ndarray:
        """The effects of the old columns that give the same fit."""
        return self._mixed("mjl,mlq->jlq", effects)

    def _mixed(self, subscripts: str, table: np.ndarray) -> np.ndarray:
        if not len(self.entries):
            return table
        by_term = table.reshape(*self.inverses.shape, -1)
        return np.einsum(subscripts, self.mixing, by_term).reshape(table.shape)


def rounding_of_slopes(
    codes: np.ndarray, entries: np.ndarray, origins: list[np.ndarray]
) -> np.ndarray:
    """For each slope and level, the squared length that may be input rounding."""
    squares = []
    for slope, own in zip(entries, origins, strict=True):
        sizes = np.bincount(codes, np.abs(slope) + np.abs(own[codes]))
        if ((sizes > 0) & (sizes < 1 / _RANGE)).any() or not sizes.max() < _RANGE:
            raise SumsqError(
                f"The variable of an absorbed slope must lie between {1 / _RANGE:g} and "
                f"{_RANGE:g} in size. Rescale it."
            )
        is_whole = (slope == np.rint(slope)).all() and (own == np.rint(own)).all()
        values = slope if is_whole else slope + own[codes]
        squares.append(np.bincount(codes, (ALIAS_TOLERANCE * values) ** 2))
    return np.array(squares)


def orthogonal_slopes(
    codes: np.ndarray,
    totals: np.ndarray,
    weights: np.ndarray | float,
    entries: np.ndarray,
    aliased_below: np.ndarray,
) -> OrthogonalSlopes:
    """Gram and Schmidt's method, twice, in all levels at once. `totals` are the levels' weights."""
    terms = len(entries) + 1
    mixing = np.broadcast_to(np.eye(terms)[:, :, None], (terms, terms, len(totals)))
    if terms == 1:
        return OrthogonalSlopes(entries, mixing, 1 / totals[None])
    mixing, inverses = mixing.copy(), np.zeros((terms, len(totals)))
    inverses[0] = 1 / totals
    columns, cancellation = np.vstack([np.ones(len(codes)), entries]), 1.0
    for m in range(1, terms):
        for j in [*range(m), *range(m)]:
            shares = np.bincount(codes, weights * columns[m] * columns[j]) * inverses[j]
            columns[m] -= shares[codes] * columns[j]
            mixing[m] -= shares * mixing[j]
        squares = np.bincount(codes, weights * columns[m] ** 2)
        is_kept = squares > aliased_below[m - 1]
        inverses[m, is_kept] = 1 / squares[is_kept]
        columns[m] *= is_kept[codes]
        before = np.bincount(codes, weights * entries[m - 1] ** 2)
        cancellation = max(cancellation, np.sqrt(before * inverses[m]).max())
    return OrthogonalSlopes(columns[1:], mixing, inverses, cancellation)
