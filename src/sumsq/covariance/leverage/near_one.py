"""Rows of a fit with a bar whose 1 - h cancels, or that hold nearly the whole RSS.

The exact tier does not see demeaned or projected rows. So these are summed over the other rows j:

    Σ hᵢⱼ² = h·(1 - h),    Σ (eⱼ + hᵢⱼ·e / (1 - h))² = the RSS without row i

That has a relative error of ε / √(1 - h), and not ε / (1 - h). Where even that is too much, the
model is fitted again without the row.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sumsq.covariance.covariance_estimator import Solved
from sumsq.covariance.leverage.hat_coordinates import SINGULAR
from sumsq.covariance.leverage.high_leverage import MOST_ERROR, InfluentialRow
from sumsq.covariance.leverage.leverages import Leverages
from sumsq.covariance.leverage.refits import FEW_REFITS, can_refit, refit
from sumsq.linalg import Block, Factorization, NoLeverages, WhitenedRows
from sumsq.linalg.effect_coordinates import EffectRows, WeightedDummies
from sumsq.linalg.refitting import effects_moved
from sumsq.sources.base import Batch

_MOST_CELLS = 10**9  # of the hat matrix, for the rows that are summed again

Chooser = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of rows, by their e and 1 - h


class _UsedCoordinates(NamedTuple):
    """Used rows, along the last axis."""

    positions: np.ndarray  # among the input rows
    values: np.ndarray  # [Q e]
    effects: EffectRows

    def take(self, chosen: np.ndarray) -> "_UsedCoordinates":
        return _UsedCoordinates(
            self.positions[chosen], self.values[:, chosen], self.effects.take(chosen)
        )

    @classmethod
    def joined(cls, parts: list["_UsedCoordinates"]) -> "_UsedCoordinates":
        flat = [(each.positions, each.values, *each.effects) for each in parts]
        positions, values, *effects = (np.hstack(each) for each in zip(*flat, strict=True))
        return cls(positions, values, EffectRows(*effects))


class _Sums(NamedTuple):
    """Over the rows j other than i, with rⱼ = eⱼ + t·hᵢⱼ for some t."""

    effect_squares: np.ndarray  # Σ hᵢⱼ², for the hat matrix of the effects alone
    squares: np.ndarray  # Σ hᵢⱼ²
    rss: np.ndarray  # Σ rⱼ²


def summed_again(
    fit: Solved, leverages: Leverages, choose: Chooser, needs_rss: bool = False
) -> list[InfluentialRow]:
    """The chosen rows, but for any that the effects fit exactly. Raises `NoLeverages`."""
    places = _find(fit, leverages, choose)
    positions, count = list(places), len(places)
    if count * fit.factorization.nobs > _MOST_CELLS:
        raise _too_many(count)
    if not count:
        return []

    def all_rows() -> Iterator[_UsedCoordinates]:
        return _rows(fit, leverages, count)

    own = _UsedCoordinates.joined(
        [each.take(np.isin(each.positions, positions)) for each in all_rows()]
    )
    whitened, residuals = own.values[:-1], own.values[-1]
    leverage = own.effects.leverage + np.square(whitened).sum(axis=0)
    sums, is_near = _summed(all_rows(), own, np.zeros(count)), 1 - leverage < leverages.near_one
    complements = np.where(is_near, sums.squares / leverage, 1 - leverage)

    least, null = (leverages.rounding / MOST_ERROR) ** 2, (SINGULAR * leverages.rounding) ** 2
    is_null, needs_refit = complements <= null, complements < least
    complements[needs_refit] = 0.0
    rss = np.full(count, np.nan)
    if needs_rss:
        steps = residuals / np.where(needs_refit, np.inf, complements)
        rss = _summed(all_rows(), own, steps).rss
        needs_refit |= rss < least * (sums.rss + steps**2)
    # Many leverages within rounding of 1 are taken for 1: levels with a single row.
    is_one = is_null & (is_null.sum() > FEW_REFITS)
    is_absorbed = is_one & (own.effects.leverage > 0.5) & (sums.effect_squares <= null)
    needs_refit &= ~is_one
    if not can_refit(fit, int(needs_refit.sum())):
        raise _too_many(count)

    def row_at(i: int) -> InfluentialRow | None:
        row = InfluentialRow(
            position=positions[i],
            place=places[positions[i]],
            whitened=whitened[:, i],
            change=fit.factorization.change_along(whitened[:, i]),
            residual=float(residuals[i]),
            complement=float(complements[i]),
            rss_without=float(rss[i]),
        )
        return _by_refit(fit, row, own.values[:, i]) if needs_refit[i] else row

    return list(filter(None, map(row_at, np.flatnonzero(~is_absorbed).tolist())))


def _too_many(count: int) -> NoLeverages:
    return NoLeverages(f"{count:,} rows have a leverage near 1, which is too many")


def _find(fit: Solved, leverages: Leverages, choose: Chooser) -> dict[int, str]:
    """The rows' positions, and their places for a message."""
    whitener = fit.factorization.whitener()

    def search(batch: Batch, block: Block) -> tuple[int, dict[int, str]]:
        found = []
        for rows, leverage, is_absorbed in leverages.read(whitener, batch, block):
            is_chosen = choose(rows.residuals, 1 - leverage) & ~is_absorbed
            found += (rows.rows.start + np.flatnonzero(is_chosen)).tolist()
        return batch.rows, {position: batch.locate(position) for position in found}

    places, start = dict[int, str](), 0
    for count, found in fit.design.map_with_batches(search):
        places |= {start + position: place for position, place in found.items()}
        start += count
    return places


def _rows(fit: Solved, leverages: Leverages, more: int) -> Iterator[_UsedCoordinates]:
    """The dense coordinates are formed here, since a whole batch of them may be large."""
    whitener, effects, start = fit.factorization.whitener(), leverages.effects, 0

    def read(batch: Batch, block: Block) -> tuple[list[WhitenedRows], WeightedDummies | None]:
        return list(whitener(block)), effects.dummies(batch) if effects else None

    for chunks, dummies in fit.design.map_with_batches(read):
        for chunk in chunks:
            parts = effects.beside(chunk, dummies, more) if effects and dummies else _alone(chunk)
            for rows, own in parts:
                positions = start + np.arange(rows.rows.start, rows.rows.stop)
                values = np.vstack([rows.whitened, rows.residuals])
                yield _UsedCoordinates(positions, values, own).take(rows.used)
        start += chunks[-1].rows.stop


def _alone(rows: WhitenedRows) -> Iterator[tuple[WhitenedRows, EffectRows]]:
    nothing = rows.whitened[:0]
    yield rows, EffectRows(np.zeros(len(rows.residuals), np.int32), nothing, nothing)


def _summed(
    all_rows: Iterator[_UsedCoordinates], own: _UsedCoordinates, steps: np.ndarray
) -> _Sums:
    sums = np.zeros((len(_Sums._fields), len(steps)))
    for rows in all_rows:
        is_other = own.positions[:, None] != rows.positions
        of_effects = own.effects.hats(rows.effects) * is_other
        hats = of_effects + own.values[:-1].T @ rows.values[:-1] * is_other
        residuals = rows.values[-1] * is_other + steps[:, None] * hats
        pairs = (of_effects, of_effects), (hats, hats), (residuals, residuals)
        sums += [np.einsum("ij,ij->i", *pair) for pair in pairs]
    return _Sums(*sums)


def _by_refit(fit: Solved, row: InfluentialRow, values: np.ndarray) -> InfluentialRow | None:
    """None if the effects fit the row exactly. `values` are its [q e].

    With t = e / (1 - h), leaving it out moves the effects by -t·q and the RSS by -t·e.
    """
    own, other = fit.factorization, _refit_without(fit, values)
    if other is None or other.rank < own.rank:  # its leverage is 1
        return row
    if other.df_resid == own.df_resid:
        return None
    rss = float(other.user_squares(other.rss) / own.user_squares(1))
    if row.complement:
        return row._replace(rss_without=rss)
    change, q = own.change_to(other), row.whitened
    moved = float(effects_moved(own, change) @ q)
    # Two stages have no such identity, since the first moves too.
    if fit.spec.formula.instruments or not moved or other.df_resid != own.df_resid - 1:
        raise NoLeverages(f"the leverage of {row.place} is too near 1 to keep its digits")
    t, fall = -moved / float(q @ q), float(own.rss) - rss
    # e is known twice: as the row's own residual, and from the fall in the RSS.
    is_own_more_accurate = abs(values[-1]) * math.sqrt(own.rss) > fall
    e = float(values[-1]) if is_own_more_accurate else fall / t
    change = change.mixed(np.array([[-1 / t]]))
    return row._replace(change=change, residual=e, complement=abs(e / t), rss_without=rss)


def _refit_without(fit: Solved, values: np.ndarray) -> Factorization | None:
    """The row is known by its [q e]: one with a twin has a leverage of at most a half."""
    reader, whitener = fit.design.reader, fit.factorization.whitener()

    def is_other(batch: Batch) -> np.ndarray:
        chunks = [
            np.vstack([rows.whitened, rows.residuals]) for rows in whitener(reader.read(batch))
        ]
        return np.asarray((np.hstack(chunks) != values[:, None]).any(axis=0))

    return refit(fit, is_other)
