"""Each cluster's diagonal block of the hat matrix, in the smaller of two forms.

With Z a cluster's rows in some coordinates, J a diagonal of signs and f any function,

    Zᵀ·f(Z·J·Zᵀ) = f(ZᵀZ·J)·Zᵀ

So a cluster with more rows than coordinates needs only its cross-products, and never a matrix the
square of its size. Clusters come in stacks of one shape, and a pass holds a bounded share of them.
"""

import operator
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from sumsq.covariance.degenerate import Partition
from sumsq.design.design import Design
from sumsq.linalg import Block, WhitenedRows, Whitener
from sumsq.sources.base import Batch
from sumsq.sources.batches import take

_FLOATS_PER_PASS = 1 << 23
_FLOATS_PER_CLUSTER = 32  # a pass may also hold this many for each, which bounds the passes' number
_FLOATS_PER_STACK = 1 << 17  # so that its temporaries stay in cache


class Coordinates(Protocol):
    """Gives each row `rank` coordinates and a residual."""

    @property
    def rank(self) -> int: ...

    def read(self, batch: Batch, block: Block) -> Iterator[WhitenedRows]: ...


class Whitened(NamedTuple):
    """The coordinates that a whitener gives, which need no more than the block."""

    whitener: Whitener

    @property
    def rank(self) -> int:
        return self.whitener.rank

    def read(self, batch: Batch, block: Block) -> Iterator[WhitenedRows]:
        return self.whitener(block)


class ClusterStack(NamedTuple):
    """Some clusters of one shape, along the first axis."""

    numbers: np.ndarray
    values: np.ndarray  # [Z e]; or if they are summed, Zᵀ·[Z e]
    is_summed: bool

    def take(self, chosen: slice | np.ndarray) -> "ClusterStack":
        return ClusterStack(self.numbers[chosen], self.values[chosen], self.is_summed)

    def hats(self, signs: np.ndarray | float = 1.0) -> np.ndarray:
        """Z·J·Zᵀ, or ZᵀZ·J. Any function of these applies to `values`."""
        z = self.values[..., :-1]
        return z * signs if self.is_summed else (z * signs) @ z.mT

    def sums(self, adjusted: np.ndarray) -> np.ndarray:
        """Zᵀ·f(Z·J·Zᵀ)·v, given f(`hats`) times the columns v of `values`."""
        return adjusted if self.is_summed else self.values[..., :-1].mT @ adjusted

    def squares(self, coordinates: slice) -> np.ndarray:
        """Each cluster's sum of squares in some coordinates."""
        z = self.values[..., :-1][..., coordinates]
        if self.is_summed:
            return np.trace(z[:, coordinates], axis1=1, axis2=2)
        return np.einsum("gij,gij->g", z, z)

    def has_leverage_above(self, most: float, width: int) -> np.ndarray:
        """Where ZᵀZ has a larger eigenvalue, in the first `width` coordinates."""
        # The largest eigenvalue is at most the trace, and all the traces add up to the width.
        is_above = self.squares(slice(width)) > most
        z = self.values[is_above, :, :width]
        gram = z[:, :width] if self.is_summed else z @ z.mT
        is_above[is_above] = np.linalg.eigvalsh(gram)[:, -1] > most
        return is_above

    def rows(self) -> np.ndarray:
        """Z; or if that was summed, a square matrix with the same cross-products."""
        if not self.is_summed:
            return self.values[..., :-1]
        squares, axes = np.linalg.eigh(self.values[..., :-1])
        return np.sqrt(np.maximum(squares, 0))[..., None] * axes.mT


class _LabelledRows(NamedTuple):
    clusters: np.ndarray  # the number of each row's
    values: np.ndarray  # [Z e]

    def by_size(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some clusters of one size at a time: their numbers, and their rows as a stack."""
        order = np.argsort(self.clusters, kind="stable")
        starts = np.flatnonzero(np.diff(self.clusters[order], prepend=-2))
        sizes = np.diff(starts, append=len(order))
        for size in np.unique(sizes):
            alike = order[starts[sizes == size, None] + np.arange(size)]
            for part in _parts(len(alike), size * self.values.shape[1]):
                yield self.clusters[alike[part, 0]], self.values[alike[part]]


def _parts(count: int, floats_each: int) -> Iterator[slice]:
    step = _FLOATS_PER_STACK // floats_each + 1
    return (slice(start, start + step) for start in range(0, count, step))


class ClusterReader(NamedTuple):
    clusters: Partition
    coordinates: Coordinates

    def floats(self) -> np.ndarray:
        """How many each cluster takes in a stack."""
        width = self.coordinates.rank
        return np.minimum(self.clusters.sizes, width) * (width + 1)

    def stacks(self, design: Design) -> Iterator[ClusterStack]:
        """Every cluster, once."""
        floats, is_small = self.floats(), self.clusters.sizes <= self.coordinates.rank
        most = max(_FLOATS_PER_PASS, _FLOATS_PER_CLUSTER * len(floats))
        for is_kind, read in ((is_small, self._small), (~is_small, self._large)):
            numbers = np.flatnonzero(is_kind)
            passes = np.cumsum(floats[numbers]) // most
            for turn in np.unique(passes):
                yield from read(design, numbers[passes == turn])

    def roots(self, design: Design, chosen: list[int]) -> tuple[list[np.ndarray], np.ndarray]:
        """[Z e] for each chosen cluster, and for all the others as one, in few rows.

        Long ones are rotated by QR, which keeps the small directions that cross-products lose.
        """
        width, every = self.coordinates.rank, np.arange(self.clusters.n_clusters)
        labels, no_rows = np.where(np.isin(every, chosen), every, -1), np.empty((0, width + 1))
        Roots = dict[int, np.ndarray]

        def shortened(rows: np.ndarray, most: int) -> np.ndarray:
            return np.asarray(np.linalg.qr(rows, mode="r"))[:width] if len(rows) > most else rows

        def merged(roots: Roots, more: Roots) -> Roots:
            return roots | {
                label: shortened(np.vstack([roots.get(label, no_rows), rows]), 2 * width)
                for label, rows in more.items()
            }

        def step(roots: Roots | None, batch: Batch, block: Block) -> Roots:
            roots = roots or {}
            for rows in self._read(every, batch, block):
                for found, stack in _LabelledRows(labels[rows.clusters], rows.values).by_size():
                    roots = merged(roots, dict(zip(found.tolist(), stack, strict=True)))
            return roots

        roots = design.fold_with_batches(step, merged)
        *own, others = (shortened(roots.get(label, no_rows), width) for label in [*chosen, -1])
        return own, others

    def _read(self, chosen: np.ndarray, batch: Batch, block: Block) -> Iterator[_LabelledRows]:
        numbers = self.clusters.numbers(batch)
        if len(chosen) < self.clusters.n_clusters:
            wanted = np.flatnonzero(np.isin(numbers, chosen))
            numbers, batch, block = numbers[wanted], take(batch, wanted), block.take(wanted)
        if not block.rows:
            return
        for rows in self.coordinates.read(batch, block):
            values = rows.used_only(np.vstack([rows.whitened, rows.residuals]))
            yield _LabelledRows(rows.used_only(numbers[rows.rows]), values.T)

    def _small(self, design: Design, chosen: np.ndarray) -> Iterator[ClusterStack]:
        def collect(
            found: list[_LabelledRows] | None, batch: Batch, block: Block
        ) -> list[_LabelledRows]:
            return [*(found or []), *self._read(chosen, batch, block)]

        found = design.fold_with_batches(collect, operator.add)
        rows = _LabelledRows(*map(np.concatenate, zip(*found, strict=True)))
        for numbers, stack in rows.by_size():
            yield ClusterStack(numbers, stack, is_summed=False)

    def _large(self, design: Design, chosen: np.ndarray) -> Iterator[ClusterStack]:
        width = self.coordinates.rank

        def add(sums: np.ndarray | None, batch: Batch, block: Block) -> np.ndarray:
            sums = np.zeros((len(chosen), width, width + 1)) if sums is None else sums
            for rows in self._read(chosen, batch, block):
                for numbers, stack in rows.by_size():
                    sums[np.searchsorted(chosen, numbers)] += stack[..., :-1].mT @ stack
            return sums

        whole = ClusterStack(chosen, design.fold_with_batches(add, operator.add), is_summed=True)
        return map(whole.take, _parts(len(chosen), width * (width + 1)))
