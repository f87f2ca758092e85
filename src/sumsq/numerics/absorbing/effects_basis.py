"""An orthonormal basis for the weighted dummies W^½·D, a few rows at a time.

The first effect's columns are orthogonal already, and a row has one entry for each of its terms.
The other effects' coordinates are dense: W^½·M₁·D₂·R⁻¹, where RᵀR is the Schur complement.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sumsq.numerics.absorbing.dummies import Dummies, dummy_terms
from sumsq.numerics.absorbing.effects_rank import independent_dummies
from sumsq.numerics.absorbing.reduced_system import ReducedSystem, sparse_rows
from sumsq.numerics.block import Block, Weighting
from sumsq.threads import spans

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ROUNDING = 2e-16
_MOST_CONDITION = 1e5
_FLOATS_AT_ONCE = 1 << 19
_HELD_FLOATS = 1 << 24  # of shares·R⁻¹; a larger one is not formed
_SPARSE_COST = 20  # of a multiplication, against one in a dense product


class IllConditioned(Exception):
    """The coordinates would not keep their digits."""


class WeightedDummies(NamedTuple):
    """Some rows of W^½·D."""

    dummies: Dummies
    root_weights: np.ndarray

    @classmethod
    @np.errstate(all="ignore")  # in rows that the fit leaves out
    def of(cls, block: Block, dummies: Dummies) -> "WeightedDummies":
        if block.weights is None:
            return cls(dummies, np.ones(block.rows))
        given = block.weights.astype(np.float64, copy=False)
        roots = 1 / given if block.weighting is Weighting.ERRORS else np.sqrt(given)
        return cls(dummies, roots)

    def take(self, rows: slice) -> "WeightedDummies":
        codes, slopes = self.dummies
        dummies = Dummies(codes[:, rows], [each.take(rows) for each in slopes])
        return WeightedDummies(dummies, self.root_weights[rows])


class EffectRows(NamedTuple):
    """Some rows of the basis, along the last axis."""

    levels: np.ndarray  # of the first effect
    first: np.ndarray  # terms × rows: the coordinates in that level's own columns
    others: np.ndarray  # rank × rows

    @property
    def leverage(self) -> np.ndarray:
        first, others = self.first, self.others
        return np.einsum("ij,ij->j", first, first) + np.einsum("ij,ij->j", others, others)

    def take(self, rows: np.ndarray) -> "EffectRows":
        return EffectRows(self.levels[rows], self.first[:, rows], self.others[:, rows])

    def hats(self, rows: "EffectRows") -> np.ndarray:
        """A block of the effects' hat matrix: these rows by the given ones."""
        shares_level = self.levels[:, None] == rows.levels
        return self.first.T @ rows.first * shares_level + self.others.T @ rows.others


def multiplications(system: ReducedSystem) -> float:
    """About how many the basis takes to find, and to apply to all the cells."""
    cells, size = system.incidence.counts[system.first].cells, system.size
    dense = float(cells.sum()) * size**2
    if _holds_means(system):
        return dense
    reached = np.minimum(cells * len(system.terms), size)  # by each level of the first effect
    return dense + _SPARSE_COST * float(cells @ reached) * size


def _holds_means(system: ReducedSystem) -> bool:
    return system.first_inverses.size * system.size <= _HELD_FLOATS


class EffectsBasis:
    """It holds nothing for each cell, so that it can travel to where the rows are."""

    def __init__(self, system: ReducedSystem) -> None:
        self._columns, self._first, self._others = (
            system.incidence.columns, system.first, system.others,
        )  # fmt: skip
        self._mixings = [each.mixing if len(each.entries) else None for each in system.bases]
        self._first_inverses = system.bases[system.first].inverses
        self.terms, self.levels = self._first_inverses.shape  # of the first effect
        self.first_kept = np.flatnonzero(self._first_inverses)  # its columns that are not aliased
        self._other_terms, self._other_inverses = system.terms, system.inverses

        kept = independent_dummies(system) if system.others else np.empty(0, np.int64)
        self.rank = len(kept)  # of what the first effect leaves of the others
        condition = max(each.cancellation for each in system.bases)
        if self.rank:
            condition *= self._factor(system, kept)
        if not condition <= _MOST_CONDITION:
            raise IllConditioned
        self.rounding = _ROUNDING * condition  # of a coordinate

    def _factor(self, system: ReducedSystem, kept: np.ndarray) -> float:
        """Cholesky QR, twice: the second factor removes the first one's error. Gives ‖R⁻¹‖."""
        first, others = system.sparse_dummies()
        self._shares = (others.T.tocsr() @ first).T.tocsr()  # so that M₁·D₂ = D₂ - D₁·shares
        schur = (others.T.tocsr() @ others - self._shares.T @ self._shares).toarray()
        inverse = np.zeros((system.size, self.rank))
        inverse[kept] = _inverse_factor(schur[np.ix_(kept, kept)])
        self._use(inverse, _holds_means(system))

        gram = np.zeros((self.rank, self.rank))
        for rows in self.parts(first.shape[0]):
            coordinates = self._swept(first[rows], others[rows])
            gram += coordinates.T @ coordinates
        self._use(inverse @ _inverse_factor(gram), _holds_means(system))
        return float(np.sqrt(np.linalg.eigvalsh(self._inverse.T @ self._inverse)[-1]))

    def _use(self, inverse: np.ndarray, holds_means: bool) -> None:
        self._inverse = inverse
        self._means = self._shares @ inverse if holds_means else None

    def _swept(self, first: "csr_array", others: "csr_array") -> np.ndarray:
        if self._means is None:
            return np.asarray((others - first @ self._shares) @ self._inverse)
        swept = np.asarray(others @ self._inverse)
        swept -= first @ self._means
        return swept

    def parts(self, rows: int, more: int = 0) -> Iterator[slice]:
        """So short that their coordinates, and `more` columns, take little memory."""
        at_once = max(_FLOATS_AT_ONCE // (self.rank + more + 1), 1024)
        return (slice(*span) for span in spans(rows, -(-rows // at_once) or 1))

    @np.errstate(all="ignore")  # in rows that the fit leaves out
    def __call__(self, rows: WeightedDummies) -> EffectRows:
        codes, roots = rows.dummies.codes, rows.root_weights
        levels, slopes = codes[self._first], self._orthogonal_slopes(rows.dummies)
        first = np.vstack([roots, slopes[self._first] * roots])
        first *= np.sqrt(self._first_inverses[:, levels])
        if not self.rank:
            return EffectRows(levels, first, first[:0])
        terms = dummy_terms([self.levels], [self.terms - 1])
        other_slopes = np.vstack([slopes[k] for k in self._others])
        swept = self._swept(
            sparse_rows(
                terms, levels[None], slopes[self._first], roots, self._first_inverses.ravel()
            ),
            sparse_rows(
                self._other_terms, codes[self._others], other_slopes, roots, self._other_inverses
            ),
        )
        return EffectRows(levels, first, swept.T)

    def _orthogonal_slopes(self, dummies: Dummies) -> list[np.ndarray]:
        """For each effect, its slopes × rows."""
        entries = self._columns.entries(dummies)[0, :, : dummies.codes.shape[1]]
        slopes = [entries[:0]] * len(self._mixings)
        for k, mixing in enumerate(self._mixings):
            if mixing is not None:
                own = entries[[term.slope for term in self._columns.of_effect(k)[1:]]]
                mixed = mixing[1:, :, dummies.codes[k]]
                slopes[k] = mixed[:, 0] + np.einsum("mjr,jr->mr", mixed[:, 1:], own)
        return slopes


def _inverse_factor(gram: np.ndarray) -> np.ndarray:
    """R⁻¹, where RᵀR is the Gram matrix."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    r, failed = dpotrf(gram)
    if failed:
        raise IllConditioned
    return np.asarray(dtrtri(r)[0])
