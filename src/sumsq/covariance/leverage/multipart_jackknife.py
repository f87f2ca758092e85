"""The changes behind CR3 with absorbed effects or instruments, from each cluster's own rows.

Let U be a cluster's rows of some demeaned columns, and F its coordinates in the effects that cross
the clusters. Without it the effects are fitted anew, and the columns' Gram matrix loses

    C = Uᵀ·(I - FFᵀ)⁺·U = UᵀU + UᵀF·(I - FᵀF)⁺·FᵀU

The inverse is singular where the cluster takes a level's only rows with it, but U has no share
there. The change of the coefficients follows from C by solving a system of their own size.
"""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sumsq.covariance.clusters.cluster_blocks import (
    ClusterReader,
    ClusterStack,
    Coordinates,
    Whitened,
)
from sumsq.covariance.clusters.cluster_sums import Clustering
from sumsq.covariance.covariance_estimator import Solved
from sumsq.covariance.leverage.crossing import Crossing, block_multiplications
from sumsq.covariance.leverage.effect_rows import Effects
from sumsq.covariance.leverage.high_leverage import MOST_ERROR
from sumsq.covariance.leverage.refits import FEW_REFITS
from sumsq.linalg import Block, CrossProducts, NoLeverages, WhitenedRows, Whitener
from sumsq.linalg.refitting import StageWhiteners
from sumsq.sources.base import Batch

_DOMINANT = 1e-4  # a cluster of higher leverage is dominant, unless it holds whole levels
_SINGULAR = 1e-12  # an eigenvalue of I - FFᵀ, and a whitened column's share along its vector
_MOST_MULTIPLICATIONS = 5e11
_PER_CELL = 2_000  # the multiplications that take as long as one cell of a refit
_FLOATS_AT_ONCE = 1 << 19


class _Changes(NamedTuple):
    of_effects: np.ndarray  # a row for each cluster
    is_dominant: np.ndarray  # its row has not kept its digits


class _Lost(NamedTuple):
    products: np.ndarray  # C without its last row, for each cluster
    is_inexact: np.ndarray  # I - FFᵀ has cancelled
    is_singular: np.ndarray  # or it is singular, as far as rounding can tell


class _OneStage(NamedTuple):
    """U is [Q e]."""

    coordinates: Whitened

    def changes(self, lost: np.ndarray) -> _Changes:
        left = np.eye(lost.shape[1]) - lost[..., :-1]
        return _solved(left, lost[..., -1:], _is_dominant(lost[..., :-1]))


class _BothStages(NamedTuple):
    """The instruments' Q, and then the predictors X·R⁻¹."""

    whiteners: StageWhiteners

    @property
    def rank(self) -> int:
        return sum(each.rank for each in self.whiteners)

    def read(self, batch: Batch, block: Block) -> Iterator[WhitenedRows]:
        for rows in self.whiteners.predictors(block):
            chunks = self.whiteners.instruments(block.take(rows.rows))
            instruments = np.hstack([chunk.whitened for chunk in chunks])
            yield rows._replace(whitened=np.vstack([instruments, rows.whitened]))


class _TwoStages(NamedTuple):
    """U is [Q X·R⁻¹ e], for the instruments' Q."""

    coordinates: _BothStages
    explained: np.ndarray  # Qᵀ·[X·R⁻¹ e] over all the rows

    @classmethod
    def of(cls, fit: Solved, whiteners: StageWhiteners) -> "_TwoStages":
        coordinates, count = _BothStages(whiteners), whiteners.instruments.rank

        def step(total: np.ndarray | None, batch: Batch, block: Block) -> np.ndarray:
            total = np.zeros((count, coordinates.rank + 1 - count)) if total is None else total
            for rows in coordinates.read(batch, block):
                values = rows.used_only(np.vstack([rows.whitened, rows.residuals]))
                total += values[:count] @ values[count:].T
            return total

        return cls(coordinates, fit.design.fold_with_batches(step, operator.add))

    def changes(self, lost: np.ndarray) -> _Changes:
        """The normal equations of the second stage are BᵀA⁻¹B, for A = QᵀQ and B = Qᵀ·[X e]."""
        count = len(self.explained)
        of_instruments, b = lost[:, :count, :count], self.explained - lost[:, :count, count:]
        is_dominant = _is_dominant(of_instruments)
        a = np.eye(count) - np.where(is_dominant[:, None, None], 0.0, of_instruments)
        normal = b[..., :-1].mT @ np.linalg.solve(a, b)
        is_dominant |= _is_dominant(np.eye(normal.shape[1]) - normal[..., :-1])
        return _solved(normal[..., :-1], -normal[..., -1:], is_dominant)


def _is_dominant(lost: np.ndarray) -> np.ndarray:
    """Where a symmetric matrix has an eigenvalue near 1 or above. None exceeds its norm."""
    is_dominant = np.einsum("gij,gij->g", lost, lost) > (1 - _DOMINANT) ** 2
    is_dominant[is_dominant] = np.linalg.eigvalsh(lost[is_dominant])[:, -1] > 1 - _DOMINANT
    return np.asarray(is_dominant)


def _solved(matrices: np.ndarray, right_sides: np.ndarray, is_dominant: np.ndarray) -> _Changes:
    matrices[is_dominant] = np.eye(matrices.shape[1])
    return _Changes(np.linalg.solve(matrices, right_sides)[..., 0], is_dominant)


class MultipartJackknife:
    """Raises `NoLeverages` if the effects have none, or if refits would be quicker."""

    def __init__(self, fit: Solved, clusters: Clustering) -> None:
        self._fit, self._clusters, self._crossing = fit, clusters, Crossing.of(fit, clusters)
        self.stages = StageWhiteners.of(fit.factorization)
        self._effects: Effects | None = None
        self._near_one = _DOMINANT
        if self._crossing.crosses:
            dense, columns = self._crossing.dense_columns(fit), len(fit.spec.columns)
            by_refits = _PER_CELL * clusters.n_clusters * max(fit.factorization.nobs * columns, 1e4)
            work = block_multiplications(clusters, dense + columns, products=10)
            if work > min(by_refits, _MOST_MULTIPLICATIONS):
                raise NoLeverages(
                    f"the absorbed effects that cross the clusters would need {dense:,} dense "
                    "columns, which is too many"
                )
            self._effects = self._crossing.effects(fit)
            self._near_one = max(_DOMINANT, self._effects.basis.rounding / MOST_ERROR)

    def root(self, whitener: Whitener) -> tuple[np.ndarray, list[int]]:
        """A root of Σ δ·δᵀ, and the dominant clusters, which it leaves out.

        With instruments, the whitener must be the factorization's own.
        """
        fit, meat, dominant = self._fit, CrossProducts(whitener.rank), list[int]()
        model = _TwoStages.of(fit, self.stages) if self.stages else _OneStage(Whitened(whitener))
        columns: Coordinates = model.coordinates
        reader = ClusterReader(self._clusters, self._crossing.completed(columns, self._effects))
        singular = dict[int, np.ndarray]()
        at_once = _FLOATS_AT_ONCE // columns.rank**2 + 1
        for whole in reader.stacks(fit.design):
            for start in range(0, len(whole.numbers), at_once):
                stack = whole.take(slice(start, start + at_once))
                lost = self._lost(stack, columns.rank)
                changes, is_dominant = model.changes(lost.products)
                is_dominant |= lost.is_inexact
                dominant += stack.numbers[is_dominant].tolist()
                is_singular = lost.is_singular & ~is_dominant
                singular |= zip(
                    stack.numbers[is_singular].tolist(), changes[is_singular], strict=True
                )
                changes[is_dominant | is_singular] = 0.0
                meat.add(changes.T)
        # Only a refit can tell a level's only rows from a huge outlier in an effect's slope.
        if len(singular) <= FEW_REFITS:
            dominant += singular
        else:
            meat.add(np.array(list(singular.values())).T)
        return meat.root(), dominant

    def _lost(self, stack: ClusterStack, width: int) -> _Lost:
        """The stack's values are [U F e]."""
        u, f = stack.values[..., [*range(width), -1]], stack.values[..., width:-1]
        is_inexact, is_singular = np.zeros((2, len(u)), bool)
        if not f.size:
            lost = u if stack.is_summed else u[..., :-1].mT @ u
            return _Lost(lost, is_inexact, is_singular)
        # C = own + vᵀ·(I - hats)⁺·v, in either of its two forms.
        own: np.ndarray | float
        if stack.is_summed:
            own, hats, v = u[:, :width], f[:, width:], u[:, width:]  # UᵀU, FᵀF and FᵀU
        else:
            own, hats, v = 0.0, f @ f.mT, u
        complements = np.eye(hats.shape[1]) - hats

        is_high = np.einsum("gij,gij->g", hats, hats) > (1 - self._near_one) ** 2
        eigenvalues, vectors = np.linalg.eigh(complements[is_high])
        is_small = eigenvalues < self._near_one
        small = vectors * is_small[:, None]
        shares = np.abs(small.mT @ v[is_high, :, :-1]).max(axis=2)
        is_null = (eigenvalues < _SINGULAR) & (shares < _SINGULAR)
        is_inexact[is_high] = (is_small & ~is_null).any(axis=1)
        is_singular[is_high] = is_null.any(axis=1)
        complements[is_high] += small @ small.mT  # which stands in for the Moore-Penrose inverse
        lost = own + v[..., :-1].mT @ np.linalg.solve(complements, v)
        return _Lost(lost, is_inexact, is_singular)
