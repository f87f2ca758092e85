"""CR2's coordinates where the weights vary within the levels of an effect nested in the clusters.

With Q₁ that effect's orthonormal columns and Q the rest, write α = W^-½·Q₁, β = W^½·Q₁, a = W^-½·Q
and b = W^½·Q. Then M = I - α·βᵀ sweeps out the effect, with a block for each level, and

    (I - H)(I - H)ᵀ = MMᵀ - ṼṼᵀ + ÑÑᵀ,    Ṽ = M·b·K⁻ᵀ,  Ñ = a·K - Ṽ,  KKᵀ = bᵀb
    MMᵀ = I - vvᵀ + nnᵀ,                  v = β·l⁻ᵀ,    n = α·l - v,  llᵀ = βᵀβ

A cluster's block is singular along v, and all else is orthogonal to v. So vvᵀ can be left out, if
the scores are those of V = (I - vvᵀ)·b·L⁻ᵀ, which is orthonormal. And as no two clusters share a
level, they can all use the same few coordinates for n.
"""

import operator
from collections.abc import Iterator

import numpy as np

from sumsq.covariance.clusters.cluster_blocks import Coordinates
from sumsq.covariance.clusters.cluster_sums import Clustering
from sumsq.covariance.clusters.nesting import varies_within_levels
from sumsq.covariance.leverage.effect_rows import Effects, spread
from sumsq.design.absorbed import AbsorbedDesign
from sumsq.design.design import Design
from sumsq.linalg import Block, CrossProducts, NoLeverages, WhitenedRows, add_by_key
from sumsq.linalg.effect_coordinates import EffectRows
from sumsq.sources.base import Batch

_MOST_CONDITION = 1e5
_MOST_FLOATS = 1 << 26  # of a table by level


def weights_vary(design: Design, effect: int) -> bool:
    """Whether they do within any level of an effect."""
    assert isinstance(design, AbsorbedDesign)
    if design.roles.weights is None:
        return False
    return varies_within_levels(design, effect, lambda _, block: np.asarray(block.weights))


class NestedLevels:
    """Z = [V Ṽ Ñ n], with the raw residuals. It serves as `HatCoordinates` do.

    The nested effect is the first of `effects`. Raises `NoLeverages`.
    """

    def __init__(
        self, design: Design, clusters: Clustering, columns: Coordinates, effects: Effects
    ) -> None:
        self._columns, self._effects, basis = columns, effects, effects.basis
        self.reported, self.fitted = columns.rank, columns.rank + basis.rank
        if basis.terms * basis.levels * self.fitted > _MOST_FLOATS:
            raise NoLeverages(f"{basis.levels:,} nested levels with unequal weights are too many")

        sums, owners = design.fold_with_batches(
            lambda state, *rows: self._add_sums(clusters, state, *rows),
            lambda one, other: (one[0] + other[0], np.maximum(one[1], other[1])),
        )
        self._places = _places_within(owners)
        self._most_levels = int(self._places.max()) + 1
        self._factor_levels(gram=sums[..., : basis.terms].swapaxes(0, 1))
        self._shares = sums[..., basis.terms :].copy()  # βᵀb
        self._overlaps = np.einsum("stl,tlc->slc", self._l_inverse, self._shares)  # vᵀb

        lower = design.fold_with_batches(self._add_products, operator.add).root()  # L
        overlaps = self._overlaps.reshape(-1, self.fitted).T
        self._k = (CrossProducts.of(lower) + CrossProducts.of(overlaps)).root()
        largest, least = np.linalg.norm(self._k, 2), np.linalg.norm(lower, -2)
        if not largest <= _MOST_CONDITION * least:
            raise _too_unequal()
        self.condition = float(largest / least)
        self._inverse, self._k_inverse = np.linalg.inv(lower.T).T, np.linalg.inv(self._k.T).T
        self.to_effects = lower[: self.reported, : self.reported]

        counts = [self.fitted] * 3 + [basis.terms * self._most_levels]
        self.signs = np.repeat([0.0, -1.0, 1.0, 1.0], counts)
        self.signs_between = np.repeat([0.0, -1.0, 1.0, 0.0], counts)
        self.rank = len(self.signs)

    def _rows(
        self, batch: Batch, block: Block, more: int = 0
    ) -> Iterator[tuple[WhitenedRows, EffectRows]]:
        """The whitened rows are all of Q."""
        for rows, own in self._effects.read(self._columns, batch, block, more):
            yield rows._replace(whitened=np.vstack([rows.whitened, own.others])), own

    def _add_sums(
        self,
        clusters: Clustering,
        state: tuple[np.ndarray, np.ndarray] | None,
        batch: Batch,
        block: Block,
    ) -> tuple[np.ndarray, np.ndarray]:
        """βᵀ·[β b] for each level, and the number of its cluster."""
        terms, levels = self._effects.basis.terms, self._effects.basis.levels
        sums, owners = state or (np.zeros((terms, levels, terms + self.fitted)), np.zeros(levels))
        numbers = clusters.numbers(batch)
        for rows, own in self._rows(batch, block):
            values = rows.used_only(np.vstack([own.first, rows.whitened]) * rows.root_weights)
            codes = rows.used_only(own.levels).astype(np.int64)
            for total, beta in zip(sums, values[:terms], strict=True):
                add_by_key(total, codes, np.ascontiguousarray(values * beta))
            owners[codes] = rows.used_only(numbers[rows.rows])
        return sums, owners

    def _factor_levels(self, gram: np.ndarray) -> None:
        """l and l⁻¹, with the levels along the last axis."""
        is_aliased = np.diagonal(gram, axis1=1, axis2=2) == 0
        gram = gram + np.eye(gram.shape[1]) * (is_aliased * gram[:, :1, 0])[:, None]
        eigenvalues = np.linalg.eigvalsh(gram)
        if not (eigenvalues[:, -1] < _MOST_CONDITION * eigenvalues[:, 0]).all():
            raise _too_unequal()
        lower = np.linalg.cholesky(gram)
        self._l, self._l_inverse = np.moveaxis(lower, 0, 2), np.moveaxis(np.linalg.inv(lower), 0, 2)

    def _v(self, rows: WhitenedRows, own: EffectRows) -> np.ndarray:
        beta = own.first * rows.root_weights
        return np.asarray(np.einsum("str,tr->sr", self._l_inverse[..., own.levels], beta))

    @np.errstate(all="ignore")  # in rows of weight 0
    def _beyond_v(self, rows: WhitenedRows, own: EffectRows) -> np.ndarray:
        """(I - vvᵀ)·b."""
        along = _at_levels(self._overlaps, own.levels, self._v(rows, own))
        return np.asarray(rows.whitened * rows.root_weights - along)

    def _add_products(
        self, products: CrossProducts | None, batch: Batch, block: Block
    ) -> CrossProducts:
        products = products or CrossProducts(self.fitted)
        for rows, own in self._rows(batch, block):
            products.add(self._beyond_v(rows, own))
        return products

    def read(self, batch: Batch, block: Block) -> Iterator[WhitenedRows]:
        return (self._of_rows(*both) for both in self._rows(batch, block, self.rank))

    @np.errstate(all="ignore")  # in rows of weight 0
    def _of_rows(self, rows: WhitenedRows, own: EffectRows) -> WhitenedRows:
        roots = rows.root_weights
        alpha, a, b = own.first / roots, rows.whitened / roots, rows.whitened * roots
        swept = self._k_inverse @ (b - _at_levels(self._shares, own.levels, alpha))
        n = np.einsum("tsr,tr->sr", self._l[..., own.levels], alpha) - self._v(rows, own)
        parts = [
            self._inverse @ self._beyond_v(rows, own),
            swept,
            self._k.T @ a - swept,
            spread(n, self._places[own.levels], self._most_levels),
        ]
        return WhitenedRows(rows.rows, np.vstack(parts), rows.residuals / roots, 1.0)


def _at_levels(table: np.ndarray, levels: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """For a table of terms × levels × columns: each row's Σ entry·table over the terms."""
    return np.einsum("trc,tr->cr", table[:, levels], entries)


def _too_unequal() -> NoLeverages:
    return NoLeverages("the weights within the nested levels are too unequal")


def _places_within(owners: np.ndarray) -> np.ndarray:
    """Each level's place among those of its cluster."""
    order = np.argsort(owners, kind="stable")
    places = np.empty(len(owners), np.int64)
    places[order] = np.arange(len(owners)) - np.searchsorted(owners[order], owners[order])
    return places
