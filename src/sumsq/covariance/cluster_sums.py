"""The clusters, and the Gram matrix of their summed scores, in bounded memory.

Few clusters take one pass. The sums of many would fill memory, so the first pass then only counts
them, and later ones sum a share at a time.
"""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sumsq.covariance.covariance_estimator import Solved
from sumsq.design.design import Design
from sumsq.linalg import Block, CrossProducts, Whitener, add_by_key
from sumsq.sources.base import Batch, Labels, Use
from sumsq.sources.codes import Catalogue, compact, in_use

_BITS = 32  # a two-way cell's key holds its second cluster in the low bits
_ONE_PASS_SUMS = 1 << 21  # how many sums a thread may hold while the clusters are unknown
_SHARE_SUMS = 1 << 22  # how many in a pass over a share of them
_CACHED_SUMS = 1 << 19  # how many go to the Gram kernel at once


class Clustering(NamedTuple):
    """The clusters of one column, or the cells of two, that have rows in the fit."""

    ways: list[tuple[str, Catalogue]]  # each column's name, and the numbers of its levels
    keys: np.ndarray  # ascending
    sizes: np.ndarray  # their counts of rows

    def numbers(self, batch: Batch) -> np.ndarray:
        """Each row's position in `keys`. An unused row takes any."""
        keys = np.zeros(batch.rows, np.int64)
        for name, catalogue in self.ways:
            codes, levels = _clusters_in(batch, name)
            keys = keys << _BITS | (catalogue(levels)[codes] if levels else 0)
        return np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)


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


def _clusters_in(batch: Batch, name: str) -> tuple[np.ndarray, list[object]]:
    labels = batch.columns[name, Use.LABEL]
    assert isinstance(labels, Labels)
    return in_use(labels)


def _summed(keys: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One row of totals for each distinct key."""
    codes, distinct = compact(keys, int(keys.max(initial=0)) + 1)
    sums = np.zeros((len(distinct), totals.shape[1]))
    add_by_key(sums, codes, totals.T)
    return distinct, sums


def _first_pass(fit: Solved, whitener: Whitener) -> list[tuple[Clustering, np.ndarray]]:
    names, residuals = fit.design.roles.clusters, fit.factorization.residual_reader()

    def step(totals: _CellTotals | None, batch: Batch, block: Block) -> _CellTotals:
        totals = totals or _CellTotals(names, whitener.rank)
        totals.add(batch, block, whitener, residuals)
        return totals

    return fit.design.fold_with_batches(step, _CellTotals.merged).tables()


class _CellTotals:
    """For each cell of the clusterings, its summed scores and last its count of rows.

    Once the sums are too many, `width` falls to 0 and only the counts are kept.
    """

    def __init__(self, names: Sequence[str], width: int) -> None:
        self.names, self.width = names, width
        self.catalogues = [Catalogue() for _ in names]
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []  # of keys and totals

    def add(self, batch: Batch, block: Block, whitener: Whitener, residuals: Whitener) -> None:
        coded = [_clusters_in(batch, name) for name in self.names]
        if not all(levels for _, levels in coded):
            return
        codes, levels = coded[0]
        cells = [np.arange(len(levels))]
        if len(coded) == 2:
            second, count = coded[1][0], len(coded[1][1])
            codes, present = compact(codes.astype(np.int64) * count + second, len(levels) * count)
            cells = list(np.divmod(present, count))
        self._make_room(len(cells[0]))
        totals = np.zeros((len(cells[0]), self.width + 1))
        for rows in (whitener if self.width else residuals)(block):
            values = np.empty((self.width + 1, len(rows.residuals)))
            np.multiply(rows.whitened, rows.residuals, out=values[:-1])
            values[-1] = rows.residuals * 0 + 1  # 1, or NaN in an unused row
            add_by_key(totals, codes[rows.rows].astype(np.int64), values)
        self._take([levels for _, levels in coded], cells, totals)

    def _make_room(self, cells: int) -> None:
        if cells * self.width > _ONE_PASS_SUMS:
            self.width = 0
            self._parts = [(keys, totals[:, -1:].copy()) for keys, totals in self._parts]

    def _take(
        self, levels: Sequence[Iterable[object]], cells: list[np.ndarray], totals: np.ndarray
    ) -> None:
        keys = np.zeros(len(totals), np.int64)
        for catalogue, found, codes in zip(self.catalogues, levels, cells, strict=True):
            keys = keys << _BITS | catalogue(found)[codes]
        self._parts.append((keys, totals[:, -self.width - 1 :]))
        if sum(len(keys) for keys, _ in self._parts) > 2 * len(self._parts[0][0]):
            self._parts = [self._whole()]
            self._make_room(len(self._parts[0][0]))

    def _whole(self) -> tuple[np.ndarray, np.ndarray]:
        return _summed(*map(np.concatenate, zip(*self._parts, strict=True)))

    def _split(self, keys: np.ndarray) -> list[np.ndarray]:
        return list(np.divmod(keys, 1 << _BITS)) if len(self.names) == 2 else [keys]

    def merged(self, other: "_CellTotals") -> "_CellTotals":
        both = _CellTotals(self.names, min(self.width, other.width))
        for each in (self, other):
            if each._parts:
                keys, totals = each._whole()
                both._take([c.numbers for c in each.catalogues], each._split(keys), totals)
        return both

    def tables(self) -> list[tuple[Clustering, np.ndarray]]:
        """The clusters and their sums for each way, and for two ways then for their cells."""
        keys, totals = self._whole()
        used = totals[:, -1] > 0
        keys, totals = keys[used], totals[used]
        ways, tables = list(zip(self.names, self.catalogues, strict=True)), []
        if len(ways) == 2:
            for way, codes in zip(ways, self._split(keys), strict=True):
                distinct, sums = _summed(codes, totals)
                tables.append((Clustering([way], distinct, sums[:, -1]), sums[:, :-1]))
        return [*tables, (Clustering(ways, keys, totals[:, -1]), totals[:, :-1])]


def _meat_in_shares(fit: Solved, clusters: Clustering, whitener: Whitener) -> CrossProducts:
    count = len(clusters.keys)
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
        meat, done = state or (CrossProducts(whitener.rank), np.zeros(len(clusters.keys), bool))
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
