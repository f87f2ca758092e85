"""Further passes over the rows, for a first solution whose error bound falls short."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels.combine import ADD, MULTIPLY
from sumsq.kernels.residuals import solve_factored
from sumsq.numerics.block import Block, ColumnKey, ColumnView, Rows, block_of
from sumsq.numerics.column_arithmetic import combined, parts_of
from sumsq.numerics.factors import Factors, factor
from sumsq.numerics.moments import Moments, gather
from sumsq.numerics.projection import Projection, double_double, matmul
from sumsq.numerics.residual_pass import leading_parts, sum_residuals

_MOST_REFINEMENTS = 2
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
        self.root_scale = float(moments.state[layout.TOTALS, layout.ROOT_SCALE])
        self.first = first
        self.row_errors: np.ndarray | None = None
        self._per_row = moments.dense + len({cell.term for cell in moments.cells})

    def mend(self) -> Factors | None:
        if not self.moments.in_range:
            return None
        if self.first.status & layout.RANK_UNCONFIRMED and not self._confirm_rank():
            return None
        factors = self.first
        if factors.status == layout.RSS_SHORT and not self.ridge:
            self._sum_residuals(factors)
        for _ in range(_MOST_REFINEMENTS):
            if factors.status and self._can_refine():
                self._refine()
        self.row_errors = None if factors.kept.all() else factors.row_errors()
        for _ in range(2):
            if factors.status and np.abs(factors.w[0]).max() < 1e150:
                factors = self._rebase(factors)
        return None if factors.status else factors

    def _confirm_rank(self) -> bool:
        """Judge the rank on rows of equal size, so that one huge row or weight hides nothing."""
        balanced = gather(self.rows, self.rows.equilibration())
        if not balanced.in_range:
            return False
        balanced = balanced.with_tolerances(self.columns, self.first.facts[layout.ROUNDING])
        judged = factor(balanced.record, balanced.places(self.columns), self.centred)
        if (judged.kept != self.first.kept).any():
            order = self.moments.places(self.columns)
            self.first = factor(
                self.moments.record, order, self.centred, decisions=judged.decisions
            )
        self.first.facts[layout.SUSPECTS] = 0.0
        self.first.reassess()
        return True

    def _drifts(self, combinations: np.ndarray) -> np.ndarray:
        """A bound on the length of the error in each combination of the columns."""
        terms = np.minimum(np.count_nonzero(combinations, axis=1), self._per_row) + 3.0
        facts, sizes = self.first.facts, np.abs(combinations)
        return sizes @ facts[layout.INPUT_ERROR] + terms**2 * layout.UNIT_ROUNDOFF**2 * (
            sizes @ facts[layout.NORM]
        )

    def _residual_error(self, combination: np.ndarray, rss: float) -> float:
        """A bound on the length of the error in the residuals that `sum_residuals` forms."""
        facts, sizes, terms = self.first.facts, np.abs(combination), self._per_row + 3.0
        summing = 64 * terms**3 * layout.UNIT_ROUNDOFF**3 * float(sizes @ facts[layout.NORM])
        return (
            float(sizes @ facts[layout.INPUT_ERROR])
            + summing
            + 32 * layout.UNIT_ROUNDOFF**2 * math.sqrt(rss)
        )

    def _take_rss(self, factors: Factors, rss: float, misfit: float) -> None:
        """Adopt the RSS of coefficients whose fitted values are off by at most `misfit`."""
        error = self._residual_error(factors.w[0, -1], rss)
        if self.ridge:  # the RSS is not stationary at the ridge solution
            error, misfit = error + misfit, 0.0
        factors.facts[layout.RSS] = rss
        factors.facts[layout.RSS_ERROR] = misfit**2 + error * (2 * math.sqrt(rss) + error)

    def _sum_residuals(self, factors: Factors) -> None:
        """Take the RSS of a near-perfect fit from its residuals."""
        facts, last = factors.facts, factors.w[:2, -1]
        misfit, rest = (
            float(facts[layout.EFFECT_ERROR, 0]),
            float(np.abs(last[1]) @ facts[layout.NORM]),
        )
        if rest <= _MERE_NOISE * facts[layout.NORM, -1] and not self.ridge:
            last, misfit = double_double(last[0]), misfit + rest  # perhaps floats that fit exactly
        sums = sum_residuals(self.rows, self.moments, self.columns, last, rss_only=True)
        self._take_rss(factors, sums.rss, misfit)
        factors.reassess()

    def _can_refine(self) -> bool:
        """Refinement corrects the coefficients, and leaves the variances as they are."""
        doubt = self.first.facts[layout.VARIANCE_ERROR, 0]
        return bool(doubt <= (0.1 if self.ridge else layout.VARIANCE_GOAL))

    def _refine(self) -> None:
        """A step of iterative refinement: b += (XᵀWX + λI)⁻¹(XᵀWr - λb), by the factor at hand."""
        w, facts = self.first
        last, q = w[:2, -1], len(self.columns)  # the last row is -b, and 1
        sums = sum_residuals(self.rows, self.moments, self.columns, last, rss_only=False)
        # Each part of b times λ is exact in two floats.
        penalties = (
            combined(MULTIPLY, ColumnView(facts[layout.PENALTY, :-1]), ColumnView(b[:-1]))
            for b in last
        )
        terms = np.vstack([sums.products.T, *map(parts_of, penalties)])
        gradient = leading_parts(terms.T, 2).T.copy()

        inverses, basis = (
            facts[layout.INVERSE_HIGH : layout.INVERSE_LOW + 1, :-1].copy(),
            w[:2, :-1, :-1],
        )
        step, products = np.zeros((2, q)), np.empty(q - 1)
        solve_factored(w, inverses, gradient, products, step)
        last[:] = parts_of(combined(ADD, ColumnView(*last), ColumnView(*-step)))

        # The error that is left, as a length among the fitted values.
        sizes, residual_length = np.abs(basis[0]), math.sqrt(sums.rss)
        rounding = np.abs(gradient[0]) + np.abs(facts[layout.SHIFT, :-1] * gradient[0, 0])
        summing = 2.0**24 * self.moments.nobs * layout.UNIT_ROUNDOFF**3 * facts[layout.NORM, :-1]
        gradient_error = (q * q + 8) * layout.UNIT_ROUNDOFF**2 * rounding
        gradient_error += (summing + facts[layout.INPUT_ERROR, :-1]) * residual_length
        doubt, step_length = facts[layout.VARIANCE_ERROR, 0], math.sqrt(products**2 @ inverses[0])
        error = doubt * step_length + math.sqrt((sizes @ gradient_error) ** 2 @ inverses[0])
        error += self._residual_error(last[0], sums.rss)
        error += (
            2 * layout.UNIT_ROUNDOFF**2 * float(np.abs(last[0]) @ facts[layout.NORM])
        )  # of storing b
        facts[layout.EFFECT_ERROR] = error = error / (1 - 2 * doubt)
        if self.first.status & layout.RSS_SHORT:
            total = facts[layout.RSS, 0] + facts[layout.MSS, 0]
            self._take_rss(self.first, sums.rss, step_length + error)
            if self.ridge:  # then the explained part is known less well than the total
                facts[layout.MSS] = max(total - sums.rss, 0.0)
        self.first.reassess()

    def _penalty_rows(self, combinations: np.ndarray) -> Block:
        """A ridge is one more row for each slope, weighted by the ridge, with a response of 0."""
        rows = (combinations * self.first.facts[layout.SCALE])[:, int(self.centred) : -1]
        return block_of(rows)._replace(
            weights=np.full(rows.shape[1], self.ridge), weighting=layout.WEIGHTS
        )

    def _rebase(self, rough: Factors) -> Factors:
        """Solve again on the columns of a rough basis, which are nearly orthogonal."""
        q, first = len(self.columns), self.first
        # The response itself goes along, centred, as a dropped column before its residual.
        response = np.eye(1, q, q - 1)[0]
        if self.centred:
            response[0] = -first.w[2, 0, -1] / first.w[2, 0, 0] - first.facts[layout.SHIFT, -1]
        combinations = np.insert(rough.w[0], q - 1, response, axis=0)
        project = Projection(self.columns, first.facts[layout.SCALE], double_double(combinations))

        def recast(block: Block) -> Iterator[Block]:
            for _, piece in block.pieces(2 * q):
                high, low = project(piece, 2)
                runs = [ColumnView(high.T, low.T, flags=layout.UNSHIFTED)]
                yield Block(piece.rows, q + 2, runs, piece.weights, piece.weighting)

        root_scale = self.root_scale
        moments = gather(self.rows, start=lambda n: Moments.unscaled(n, root_scale), recast=recast)
        if self.ridge:
            moments.add(self._penalty_rows(combinations))
        state, order = moments.state, np.arange(1, q + 2)
        if (state[layout.SCALE, order] != 1).any() or state[
            layout.TOTALS, layout.ROOT_SCALE
        ] != root_scale:
            return rough
        lengths = np.sqrt(moments.record.diagonal()[order])
        state[layout.INPUT_ERROR, order] = self._drifts(combinations) / np.where(
            lengths > 0, lengths, np.inf
        )
        decisions = np.insert(first.decisions, q - 1, layout.DROP)
        w, facts = rebased = factor(moments.record, order, decisions=decisions)

        effects, own = w[2, : q - 1, q - 1], np.delete(np.arange(q + 1), q - 1)
        if self.row_errors is not None:
            self.row_errors = np.delete(rebased.row_errors(), q - 1)
        w, facts = np.ascontiguousarray(w[:, own][:, :, own]), np.ascontiguousarray(facts[:, own])
        w[:2] = matmul(w[:2], double_double(rough.w[0]))
        # Products with the original columns come from the first pass, rescaled to the new pivots.
        kept = np.flatnonzero(first.kept)
        pivots = w[2:, kept, kept]
        w[2:, kept] = first.w[2:, kept] * np.sqrt(pivots[0] / first.w[2, kept, kept])[:, None]
        w[2:, kept, kept], w[2, : q - 1, -1] = pivots, effects
        facts[layout.MSS] = (effects**2 * facts[layout.INVERSE_HIGH, :-1])[
            int(self.centred) :
        ].sum()
        for row in (
            layout.SCALE,
            layout.ROUNDING,
            layout.NORM,
            layout.RANK_TOLERANCE,
            layout.RSS_FLOOR,
            layout.PENALTY,
            layout.NOBS,
        ):
            facts[row] = first.facts[row]
        factors = Factors(w, facts)
        if self.ridge:
            facts[layout.MSS] += (facts[layout.PENALTY] * w[0, -1]) @ w[0, -1]
            self._sum_residuals(factors)
        factors.reassess()
        return factors
