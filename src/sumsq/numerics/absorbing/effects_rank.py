"""How many degrees of freedom the absorbed effects take. The weights play no part."""

from typing import NamedTuple

import numpy as np

from sumsq import kernels, limits
from sumsq.numerics.absorbing.cell_table import Incidence
from sumsq.numerics.absorbing.reduced_system import ReducedSystem

_LEAST_PIVOT = 1e-11  # of a column's sum of squares: 2,000 columns leave 1e-12 of rounding


class EffectsRank(NamedTuple):
    rank: int
    is_exact: bool  # or else it may be too high


def effects_rank(system: ReducedSystem) -> EffectsRank:
    incidence = system.incidence
    first_rank = int(np.count_nonzero(system.first_inverses))
    if not system.others:
        return EffectsRank(first_rank, True)
    is_two_way = len(incidence.columns.terms) == 2
    if not is_two_way and is_small(system):
        return EffectsRank(first_rank + len(independent_dummies(system)), True)
    # Each connected component of two effects has one column too many (Abowd, Creecy and Kramarz).
    repeated = sum(most_components(incidence, k)[1] for k in range(1, len(incidence.levels)))
    return EffectsRank(first_rank + int(np.count_nonzero(system.inverses)) - repeated, is_two_way)


def is_small(system: ReducedSystem) -> bool:
    return sum(system.incidence.levels[k] for k in system.others) <= limits.DENSE_LEVELS


def most_components(incidence: Incidence, effect: int) -> tuple[int, int]:
    """The earlier effect with which this one forms the most connected components, and how many."""
    counts = []
    for earlier in range(effect):
        smaller, larger = sorted((earlier, effect), key=incidence.levels.__getitem__)
        counts.append(incidence.components(larger, smaller)[0])
    return counts.index(max(counts)), max(counts)


def independent_dummies(system: ReducedSystem) -> np.ndarray:
    """Columns of D₂ that are a basis for what D₁ leaves of it, by a pivoted Cholesky factor."""
    from scipy.linalg.lapack import dpstrf

    gram = _gram_with_slopes(system) if system.incidence.columns.origins else _gram_of_steps(system)
    if gram.diagonal().max() <= _LEAST_PIVOT:  # LAPACK takes any first pivot above 0
        return np.empty(0, np.int64)
    _, order, rank, _ = dpstrf(gram.T, tol=_LEAST_PIVOT, lower=True, overwrite_a=True)
    return np.sort(order[:rank] - 1)


def _gram_of_steps(system: ReducedSystem) -> np.ndarray:
    """A matrix with the null space of S. It is exact, and costs far less to form."""
    cells, half = system.sorted_cells, np.zeros((system.size, system.size))
    offsets = np.array([term.start for term in system.terms])
    kernels.incidence.add_steps(cells.starts, cells.codes, offsets, half)
    gram = half + half.T
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1.0))
    gram /= lengths
    gram /= lengths[:, None]
    return gram


def _gram_with_slopes(system: ReducedSystem) -> np.ndarray:
    if system.weights is not None:
        system = ReducedSystem(system.incidence, None, system.first, system.threads)
    first, others = system.sparse_dummies()
    shares = first.T @ others
    return (others.T @ others - shares.T @ shares).toarray()
