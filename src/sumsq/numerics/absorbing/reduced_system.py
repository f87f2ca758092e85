"""The dummies' normal equations DᵀWD·A = DᵀW·Z, with one effect eliminated exactly.

With D = [D₁ D₂] and M₁ the matrix that sweeps out D₁, what is left is S·x = D₂ᵀW·M₁·Z, where
S = D₂ᵀW·M₁·D₂ is the Schur complement. S is never formed, but multiplied by a pass over the cells.
"""

import functools
import itertools
from typing import TYPE_CHECKING

import numpy as np

from sumsq import kernels
from sumsq.kernels.layout import NO_SLOPE
from sumsq.numerics.absorbing.cell_table import Incidence
from sumsq.numerics.absorbing.dummies import DummyColumns, DummyTerm, aligned, dummy_terms
from sumsq.numerics.absorbing.orthogonal_slopes import (
    OrthogonalSlopes,
    orthogonal_slopes,
    rounding_of_slopes,
)
from sumsq.threads import ordered_map, usable_cores

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from sumsq.kernels.schur import SortedCells

_CELLS_PER_THREAD = 100_000  # times the columns of a table; about 0.1 ms


class ReducedSystem:
    """`first` is the effect to eliminate, D₁, wherever it stands in the formula.

    Here the slopes are orthogonal within each level. `split` and `joined` convert from and to
    tables with a row for each column of D as it was given.
    """

    def __init__(
        self, incidence: Incidence, weights: np.ndarray | None, first: int, threads: int | None
    ) -> None:
        self.incidence, self.first, self.threads = incidence, first, threads
        self.weights = weights
        columns = incidence.columns
        self.others = [k for k in range(len(incidence.levels)) if k != first]
        slope_counts = [len(columns.of_effect(k)) - 1 for k in self.others]
        self.terms = dummy_terms([incidence.levels[k] for k in self.others], slope_counts)
        self.size = DummyColumns(self.terms, ()).size

        dummies = incidence.cells.dummies
        entries = columns.entries(dummies)[0, :, : dummies.codes.shape[1]]
        self.bases = [self._basis(k, entries) for k in range(len(incidence.levels))]

    def _basis(self, effect: int, entries: np.ndarray) -> OrthogonalSlopes:
        incidence, weights = self.incidence, self.weights
        codes, counts = incidence.cells.dummies.codes[effect], incidence.counts[effect].cells
        own = [term.slope for term in incidence.columns.of_effect(effect)[1:]]
        rounding = rounding_of_slopes(
            codes, entries[own], [incidence.columns.origins[s] for s in own]
        )
        # Which slopes are aliased does not depend on the weights, and heavy ones would hide it.
        unweighted = orthogonal_slopes(codes, counts, 1.0, entries[own], rounding)
        if weights is None:
            return unweighted
        aliased_below = np.where(unweighted.inverses[1:] > 0, 0.0, np.inf)
        totals = np.bincount(codes, weights)
        return orthogonal_slopes(codes, totals, weights, entries[own], aliased_below)

    @functools.cached_property
    def first_inverses(self) -> np.ndarray:
        """One over the diagonal of D₁ᵀWD₁, as a column."""
        return self.bases[self.first].inverses.reshape(-1, 1)

    @functools.cached_property
    def inverses(self) -> np.ndarray:
        """The same for D₂."""
        return np.concatenate([[], *(self.bases[k].inverses.ravel() for k in self.others)])[:, None]

    @functools.cached_property
    def diagonal(self) -> np.ndarray:
        """Of D₂ᵀWD₂, as a column."""
        return 1 / np.where(self.inverses > 0, self.inverses, np.inf)

    @functools.cached_property
    def sorted_cells(self) -> "SortedCells":
        incidence, first = self.incidence, self.first
        all_codes, counts = incidence.cells.dummies.codes, incidence.counts[first]
        starts = np.concatenate([[0], np.cumsum(counts.cells)])
        codes = all_codes[1:] if first == 0 else np.delete(all_codes, first, axis=0)
        weights = np.empty((0, codes.shape[1])) if self.weights is None else self.weights[None]
        parts = [weights, *(self.bases[k].entries for k in (first, *self.others))]
        values = np.vstack(parts) if incidence.columns.origins else weights
        if not counts.ascends:
            unsorted = codes, values
            codes, values = np.empty_like(codes), np.empty_like(values)
            kernels.incidence.sort_by_level(
                all_codes[first], starts.copy(), *unsorted, codes, values
            )
        weights, first_slopes, slopes = np.split(
            values, np.cumsum([len(each) for each in parts[:2]])
        )
        most = [incidence.counts[self.others[term.effect]].cells.max() for term in self.terms]
        return kernels.schur.SortedCells(
            starts, weights.ravel(), first_slopes, self.first_inverses.ravel(),
            np.array(self.terms), codes, slopes, np.array(most) > kernels.schur.PLAIN_CELLS,
        )  # fmt: skip

    def split(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """D₁ᵀW·Z and D₂ᵀW·Z."""
        parts = [basis.new_sums(sums[self.rows_of(k)]) for k, basis in enumerate(self.bases)]
        return parts[self.first], np.vstack([sums[:0], *(parts[k] for k in self.others)])

    def joined(self, first_sums: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The whole table of effects, given those of D₂."""
        effects = aligned(np.empty, self.incidence.columns.size, x.shape[1])
        first_effects = effects[self.rows_of(self.first)]
        if self.others:
            self._multiply(self.sorted_cells, first_sums, x, first_effects)
        else:
            np.multiply(first_sums, self.first_inverses, out=first_effects)
        start = 0
        for k in self.others:
            own = effects[self.rows_of(k)]
            own[:] = x[start : start + len(own)]
            start += len(own)
        for k, basis in enumerate(self.bases):
            if len(basis.entries):
                effects[self.rows_of(k)] = basis.old_effects(effects[self.rows_of(k)])
        return effects

    def rows_of(self, effect: int) -> slice:
        terms = self.incidence.columns.of_effect(effect)
        return slice(terms[0].start, terms[-1].columns.stop)

    def right_side(self, first_sums: np.ndarray, other_sums: np.ndarray) -> np.ndarray:
        """D₂ᵀW·M₁·Z."""
        return other_sums - self._multiply(self.sorted_cells, first_sums, other_sums[:0])

    def times(self, x: np.ndarray) -> np.ndarray:
        """S·x."""
        return self._multiply(self.linking_cells, x[:0], x)

    @functools.cached_property
    def linking_cells(self) -> "SortedCells":
        """The cells that `times` passes over. `merge_links` puts fewer in their place."""
        return self.sorted_cells

    def merge_links(self) -> None:
        """For two effects, merge equal cells, and drop each level of D₁ that meets only one of D₂.

        S stays the same, and far fewer cells are left where few workers change firms.
        """
        cells = self.sorted_cells
        starts, codes = np.empty_like(cells.starts), np.empty_like(cells.codes[0])
        weights, places = np.empty(len(codes)), np.full(self.size, -1)
        levels = kernels.incidence.merge_links(
            cells.starts, cells.codes[0], cells.weights, starts, codes, weights, places
        )
        if 0 < 2 * (links := starts[levels]) < len(codes):
            starts, codes, weights = starts[: levels + 1], codes[:links], weights[:links]
            inverses = 1 / np.add.reduceat(weights, starts[:-1])
            self.linking_cells = cells._replace(
                starts=starts, weights=weights, first_inverses=inverses, codes=codes[None]
            )

    def _multiply(
        self,
        cells: "SortedCells",
        first_sums: np.ndarray,
        x: np.ndarray,
        first_effects: np.ndarray | None = None,
    ) -> np.ndarray:
        """One pass over the cells, for `times`, `right_side` or `joined`.

        An empty table stands for zeros. Given `first_effects`, it writes D₁'s effects there.
        """
        lanes, width = kernels.simd.LANES, x.shape[1]
        size = self.size if first_effects is None else 0
        target = x[:0] if first_effects is None else first_effects

        def of_span(span: tuple[int, int]) -> np.ndarray:
            out = aligned(np.zeros, 2, size, width)
            work = np.empty(lanes * self._most_cells + kernels.simd.LINE)
            kernels.schur.multiply(cells, span, first_sums, x, target, out, work)
            return np.add(out[0], out[1], out=out[0])

        length = cells.codes.shape[1]
        worthwhile = length * width // (_CELLS_PER_THREAD + 4 * size * width)
        cores = max(1, min(self.threads or self._cores, worthwhile))
        cuts = np.searchsorted(cells.starts, np.arange(cores + 1) * length // cores).tolist()
        return functools.reduce(np.add, ordered_map(of_span, itertools.pairwise(cuts), cores))

    @functools.cached_property
    def _cores(self) -> int:
        return usable_cores()

    @functools.cached_property
    def _most_cells(self) -> int:
        return max(kernels.schur.CELLS_AT_ONCE, int(self.incidence.counts[self.first].cells.max()))

    def sparse_dummies(self) -> tuple["csr_array", "csr_array"]:
        """W^½·D₁ and W^½·D₂ for the sorted cells, with columns of length 1 or 0."""
        cells, counts = self.sorted_cells, self.incidence.counts[self.first].cells
        roots = np.sqrt(cells.weights) if len(cells.weights) else np.ones(cells.codes.shape[1])
        first_codes = np.repeat(np.arange(len(counts)), counts)[None]
        first_terms = dummy_terms([len(counts)], [len(cells.first_slopes)])
        return (
            sparse_rows(first_terms, first_codes, cells.first_slopes, roots, self.first_inverses),
            sparse_rows(self.terms, cells.codes, cells.slopes, roots, self.inverses),
        )


def sparse_rows(
    terms: list[DummyTerm],
    codes: np.ndarray,
    slopes: np.ndarray,
    root_weights: np.ndarray,
    inverses: np.ndarray,
) -> "csr_array":
    """Rows of W^½·D, with each column multiplied by the root of its entry in `inverses`."""
    from scipy.sparse import csr_array

    columns = np.column_stack([term.start + codes[term.effect] for term in terms])
    entries = np.column_stack(
        [root_weights * (1.0 if term.slope == NO_SLOPE else slopes[term.slope]) for term in terms]
    )
    entries *= np.sqrt(inverses.ravel())[columns]
    bounds = np.arange(len(columns) + 1) * len(terms)
    return csr_array((entries.ravel(), columns.ravel(), bounds), (len(columns), len(inverses)))
