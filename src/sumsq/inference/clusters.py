"""Scores summed by cluster, in a form that merges across batches and machines.

Few clusters take one pass. The sums of many would fill memory, so those are counted first, and
then summed a share at a time.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sumsq.design.design import Design
from sumsq.inference.row_pass import RowPass
from sumsq.kernels.combine import scatter
from sumsq.numerics.block import Block
from sumsq.numerics.moments import Moments
from sumsq.sources.base import Use
from sumsq.sources.codes import Catalogue, compact, in_use

_BITS = 32  # a two-way cell's key holds its second cluster in the low bits
_ONE_PASS_SUMS = 1 << 21  # how many sums a thread may hold while the clusters are unknown
_SHARE_SUMS = 1 << 22  # how many in a pass over a share of them
_CACHED_SUMS = 1 << 19  # how many go to the Gram kernel at once

# Adds the Gram matrix of a matrix's rows to earlier ones, if any.
Products = Callable[[np.ndarray, Moments | None], Moments]


class _TooManySums(Exception):
    """The clusters' sums are too many to gather in one pass."""


def summed(keys: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One row of totals for each distinct key."""
    codes, distinct = compact(keys, int(keys.max(initial=0)) + 1)
    sums = np.zeros((len(distinct), totals.shape[1]))
    scatter(sums, codes, totals.T)
    return distinct, sums


class ClusterTotals:
    """For each cell of one or two clusterings: its summed scores, and last its count of rows."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self.catalogues = names, [Catalogue() for _ in names]
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, block: Block, pieces: RowPass) -> None:
        coded = [in_use(block.batch.columns[name, Use.LABEL]) for name in self.names]
        codes, levels = coded[0]
        cells = [np.arange(len(levels))]
        if coded[1:]:
            more, count = coded[1][0], len(coded[1][1]) or 1
            codes, present = compact(codes.astype(np.int64) * count + more, len(levels) * count)
            cells = list(np.divmod(present, count))
        if not all(found for _, found in coded):
            return
        _require_room(len(cells[0]), pieces.rank)
        totals = np.zeros((len(cells[0]), pieces.rank + 1))
        for piece in pieces(block):
            both = np.empty((pieces.rank + 1, len(piece.residuals)))
            np.multiply(piece.coordinates, piece.residuals, out=both[:-1])
            both[-1] = piece.residuals * 0 + 1
            scatter(totals, codes[piece.rows].astype(np.int64), both)
        self._take([found for _, found in coded], cells, totals)

    def _take(
        self, levels: Sequence[Iterable[object]], cells: list[np.ndarray], totals: np.ndarray
    ) -> None:
        keys = np.zeros(len(totals), np.int64)
        for catalogue, found, codes in zip(self.catalogues, levels, cells, strict=True):
            keys = keys << _BITS | catalogue(found)[codes]
        self._parts.append((keys, totals))
        if sum(len(keys) for keys, _ in self._parts) > 2 * len(self._parts[0][0]):
            self._parts = [self._whole()]
            _require_room(len(self._parts[0][0]), totals.shape[1] - 1)

    def _whole(self) -> tuple[np.ndarray, np.ndarray]:
        return summed(*map(np.concatenate, zip(*self._parts, strict=True)))

    def _split(self, keys: np.ndarray) -> list[np.ndarray]:
        return list(np.divmod(keys, 1 << _BITS)) if self.catalogues[1:] else [keys]

    def merged(self, other: "ClusterTotals") -> "ClusterTotals":
        both = ClusterTotals(self.names)
        for each in (self, other):
            if each._parts:
                keys, totals = each._whole()
                both._take([c.numbers for c in each.catalogues], each._split(keys), totals)
        return both

    def tables(self) -> list[tuple["Clustering", np.ndarray]]:
        """The clusters and their scores for each way, and for two ways then for their cells."""
        keys, totals = self._whole()
        used = totals[:, -1] > 0
        keys, totals = keys[used], totals[used]
        ways = list(zip(self.names, self.catalogues, strict=True))
        tables = [(ways, keys, totals)]
        if ways[1:]:
            split = zip(ways, self._split(keys), strict=True)
            tables[:0] = [([way], *summed(codes, totals)) for way, codes in split]
        return [
            (Clustering(own, distinct, sums[:, -1]), sums[:, :-1]) for own, distinct, sums in tables
        ]


def _require_room(cells: int, rank: int) -> None:
    if cells * rank > _ONE_PASS_SUMS:
        raise _TooManySums


class Clustering(NamedTuple):
    """The clusters of one column, or the cells of two, that have rows in the fit."""

    ways: list[tuple[str, Catalogue]]
    keys: np.ndarray  # ascending
    sizes: np.ndarray  # their counts of rows

    def numbers(self, block: Block) -> np.ndarray:
        """Each row's position in `keys`. An unused row takes any."""
        keys = np.zeros(block.rows, np.int64)
        for name, catalogue in self.ways:
            codes, levels = in_use(block.batch.columns[name, Use.LABEL])
            keys = keys << _BITS | (catalogue(levels)[codes] if levels else 0)
        return np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)


def cluster_meats(
    design: Design, names: Sequence[str], pieces: RowPass, products: Products
) -> list[tuple[Clustering, Moments]]:
    """The Gram matrix of the summed scores for each way, and for two ways then for their cells."""

    def tables(pieces: RowPass) -> list[tuple[Clustering, np.ndarray]]:
        def step(totals: ClusterTotals | None, block: Block) -> ClusterTotals:
            totals = totals or ClusterTotals(names)
            totals.add(block, pieces)
            return totals

        return design.fold(step, ClusterTotals.merged).tables()

    try:
        return [(clusters, products(sums.T, None)) for clusters, sums in tables(pieces)]
    except _TooManySums:
        pass  # leaving the handler frees the sums so far
    return [
        (clusters, _meat_in_shares(design, clusters, pieces, products))
        for clusters, _ in tables(pieces.residuals_only())
    ]


def _meat_in_shares(
    design: Design, clusters: Clustering, pieces: RowPass, products: Products
) -> Moments:
    count = len(clusters.keys)
    # Eight sums for each cluster cost no more than its label, and bound the number of passes.
    share = max(_SHARE_SUMS, 8 * count) // pieces.rank
    meat, rest = Moments(pieces.rank + 1), np.arange(count)
    if count > share:
        meat, rest = _meat_within_batches(design, clusters, pieces, products)
    for start in range(0, len(rest), share):
        chosen = rest[start : start + share]
        step = functools.partial(_add_share, clusters, chosen, pieces)
        meat = products(design.fold(step, operator.add).T, meat)
    return meat


def _add_share(
    clusters: Clustering, chosen: np.ndarray, pieces: RowPass, sums: np.ndarray | None, block: Block
) -> np.ndarray:
    sums = np.zeros((len(chosen), pieces.rank)) if sums is None else sums
    numbers = clusters.numbers(block)
    rows = np.flatnonzero(np.isin(numbers, chosen))
    _add_scores(sums, np.searchsorted(chosen, numbers[rows]), block.take(rows), pieces)
    return sums


def _add_scores(sums: np.ndarray, codes: np.ndarray, block: Block, pieces: RowPass) -> None:
    for piece in pieces(block) if block.rows else ():
        scatter(sums, codes[piece.rows], piece.coordinates * piece.residuals)


def _meat_within_batches(
    design: Design, clusters: Clustering, pieces: RowPass, products: Products
) -> tuple[Moments, np.ndarray]:
    """The meat of the clusters that lie wholly in one batch, and the numbers of the others."""
    residuals = pieces.residuals_only()
    State = tuple[Moments, np.ndarray]

    def step(state: State | None, block: Block) -> State:
        meat, done = state or (Moments(pieces.rank + 1), np.zeros(len(clusters.keys), bool))
        used = np.flatnonzero(~np.isnan(np.concatenate([p.residuals for p in residuals(block)])))
        numbers = clusters.numbers(block)[used]
        present, codes, sizes = np.unique(numbers, return_inverse=True, return_counts=True)
        is_whole = sizes == clusters.sizes[present]
        done[present[is_whole]] = True
        order = np.argsort(codes, kind="stable")
        rows = used[order[is_whole[codes[order]]]]
        for sums in _sums_of_runs(block, rows, sizes[is_whole], pieces):
            meat = products(sums.T, meat)
        return meat, done

    meat, done = design.fold(step, lambda a, b: (a[0] + b[0], a[1] | b[1]))
    return meat, np.flatnonzero(~done)


def _sums_of_runs(
    block: Block, rows: np.ndarray, sizes: np.ndarray, pieces: RowPass
) -> Iterator[np.ndarray]:
    """The summed scores of successive runs of `rows`, of the given sizes, some runs at a time."""
    starts = np.r_[0, np.cumsum(sizes)]
    cuts = [*range(0, len(sizes), _CACHED_SUMS // pieces.rank + 1), len(sizes)]
    for first, last in itertools.pairwise(cuts):
        sums = np.zeros((last - first, pieces.rank))
        codes = np.repeat(np.arange(last - first), sizes[first:last])
        _add_scores(sums, codes, block.take(rows[starts[first] : starts[last]]), pieces)
        yield sums
