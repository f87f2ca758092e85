"""How many degrees of freedom the absorbed effects take. The weights play no part."""

from typing import NamedTuple

import numpy as np

from sumsq import kernels, limits
from sumsq.numerics.absorbing.cell_table import Incidence
from sumsq.numerics.absorbing.reduced_system import ReducedSystem

_LEAST_PIVOT = 1e-11  # of a column's sum of squares: 2,000 columns leave 1e-12 of rounding
_MOST_SWEEPS = 4  # of the cells, to join levels. The dense factor settles whatever they leave.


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
    """Columns of D₂ that are a basis for what D₁ leaves of it."""
    if system.incidence.columns.origins:
        return np.flatnonzero(_pivots(_gram_with_slopes(system)))
    cells, roots = system.sorted_cells, np.arange(system.size, dtype=np.int32)
    offsets = np.array([term.start for term in system.terms])
    for _ in range(_MOST_SWEEPS):
        if not kernels.incidence.join_equal_levels(cells.starts, cells.codes, offsets, roots):
            break
    # Null vectors are constant on each set of joined columns, so each set may count as one column.
    firsts, sets = np.unique(roots, return_inverse=True)
    is_kept = np.ones(system.size, bool)
    is_kept[firsts] = False
    if len(firsts) > len(system.terms):  # or each effect is one set, which D₁ explains
        columns = sets.astype(np.int32)[cells.codes + offsets.astype(np.int32)[:, None]]
        is_kept[firsts] = _pivots(_gram_of_differences(cells.starts, columns, len(firsts)))
    return np.flatnonzero(is_kept)


def _pivots(gram: np.ndarray) -> np.ndarray:
    """Which columns a pivoted Cholesky factor keeps, if none is longer than 1."""
    from scipy.linalg.lapack import dpstrf

    is_kept = np.zeros(len(gram), bool)
    if gram.diagonal().max() > _LEAST_PIVOT:  # LAPACK takes any first pivot above 0
        _, order, rank, _ = dpstrf(gram.T, tol=_LEAST_PIVOT, lower=True, overwrite_a=True)
        is_kept[order[:rank] - 1] = True
    return is_kept


def _gram_of_differences(starts: np.ndarray, columns: np.ndarray, size: int) -> np.ndarray:
    """The Gram matrix of the differences between successive cells of each level of D₁.

    It has the null space of S, but its sums are exact, and it costs far less to form.
    """
    half = np.zeros((size, size))
    kernels.incidence.add_steps(starts, columns, half)
    gram = half + half.T
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1.0))
    return gram / lengths / lengths[:, None]


def _gram_with_slopes(system: ReducedSystem) -> np.ndarray:
    if system.weights is not None:
        system = ReducedSystem(system.incidence, None, system.first, system.threads)
    first, others = system.sparse_dummies()
    shares = first.T @ others
    return (others.T @ others - shares.T @ shares).toarray()
