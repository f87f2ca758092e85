"""Rough inverses of the Schur complement S. No one of them suits every graph of levels."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from sumsq import kernels
from sumsq.kernels.layout import NO_SLOPE
from sumsq.numerics.absorbing.dummies import DummyTerm
from sumsq.numerics.absorbing.effects_rank import independent_dummies
from sumsq.numerics.absorbing.reduced_system import ReducedSystem
from sumsq.progress import Bar
from sumsq.threads import ordered_map, usable_cores

if TYPE_CHECKING:
    from sumsq.kernels.laplacian import SparseFactor

_FLOATS_AT_ONCE = 1 << 21


class Preconditioner(ABC):
    most_steps: ClassVar[int]  # of conjugate gradients, beyond which the next one is the cheaper
    # Whether it is as close to S under any weights. If not, a light row's error can go unseen.
    follows_weights = False

    def __init__(self, system: ReducedSystem) -> None:
        self.system = system

    @abstractmethod
    def __call__(self, residuals: np.ndarray) -> np.ndarray: ...


class Diagonal(Preconditioner):
    """Costs nothing, and takes under ten steps where the levels are well mixed."""

    most_steps = 40

    def __call__(self, residuals: np.ndarray) -> np.ndarray:
        return residuals * self.system.inverses


class ApproximateCholesky(Preconditioner):
    """For chains and labour markets. Each effect's own block of S is a graph's Laplacian."""

    most_steps = 500

    def __init__(self, system: ReducedSystem) -> None:
        super().__init__(system)
        if len(system.incidence.columns.terms) == 2:  # then the one Laplacian is S itself
            self.follows_weights = True
            system.merge_links()
        self._terms = [term for term in system.terms if term.slope == NO_SLOPE]
        is_large = system.sorted_cells.codes.size > 50_000
        cores = (system.threads or usable_cores()) if is_large else 1
        self._factors = list(ordered_map(self._factor, self._terms, cores))

    def _factor(self, term: DummyTerm) -> tuple[np.ndarray, "SparseFactor"]:
        system, cells = self.system, self.system.linking_cells
        counts = system.incidence.counts[system.others[term.effect]].cells
        # Small levels go first. Ties go at random, since along a chain the errors would add up.
        order = np.argsort(counts + np.random.default_rng(0).random(term.levels))
        ranks = np.empty(term.levels, np.int32)
        ranks[order] = np.arange(term.levels)
        factor = kernels.laplacian.approximate_cholesky(
            cells.starts, cells.codes[term.effect], cells.weights, ranks
        )
        return term.start + order, factor

    def __call__(self, residuals: np.ndarray) -> np.ndarray:
        solved = residuals * self.system.inverses  # the diagonal serves for the slopes
        for rows, factor in self._factors:
            own = residuals.take(rows, axis=0)
            kernels.laplacian.solve_with_factor(factor, own)
            solved[rows] = own
        return solved


class DenseFactor(Preconditioner):
    """R of the QR factorisation of W^½·M₁·D₂. It costs cells × levels², but bears any weights."""

    most_steps = 20
    follows_weights = True

    def __init__(self, system: ReducedSystem) -> None:
        super().__init__(system)
        self.kept = independent_dummies(system)
        first, others = system.sparse_dummies()
        others = others[:, self.kept]
        self.shares = first.T @ others  # so that M₁·D₂ = D₂ - D₁·shares
        count, cells = len(self.kept), others.shape[0]
        self.r, at_once = np.empty((0, count)), max(_FLOATS_AT_ONCE // (count + 1), 2 * count)
        with Bar("Factoring the effects") as bar:
            for start in range(0, cells, at_once):
                rows = slice(start, start + at_once)
                swept = (others[rows] - first[rows] @ self.shares).toarray()
                self.r = np.asarray(np.linalg.qr(np.vstack([self.r, swept]), mode="r"))
                bar.show(start / cells)

    def __call__(self, residuals: np.ndarray) -> np.ndarray:
        from scipy.linalg import cho_solve

        units, solved = np.sqrt(self.system.inverses[self.kept]), np.zeros_like(residuals)
        if len(self.kept):
            factor = self.r, False
            solved[self.kept] = units * cho_solve(
                factor, units * residuals[self.kept], False, False
            )
        return solved
