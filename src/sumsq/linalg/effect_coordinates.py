"""The absorbed effects' own orthonormal coordinates, which complete the whitened rows."""

from sumsq.linalg.absorption import Absorption
from sumsq.linalg.whitening import NoLeverages
from sumsq.numerics.absorbing.effects_basis import (
    EffectRows,
    EffectsBasis,
    IllConditioned,
    WeightedDummies,
    multiplications,
)
from sumsq.numerics.absorbing.effects_rank import is_small
from sumsq.numerics.absorbing.reduced_system import ReducedSystem

__all__ = ["EffectRows", "EffectsBasis", "WeightedDummies", "effects_basis"]

_MOST_MULTIPLICATIONS = 1e12  # about twenty seconds


def effects_basis(absorption: Absorption, first: int, threads: int | None) -> EffectsBasis:
    """The levels of every effect but `first` take dense coordinates."""
    incidence = absorption.incidence
    system = ReducedSystem(incidence, incidence.cells.weights, first, threads)
    levels = sum(incidence.levels) - incidence.levels[first]
    if not is_small(system) or multiplications(system) > _MOST_MULTIPLICATIONS:
        raise NoLeverages(
            f"{levels:,} levels of the absorbed effects would each need a dense column, which is "
            "too many"
        )
    try:
        return EffectsBasis(system)
    except IllConditioned:
        raise NoLeverages(
            "the weights are too unequal, or the absorbed effects too nearly collinear, for the "
            "leverages to keep their digits"
        ) from None
