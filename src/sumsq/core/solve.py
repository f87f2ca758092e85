"""From moments to a solution, reading the rows again where the error bound asks for it."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sumsq.core.block import Block, ColumnKey, Rows, Run
from sumsq.core.moments import NO_INDEX, Moments, gather
from sumsq.core.projection import Projection, matmul, twofold
from sumsq.core.solution import Solution
from sumsq.kernels import layout as at
from sumsq.kernels import solver
from sumsq.threads import ordered_map, usable_cores

_CELLS_PER_THREAD, _ROWS_AT_ONCE = 30_000, 48


class Factors(NamedTuple):
    """The solver's arrays, as kernels/layout.py describes them."""

    w: np.ndarray
    facts: np.ndarray

    @property
    def status(self) -> int:
        return int(self.facts.item(at.STATUS, 0))

    @property
    def kept(self) -> np.ndarray:
        return self.facts[at.INVERSE_HIGH, :-1].astype(bool)

    @property
    def verdicts(self) -> np.ndarray:
        return np.where(self.facts[at.INVERSE_HIGH] != 0, at.KEEP, at.DROP)

    def reassess(self) -> None:
        q = self.facts.shape[1]
        solver.solve(self.facts, NO_INDEX, False, 0.0, self.w, self.facts, q, q)


def factor(
    moments: Moments,
    order: np.ndarray,
    centred: bool = False,
    ridge: float = 0.0,
    verdicts: np.ndarray | None = None,
    threads: int | None = 1,
) -> Factors:
    q = len(order)
    w, facts = np.zeros((4, q, q)), np.zeros((at.FACT_ROWS, q))
    if ridge or verdicts is not None:
        facts[at.VERDICT] = at.KEEP if ridge else verdicts
    band = q if q <= 2 * solver.BAND else solver.BAND
    for start in range(0, q, band):
        stop = min(start + band, q)
        solver.solve(moments.record, order, centred, ridge, w, facts, start, stop)
        if stop < q:
            _subtract_band(w, facts, start, threads)
    return Factors(w, facts)


def _subtract_band(w: np.ndarray, facts: np.ndarray, start: int, threads: int | None) -> None:
    q, stop = facts.shape[1], start + solver.BAND
    cores = min(threads or usable_cores(), (q - stop) * q // _CELLS_PER_THREAD) or 1

    def work(turn: int) -> None:
        # Later rows are shorter, so each thread takes some from all along the matrix.
        for first in range(stop + turn * _ROWS_AT_ONCE, q, cores * _ROWS_AT_ONCE):
            last = min(first + _ROWS_AT_ONCE, q)
            room = np.empty(2 * solver.BAND * _ROWS_AT_ONCE)
            solver.subtract_band(w, facts, start, first, last, room)

    list(ordered_map(work, range(cores), cores))


def solve(
    moments: Moments,
    columns: Sequence[ColumnKey],
    ridge: float,
    rows: Rows | None,
    threads: int | None = None,
) -> Solution | None:
    """Regress the last of `columns` on the others. None says that only the exact tier will do.

    Without `rows` to read again, the result may fall short of the promise, and says by how much.
    """
    centred = columns[0] == 0
    factors = factor(moments, moments.places(columns), centred, ridge, None, threads)
    if rows is not None and factors.status:
        mended = _Mender(moments, columns, ridge, rows, factors).mend()
        if mended is None:
            return None
        factors = mended
    w, facts = factors
    nobs, _, _, rss, mss, doubt, _, rss_error, _, coef_error, status = facts[at.NOBS :, 0].tolist()
    _, dropped, log_weights, root_scale = moments.state[at.TALLY, : at.TALLY_CELLS].tolist()
    rss_doubt = 0.0
    if int(status) & at.RSS_SHORT:
        rss_doubt = rss_error / rss if rss > 0 else math.inf
    digits = 15 if coef_error < 6e-16 else int(-math.log10(min(1.0, coef_error + 2 * at.UNIT)))
    return Solution(
        columns, facts[at.SCALE], root_scale, w[:2], w[2:], factors.kept, facts[at.NORM],
        facts[at.GRAIN], facts[at.COEF, :-1], facts[at.UNIT_SE, :-1], int(nobs), int(dropped),
        moments.record.item(0), log_weights, rss, mss, digits, doubt, rss_doubt,
    )  # fmt: skip


class _Mender:
    """Further passes over the rows, the cheapest first."""

    def __init__(
        self,
        moments: Moments,
        columns: Sequence[ColumnKey],
        ridge: float,
        rows: Rows,
        first: Factors,
    ) -> None:
        self.moments, self.columns, self.ridge, self.rows = moments, columns, ridge, rows
        self.centred = columns[0] == 0
        self.root_scale = float(moments.state[at.TALLY, at.ROOT_SCALE])
        self.first = first

    def mend(self) -> Factors | None:
        if not self.moments.in_range:
            return None
        if self.first.status & at.RANK_UNCONFIRMED and not self._confirm_rank():
            return None
        factors = self.first
        if factors.status == at.RSS_SHORT:
            self._sum_residuals(factors)
        for _ in range(0 if self.ridge else 2):
            if factors.status and np.abs(factors.w[0]).max() < 1e150:
                factors = self._rebase(factors)
        return None if factors.status else factors

    def _confirm_rank(self) -> bool:
        """Judge the rank on rows of equal size, so that one huge row or weight hides nothing."""
        balanced = gather(self.rows, self.rows.gauges())
        if not balanced.in_range:
            return False
        judged = factor(balanced, balanced.places(self.columns), self.centred)
        if (judged.kept != self.first.kept).any():
            order = self.moments.places(self.columns)
            self.first = factor(self.moments, order, self.centred, verdicts=judged.verdicts)
        self.first.facts[at.SUSPECTS] = 0.0
        self.first.reassess()
        return True

    def _drifts(self, combinations: np.ndarray) -> np.ndarray:
        """A bound on the length of the error in each combination of the columns."""
        per_row = self.moments.dense + len({cell.term for cell in self.moments.cells})
        terms = np.minimum(np.count_nonzero(combinations, axis=1), per_row) + 3.0
        facts, sizes = self.first.facts, np.abs(combinations)
        return sizes @ facts[at.DRIFT] + terms**2 * at.UNIT**2 * (sizes @ facts[at.NORM])

    def _sum_residuals(self, factors: Factors) -> None:
        """Take the RSS of a near-perfect fit from its residuals."""
        facts, last = factors.facts, factors.w[:2, -1]
        # No coefficients give less than the least RSS, and the rounded ones may give exactly 0.
        candidates = [last] if self.ridge else [last, twofold(last[0])]
        project = Projection(self.columns, facts[at.SCALE], np.stack(candidates, axis=1))
        root_scale = self.root_scale

        def step(sums: np.ndarray | None, block: Block) -> np.ndarray:
            sums = np.zeros(project.outputs) if sums is None else sums
            for _, piece in block.pieces(4):
                residuals = project(piece)[0] * root_weights(piece, root_scale)
                np.square(residuals, out=residuals)
                part = residuals.sum(axis=1)
                sums += np.nansum(residuals, axis=1) if np.isnan(part[0]) else part
            return sums

        rss = float(self.rows.fold(step, operator.add).min())
        drift, misfit = float(self._drifts(last[:1])[0]), float(facts[at.EFFECT_ERROR, 0])
        if self.ridge:  # the RSS is not stationary at the ridge solution
            drift, misfit = drift + misfit, 0.0
        facts[at.RSS], facts[at.RSS_ERROR] = rss, misfit**2 + drift * (2 * math.sqrt(rss) + drift)
        factors.reassess()

    def _rebase(self, rough: Factors) -> Factors:
        """Solve again on the columns of a rough basis, which are nearly orthogonal."""
        q, first = len(self.columns), self.first
        # The response itself goes along, centred, as a dropped column before its residual.
        response = np.eye(1, q, q - 1)[0]
        if self.centred:
            response[0] = -first.w[2, 0, -1] / first.w[2, 0, 0] - first.facts[at.SHIFT, -1]
        combinations = np.insert(rough.w[0], q - 1, response, axis=0)
        project = Projection(self.columns, first.facts[at.SCALE], twofold(combinations))

        def recast(block: Block) -> Iterator[Block]:
            for _, piece in block.pieces(2 * q):
                high, low = project(piece, 2)
                runs = [Run(high.T, low.T, habit=at.UNSHIFTED)]
                yield Block(piece.rows, q + 2, runs, piece.weights, piece.weighting)

        root_scale = self.root_scale
        moments = gather(self.rows, start=lambda n: Moments.unscaled(n, root_scale), recast=recast)
        state, order = moments.state, np.arange(1, q + 2)
        if (state[at.SCALE, order] != 1).any() or state[at.TALLY, at.ROOT_SCALE] != root_scale:
            return rough
        lengths = np.sqrt(moments.record.diagonal()[order])
        state[at.DRIFT, order] = self._drifts(combinations) / np.where(lengths > 0, lengths, np.inf)
        verdicts = np.insert(first.verdicts, q - 1, at.DROP)
        w, facts = factor(moments, order, verdicts=verdicts)

        effects, own = w[2, : q - 1, q - 1], np.delete(np.arange(q + 1), q - 1)
        w, facts = np.ascontiguousarray(w[:, own][:, :, own]), np.ascontiguousarray(facts[:, own])
        w[:2] = matmul(w[:2], twofold(rough.w[0]))
        # Products with the original columns come from the first pass, rescaled to the new pivots.
        kept = np.flatnonzero(first.kept)
        pivots = w[2:, kept, kept]
        w[2:, kept] = first.w[2:, kept] * np.sqrt(pivots[0] / first.w[2, kept, kept])[:, None]
        w[2:, kept, kept], w[2, : q - 1, -1] = pivots, effects
        facts[at.MSS] = (effects**2 * facts[at.INVERSE_HIGH, :-1])[int(self.centred) :].sum()
        for row in (at.SCALE, at.NORM, at.GRAIN, at.RSS_FLOOR):
            facts[row] = first.facts[row]
        factors = Factors(w, facts)
        factors.reassess()
        return factors


def root_weights(block: Block, root_scale: float) -> np.ndarray | float:
    """What each row is multiplied by in working units."""
    if block.weights is None:
        return root_scale
    weights = block.weights.astype(np.float64, copy=False)
    return root_scale / weights if block.weighting == at.ERRORS else np.sqrt(weights) * root_scale
