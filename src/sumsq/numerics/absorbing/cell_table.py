"""The cells: the rows of the dummies that a fit uses, with their weights."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumsq import kernels
from sumsq.numerics.absorbing.dummies import Dummies, DummyColumns, dummy_terms
from sumsq.numerics.block import ColumnView
from sumsq.numerics.column_arithmetic import parts_of
from sumsq.numerics.distinct import Distinct
from sumsq.threads import ordered_map


class LevelCells(NamedTuple):
    """Rows in memory are each a cell. Those of a stream are merged where they are equal."""

    dummies: Dummies
    weights: np.ndarray | None  # the sum over each one's rows; None if all are 1
    rows: np.ndarray | None = None  # how many each stands for, as floats; None unless merged

    def take(self, chosen: np.ndarray) -> "LevelCells":
        weights, rows = (
            None if each is None else each[chosen] for each in (self.weights, self.rows)
        )
        return LevelCells(self.dummies.take(chosen), weights, rows)


class MergedCells:
    """Collects the rows of a stream, in memory that grows only with the distinct ones."""

    def __init__(self, effects: int, slopes: int) -> None:
        self._effects = effects
        self._distinct = Distinct(effects + 4 * slopes)  # a double-double is four int32
        self._rows, self._weights = np.zeros(0), np.zeros(0)

    def add(self, rows: LevelCells) -> None:
        codes, slopes = rows.dummies
        bits = [np.ascontiguousarray(parts_of(each).T).view(np.int32) for each in slopes]
        numbers = self._distinct.add(np.hstack([codes.T, *bits]))
        self._add_to(self._rows, numbers, 1.0)
        if rows.weights is not None:
            self._add_to(self._weights, numbers, rows.weights)

    def _add_to(self, totals: np.ndarray, numbers: np.ndarray, values: np.ndarray | float) -> None:
        if (count := len(self._distinct)) > len(totals):
            totals.resize(count + count // 4, refcheck=False)
        np.add.at(totals, numbers, values)

    def cells(self) -> LevelCells:
        keys, effects = self._distinct.keys, self._effects
        parts = np.ascontiguousarray(keys[:, effects:]).view(np.float64).T.copy()
        slopes = [ColumnView(high, low) for high, low in zip(parts[::2], parts[1::2], strict=True)]
        rows = self._rows[: len(keys)]
        weights = self._weights[: len(keys)] if len(self._weights) else rows
        return LevelCells(Dummies(keys[:, :effects].T.copy(), slopes), weights, rows)


class LevelCounts(NamedTuple):
    cells: np.ndarray  # at each level of one effect
    ascends: bool  # whether the cells are sorted by it

    @classmethod
    def of(cls, codes: np.ndarray, levels: int) -> "LevelCounts":
        cells = np.zeros(levels, np.int64)
        return cls(cells, kernels.incidence.count_levels(codes, cells))


class Incidence:
    """The cells, with their levels numbered with no gaps, and any singletons dropped.

    `renumbering` has for each effect the new number of each level as it was given, or -1 if the
    level has no rows left; or is None where the numbers have not changed. `was_seen` marks those
    given levels that had rows, if only a singleton.
    """

    def __init__(
        self,
        cells: LevelCells,
        levels: Sequence[int],
        slopes: Sequence[int],
        drops_singletons: bool,
        cores: int,
    ) -> None:
        self.cells, self.singletons = cells, 0
        self._cores = cores
        self.counts = self._counted(levels)
        self.was_seen = [each.cells > 0 for each in self.counts]
        if drops_singletons and any((each.cells == 1).any() for each in self.counts):
            self._drop_singletons()
        self.renumbering = list(ordered_map(self._close_gaps, range(len(levels)), cores))
        self.levels = [len(each.cells) for each in self.counts]

        terms, origins = dummy_terms(self.levels, slopes), []
        codes, variables = self.cells.dummies
        for term, variable in zip(DummyColumns(terms, ()).slope_terms, variables, strict=True):
            origins.append(np.zeros(term.levels))
            origins[-1][codes[term.effect]] = variable.high
        self.columns = DummyColumns(terms, origins)

    def _counted(self, levels: Sequence[int]) -> list[LevelCounts]:
        effects = zip(self.cells.dummies.codes, levels, strict=True)
        return list(ordered_map(lambda each: LevelCounts.of(*each), effects, self._cores))

    def _drop_singletons(self) -> None:
        codes = self.cells.dummies.codes
        rows = [each.cells.copy() for each in self.counts]
        if self.cells.rows is not None:
            is_repeated = self.cells.rows > 1
            for own, counts in zip(codes, rows, strict=True):
                counts[own[is_repeated]] += 1  # which is enough to keep the level
        offsets = np.array([0, *itertools.accumulate(map(len, rows))])
        is_kept = np.ones(codes.shape[1], bool)
        scratch = np.zeros((2, offsets[-1]), np.int64)
        kernels.incidence.drop_singletons(codes, offsets, np.concatenate(rows), is_kept, *scratch)
        self.singletons = len(is_kept) - int(np.count_nonzero(is_kept))
        if self.singletons:
            self.cells = self.cells.take(is_kept)
            self.counts = self._counted(list(map(len, rows)))

    def _close_gaps(self, effect: int) -> np.ndarray | None:
        counts, codes = self.counts[effect], self.cells.dummies.codes[effect]
        if (is_used := counts.cells > 0).all():
            return None
        numbers = np.where(is_used, np.cumsum(is_used) - 1, -1).astype(np.int32)
        codes[:] = numbers.take(codes)
        self.counts[effect] = counts._replace(cells=counts.cells[is_used])
        return numbers

    @property
    def largest(self) -> int:
        """The effect with the most levels."""
        return self.levels.index(max(self.levels))

    def components(self, one: int, other: int) -> tuple[int, np.ndarray]:
        """How many connected components two effects form, and a label for each level of `other`.

        The label is the least level of `other` in that component.
        """
        codes = self.cells.dummies.codes
        partners = np.full(self.levels[one], -1, np.int32)
        roots = np.arange(self.levels[other], dtype=np.int32)
        return kernels.incidence.connect(codes[one], codes[other], partners, roots), roots
