"""The leverages of the regression on dummies, for a fit with absorbed effects or instruments.

A row's leverage is its squared length in the whitened columns and the effects' coordinates. The
exact tier does not see those rows, so where 1 - h cancels it is summed over the other rows j:

    Σ hᵢⱼ² = h·(1 - h),    Σ hᵢⱼ·eⱼ = -h·e,    Σ (eⱼ + hᵢⱼ·e / (1 - h))² = the RSS without row i

That has a relative error of ε / √(1 - h), and not ε / (1 - h).
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sumsq.covariance.cluster_blocks import Whitened
from sumsq.covariance.covariance_estimator import Solved
from sumsq.covariance.effect_rows import Effects, add_by_level, at_levels
from sumsq.covariance.high_leverage import InfluentialRow
from sumsq.design.design import Design
from sumsq.linalg import Block, NoLeverages, WhitenedRows, Whitener
from sumsq.linalg.effect_coordinates import EffectRows, WeightedDummies
from sumsq.sources.base import Batch

_ROUNDING = 2e-16  # of a coordinate, with no effects
_NEAR_ONE = 1e-3  # wider than for a plain fit, since demeaned rows have fewer digits
_MOST_ERROR = 3e-10
_SINGULAR = 200  # a length within this many times its rounding is 0
_NO_COORDINATES = 1e-11  # a whitened row this short is what demeaning has left of 0
_MOST_CELLS = 10**9  # of the hat matrix, for the rows that are summed again


class LeveragedRows(NamedTuple):
    rows: WhitenedRows
    leverage: np.ndarray
    is_absorbed: np.ndarray  # the effects fit the row exactly, so it decides no coefficient


class _Rows(NamedTuple):
    """Used rows, along the last axis."""

    positions: np.ndarray  # among the input rows
    values: np.ndarray  # [Q e]
    effects: EffectRows

    def take(self, chosen: np.ndarray) -> "_Rows":
        return _Rows(self.positions[chosen], self.values[:, chosen], self.effects.take(chosen))

    @classmethod
    def joined(cls, parts: list["_Rows"]) -> "_Rows":
        flat = [(each.positions, each.values, *each.effects) for each in parts]
        positions, values, *effects = (np.hstack(each) for each in zip(*flat, strict=True))
        return cls(positions, values, EffectRows(*effects))


class _Sums(NamedTuple):
    """Over the rows j other than i, with rⱼ = eⱼ + t·hᵢⱼ for some t."""

    effect_squares: np.ndarray  # Σ hᵢⱼ², for the hat matrix of the effects alone
    squares: np.ndarray  # Σ hᵢⱼ²
    products: np.ndarray  # Σ hᵢⱼ·rⱼ
    rss: np.ndarray  # Σ rⱼ²


class Leverages(NamedTuple):
    effects: Effects | None

    @classmethod
    def of(cls, design: Design) -> "Leverages":
        """Raises `NoLeverages` if they cannot be had."""
        return cls(Effects.of(design) if design.formula.absorbed else None)

    @property
    def rounding(self) -> float:
        return self.effects.basis.rounding if self.effects else _ROUNDING

    @property
    def near_one(self) -> float:
        """A smaller 1 - h must be summed again."""
        return max(_NEAR_ONE, self.rounding / _MOST_ERROR)

    def read(self, whitener: Whitener, batch: Batch, block: Block) -> Iterator[LeveragedRows]:
        if self.effects is None:
            for rows in whitener(block):
                yield LeveragedRows(rows, rows.leverage, np.zeros(len(rows.residuals), bool))
            return
        for rows, own in self.effects.read(Whitened(whitener), batch, block):
            of_effects, of_columns = own.leverage, rows.leverage
            is_absorbed = 1 - of_effects <= _SINGULAR * self.rounding
            is_absorbed &= of_columns <= _NO_COORDINATES**2
            yield LeveragedRows(
                rows, np.where(is_absorbed, 1.0, of_effects + of_columns), is_absorbed
            )

    def influential_rows(
        self, fit: Solved, is_influential: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> list[InfluentialRow]:
        """Those chosen by their residual and 1 - h, but for any that the effects fit exactly.

        What would not keep its digits is a complement of 0, or an `rss_without` of NaN.
        """
        places = self._find(fit, is_influential)
        if len(places) * fit.factorization.nobs > _MOST_CELLS:
            raise NoLeverages(f"{len(places):,} rows have a leverage near 1, which is too many")
        if not places:
            return []
        rows, positions = self._swept_again(fit, len(places)), list(places)
        own = _Rows.joined([each.take(np.isin(each.positions, positions)) for each in rows()])
        whitened, residuals = own.values[:-1], own.values[-1]
        leverage = own.effects.leverage + np.square(whitened).sum(axis=0)

        sums, is_near = _summed(rows(), own, np.zeros(len(places))), 1 - leverage < self.near_one
        complements = np.where(is_near, sums.squares / leverage, 1 - leverage)
        residuals = np.where(is_near, -sums.products / leverage, residuals)
        least = (self.rounding / _MOST_ERROR) ** 2
        complements[complements < least] = 0.0
        left_out = residuals / np.where(complements > 0, complements, np.inf)
        rss = _summed(rows(), own, left_out).rss
        rss[(complements == 0) | (rss < least * (sums.rss + left_out**2))] = np.nan

        is_absorbed = own.effects.leverage > 0.5
        is_absorbed &= sums.effect_squares <= (_SINGULAR * self.rounding) ** 2
        return [
            InfluentialRow(
                position=positions[i],
                place=places[positions[i]],
                whitened=whitened[:, i],
                change=fit.factorization.change_along(whitened[:, i]),
                residual=float(residuals[i]),
                complement=float(complements[i]),
                rss_without=float(rss[i]),
            )
            for i in np.flatnonzero(~is_absorbed)
        ]

    def _find(
        self, fit: Solved, is_influential: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> dict[int, str]:
        """Their positions, and their places for a message."""
        whitener = fit.factorization.whitener()

        def search(batch: Batch, block: Block) -> tuple[int, dict[int, str]]:
            found = []
            for rows, leverage, is_absorbed in self.read(whitener, batch, block):
                is_chosen = is_influential(rows.residuals, 1 - leverage) & ~is_absorbed
                found += (rows.rows.start + np.flatnonzero(is_chosen)).tolist()
            return batch.rows, {position: batch.locate(position) for position in found}

        places, start = dict[int, str](), 0
        for count, found in fit.design.map_with_batches(search):
            places |= {start + position: place for position, place in found.items()}
            start += count
        return places

    def _rows(self, fit: Solved, more: int) -> Iterator[_Rows]:
        """The dense coordinates are formed here, since a whole batch of them may be large."""
        whitener, effects, start = fit.factorization.whitener(), self.effects, 0

        def read(batch: Batch, block: Block) -> tuple[list[WhitenedRows], WeightedDummies | None]:
            return list(whitener(block)), effects.dummies(batch) if effects else None

        for chunks, dummies in fit.design.map_with_batches(read):
            for chunk in chunks:
                parts = (
                    effects.beside(chunk, dummies, more) if effects and dummies else _alone(chunk)
                )
                for rows, own in parts:
                    positions = start + np.arange(rows.rows.start, rows.rows.stop)
                    values = np.vstack([rows.whitened, rows.residuals])
                    yield _Rows(positions, values, own).take(rows.used)
            start += chunks[-1].rows.stop

    def _swept_again(self, fit: Solved, more: int) -> Callable[[], Iterator[_Rows]]:
        """Passes over the rows, less what the iteration has left in them of the effects."""
        if self.effects is None:
            return lambda: self._rows(fit, more)
        basis, width = self.effects.basis, fit.factorization.rank + 1
        first, others = np.zeros((basis.terms, basis.levels, width)), np.zeros((width, basis.rank))
        for _, values, own in self._rows(fit, more):
            add_by_level(first, own.levels, own.first, values)
            others += values @ own.others.T

        def swept(rows: _Rows) -> _Rows:
            own = rows.effects
            left = at_levels(first, own.levels, own.first) + others @ own.others
            return rows._replace(values=rows.values - left)

        return lambda: map(swept, self._rows(fit, more))


def _alone(rows: WhitenedRows) -> Iterator[tuple[WhitenedRows, EffectRows]]:
    nothing = rows.whitened[:0]
    yield rows, EffectRows(np.zeros(len(rows.residuals), np.int32), nothing, nothing)


def _summed(all_rows: Iterator[_Rows], own: _Rows, steps: np.ndarray) -> _Sums:
    sums = np.zeros((len(_Sums._fields), len(steps)))
    for rows in all_rows:
        is_other = own.positions[:, None] != rows.positions
        of_effects = own.effects.hats(rows.effects) * is_other
        hats = of_effects + own.values[:-1].T @ rows.values[:-1] * is_other
        residuals = rows.values[-1] * is_other + steps[:, None] * hats
        pairs = (of_effects, of_effects), (hats, hats), (hats, residuals), (residuals, residuals)
        sums += [np.einsum("ij,ij->i", *pair) for pair in pairs]
    return _Sums(*sums)
