"""The clusters, and the Gram matrix of their summed scores, in bounded memory.

Few clusters take one pass. The sums of many would fill memory, so the first pass then only counts
them, and later ones sum a share at a time.
"""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sumsq.covariance.covariance_estimator import Solved
from sumsq.design.design import Design
from sumsq.design.effect_levels import EffectLevels
from sumsq.linalg import Block, CrossProducts, Whitener, add_by_key, add_scores_by_key
from sumsq.sources.base import Batch, Labels
from sumsq.sources.batches import labels_in
from sumsq.sources.codes import without_gaps, without_unused

_ONE_PASS_SUMS = 1 << 21  # how many sums a thread may hold while the clusters are unknown
_SHARE_SUMS = 1 << 22  # how many in a pass over a share of them
_CACHED_SUMS = 1 << 19  # how many go to the Gram kernel at once


class Clustering(NamedTuple):
    """The clusters of one column, or the cells of two, that have rows in the fit."""

    names: Sequence[str]
    levels: EffectLevels  # which numbers them from 0, with no gaps
    sizes: np.ndarray  # their counts of rows
    row_leverage: float  # no row's is higher

    @property
    def n_clusters(self) -> int:
        return len(self.sizes)

    def numbers(self, batch: Batch) -> np.ndarray:
        """Each row's cluster. An unused row takes any."""
        return np.maximum(self.levels.find(labels_in(batch, self.names)), 0, dtype=np.int64)


def count_clusters(fit: Solved) -> list[Clustering]:
    """The clusters of each way, and for two ways then their cells."""
    return [clusters for clusters, _ in _first_pass(fit, fit.factorization.residual_reader())]


def cluster_meats(fit: Solved, whitener: Whitener) -> list[tuple[Clustering, CrossProducts]]:
    """The same, each with Σ s·sᵀ over its summed scores s."""
    meats = []
    for clusters, sums in _first_pass(fit, whitener):
        if sums.size:
            meats.append((clusters, CrossProducts.of(sums.T)))
        else:
            meats.append((clusters, _meat_in_shares(fit, clusters, whitener)))
    return meats


def _first_pass(fit: Solved, whitener: Whitener) -> list[tuple[Clustering, np.ndarray]]:
    names, residuals = fit.design.roles.clusters, fit.factorization.residual_reader()
    row_leverage = 0.0 if fit.spec.formula.absorbed else 1.0  # only effects need a close bound

    def step(totals: _CellTotals | None, batch: Batch, block: Block) -> _CellTotals:
        totals = totals or _CellTotals(names, whitener.rank, row_leverage)
        totals.add(batch, block, whitener, residuals)
        return totals

    return fit.design.fold_with_batches(step, _CellTotals.merged).tables()


class _CellTotals:
    """For each cell of the clusterings, its summed scores and last its count of rows.

    Once the sums are too many, `width` falls to 0 and only the counts are kept. `row_leverage`
    rises to the highest of the rows added, or to 1 if that is unknown.
    """

    def __init__(self, names: Sequence[str], width: int, row_leverage: float) -> None:
        self.names, self.width, self.row_leverage = names, width, row_leverage
        self._cells = EffectLevels(len(names))
        self._totals = np.zeros((0, width + 1))

    def add(self, batch: Batch, block: Block, whitener: Whitener, residuals: Whitener) -> None:
        columns = labels_in(batch, self.names)
        if len(columns[0].levels) * self.width > _ONE_PASS_SUMS:  # but perhaps few are in use
            columns = list(map(without_unused, columns))
        numbers = self._numbered(columns)
        for rows in (whitener if self.width else residuals)(block):
            add_scores_by_key(self._totals, numbers[rows.rows], rows)
            if self.row_leverage < 1:
                leverages = rows.leverage if self.width else np.ones(1)
                self.row_leverage = np.fmax.reduce(leverages, initial=self.row_leverage)

    def _numbered(self, columns: list[Labels]) -> np.ndarray:
        """Each row's cell, for which there is then room."""
        numbers, count, old = self._cells.add(columns), len(self._cells), self._totals
        if count * self.width > _ONE_PASS_SUMS:
            self.width = 0
        if count > len(old) or old.shape[1] > self.width + 1:
            self._totals = np.zeros((max(count, len(old) * 3 // 2), self.width + 1))
            self._totals[: len(old)] = old[:, -self.width - 1 :]
        return numbers

    def merged(self, other: "_CellTotals") -> "_CellTotals":
        row_leverage = max(self.row_leverage, other.row_leverage)
        both = _CellTotals(self.names, min(self.width, other.width), row_leverage)
        for each in (self, other):
            numbers = both._numbered(each._cells.columns())
            totals = each._totals[: len(numbers), -both.width - 1 :]
            add_by_key(both._totals, np.maximum(numbers, 0, dtype=np.int64), totals.T)
        return both

    def tables(self) -> list[tuple[Clustering, np.ndarray]]:
        """The clusters and their sums for each way, and for two ways then for their cells."""
        totals, tables = self._totals[: len(self._cells)], []
        if len(self.names) == 2:
            for name, column in zip(self.names, self._cells.columns(), strict=True):
                way = _CellTotals([name], 0, self.row_leverage)
                sums = np.zeros((len(column.levels), self.width + 1))
                add_by_key(sums, np.maximum(way._cells.add([column]), 0, dtype=np.int64), totals.T)
                tables.append(way._table(sums))
        return [*tables, self._table(totals)]

    def _table(self, totals: np.ndarray) -> tuple[Clustering, np.ndarray]:
        if not (is_used := totals[:, -1] > 0).all():
            totals, self._cells.renumbering = totals[is_used], without_gaps(is_used)
        return Clustering(self.names, self._cells, totals[:, -1], self.row_leverage), totals[:, :-1]


def _meat_in_shares(fit: Solved, clusters: Clustering, whitener: Whitener) -> CrossProducts:
    count = clusters.n_clusters
    # Eight sums for each cluster cost no more than its label, and bound the number of passes.
    share = max(_SHARE_SUMS, 8 * count) // whitener.rank
    meat, rest = CrossProducts(whitener.rank), np.arange(count)
    if count > share:
        residuals = fit.factorization.residual_reader()
        meat, rest = _meat_within_batches(fit.design, clusters, whitener, residuals)
    for start in range(0, len(rest), share):
        step = functools.partial(_add_share, clusters, rest[start : start + share], whitener)
        meat.add(fit.design.fold_with_batches(step, operator.add).T)
    return meat


def _add_share(
    clusters: Clustering,
    chosen: np.ndarray,
    whitener: Whitener,
    sums: np.ndarray | None,
    batch: Batch,
    block: Block,
) -> np.ndarray:
    sums = np.zeros((len(chosen), whitener.rank)) if sums is None else sums
    numbers = clusters.numbers(batch)
    rows = np.flatnonzero(np.isin(numbers, chosen))
    if len(rows):
        _add_scores(sums, np.searchsorted(chosen, numbers[rows]), block.take(rows), whitener)
    return sums


def _add_scores(sums: np.ndarray, codes: np.ndarray, block: Block, whitener: Whitener) -> None:
    for rows in whitener(block):
        add_by_key(sums, codes[rows.rows], rows.whitened * rows.residuals)


def _meat_within_batches(
    design: Design, clusters: Clustering, whitener: Whitener, residuals: Whitener
) -> tuple[CrossProducts, np.ndarray]:
    """The meat of the clusters that lie wholly in one batch, and the numbers of the others."""
    State = tuple[CrossProducts, np.ndarray]

    def step(state: State | None, batch: Batch, block: Block) -> State:
        meat, done = state or (CrossProducts(whitener.rank), np.zeros(clusters.n_clusters, bool))
        used = np.flatnonzero(np.concatenate([rows.used for rows in residuals(block)]))
        numbers = clusters.numbers(batch)[used]
        present, codes, sizes = np.unique(numbers, return_inverse=True, return_counts=True)
        is_whole = sizes == clusters.sizes[present]
        done[present[is_whole]] = True
        order = np.argsort(codes, kind="stable")
        rows = used[order[is_whole[codes[order]]]]
        for sums in _sums_of_sorted(block, rows, sizes[is_whole], whitener):
            meat.add(sums.T)
        return meat, done

    meat, done = design.fold_with_batches(step, lambda a, b: (a[0] + b[0], a[1] | b[1]))
    return meat, np.flatnonzero(~done)


def _sums_of_sorted(
    block: Block, rows: np.ndarray, sizes: np.ndarray, whitener: Whitener
) -> Iterator[np.ndarray]:
    """The summed scores of clusters of the given sizes, whose `rows` lie one after the other."""
    starts = np.r_[0, np.cumsum(sizes)]
    cuts = [*range(0, len(sizes), _CACHED_SUMS // whitener.rank + 1), len(sizes)]
    for first, last in itertools.pairwise(cuts):
        sums = np.zeros((last - first, whitener.rank))
        codes = np.repeat(np.arange(last - first), sizes[first:last])
        _add_scores(sums, codes, block.take(rows[starts[first] : starts[last]]), whitener)
        yield sums
