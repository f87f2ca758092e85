"""Further passes over the rows, for a first solution whose error bound falls short."""

import math
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from sumsq.core.block import Block, ColumnKey, Rows, Run, block_of
from sumsq.core.factors import Factors, factor
from sumsq.core.moments import Moments, gather
from sumsq.core.projection import Projection, matmul, twofold
from sumsq.kernels import layout as at

_ROWS_TO_MEASURE = 32  # in fewer, two roundings could agree by chance
_MERE_NOISE = 1e-25  # of the response


class Mender:
    """Tries the cheapest pass first."""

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
        for _ in range(2):
            if factors.status and np.abs(factors.w[0]).max() < 1e150:
                factors = self._rebase(factors)
        return None if factors.status else factors

    def _confirm_rank(self) -> bool:
        """Judge the rank on rows of equal size, so that one huge row or weight hides nothing."""
        balanced = gather(self.rows, self.rows.gauges())
        if not balanced.in_range:
            return False
        judged = factor(balanced.record, balanced.places(self.columns), self.centred)
        if (judged.kept != self.first.kept).any():
            order = self.moments.places(self.columns)
            self.first = factor(self.moments.record, order, self.centred, verdicts=judged.verdicts)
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
        facts, last = factors.facts, factors.w[:2, -1:]
        misfit, rest = float(facts[at.EFFECT_ERROR, 0]), float(np.abs(last[1, 0]) @ facts[at.NORM])
        if rest <= _MERE_NOISE * facts[at.NORM, -1]:  # perhaps floats that fit exactly
            last, misfit = twofold(last[0]), misfit + rest
        # A third of the tripled residuals is rounded differently, which shows how large that is.
        both = np.concatenate([matmul(twofold(np.array([[3.0]])), last), last], axis=1)
        project = Projection(self.columns, facts[at.SCALE], both, np.array([1 / 3, 1.0]))
        root_scale = self.root_scale

        def step(sums: np.ndarray | None, block: Block) -> np.ndarray:
            sums = np.zeros(2) if sums is None else sums
            for _, piece in block.pieces(4):
                residuals = project(piece)[0]
                if piece.weights is not None:
                    residuals *= piece.root_weights(root_scale)
                residuals[0] -= residuals[1]
                np.square(residuals, out=residuals)
                part = residuals.sum(axis=1)
                sums += np.nansum(residuals, axis=1) if np.isnan(part[0]) else part
            return sums

        disagreement, rss = self.rows.fold(step, operator.add).tolist()
        drift = float(self._drifts(last[0])[0])
        if self.moments.nobs >= _ROWS_TO_MEASURE:
            # The worst case alone would send any y = X @ b of ten columns to the exact tier.
            given = float(np.abs(last[0, 0]) @ self.first.facts[at.DRIFT])
            drift = min(drift, given + 2 * math.sqrt(disagreement))
        if self.ridge:  # the RSS is not stationary at the ridge solution
            drift, misfit = drift + misfit, 0.0
        facts[at.RSS], facts[at.RSS_ERROR] = rss, misfit**2 + drift * (2 * math.sqrt(rss) + drift)
        factors.reassess()

    def _penalty_rows(self, combinations: np.ndarray) -> Block:
        """A ridge is one more row for each slope, weighted by the ridge, with a response of 0."""
        rows = (combinations * self.first.facts[at.SCALE])[:, int(self.centred) : -1]
        return block_of(rows)._replace(
            weights=np.full(rows.shape[1], self.ridge), weighting=at.WEIGHTS
        )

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
        if self.ridge:
            moments.add(self._penalty_rows(combinations))
        state, order = moments.state, np.arange(1, q + 2)
        if (state[at.SCALE, order] != 1).any() or state[at.TALLY, at.ROOT_SCALE] != root_scale:
            return rough
        lengths = np.sqrt(moments.record.diagonal()[order])
        state[at.DRIFT, order] = self._drifts(combinations) / np.where(lengths > 0, lengths, np.inf)
        verdicts = np.insert(first.verdicts, q - 1, at.DROP)
        w, facts = factor(moments.record, order, verdicts=verdicts)

        effects, own = w[2, : q - 1, q - 1], np.delete(np.arange(q + 1), q - 1)
        w, facts = np.ascontiguousarray(w[:, own][:, :, own]), np.ascontiguousarray(facts[:, own])
        w[:2] = matmul(w[:2], twofold(rough.w[0]))
        # Products with the original columns come from the first pass, rescaled to the new pivots.
        kept = np.flatnonzero(first.kept)
        pivots = w[2:, kept, kept]
        w[2:, kept] = first.w[2:, kept] * np.sqrt(pivots[0] / first.w[2, kept, kept])[:, None]
        w[2:, kept, kept], w[2, : q - 1, -1] = pivots, effects
        facts[at.MSS] = (effects**2 * facts[at.INVERSE_HIGH, :-1])[int(self.centred) :].sum()
        for row in (at.SCALE, at.NORM, at.GRAIN, at.RSS_FLOOR, at.PENALTY, at.NOBS):
            facts[row] = first.facts[row]
        factors = Factors(w, facts)
        if self.ridge:
            facts[at.MSS] += (facts[at.PENALTY] * w[0, -1]) @ w[0, -1]
            self._sum_residuals(factors)
        factors.reassess()
        return factors
