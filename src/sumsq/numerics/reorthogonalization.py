"""Solve again on the columns X·L⁻ᵀ, which even a rough L⁻¹ makes nearly orthogonal.

This is the second step of CholeskyQR2 (Fukaya and others, 2014). It costs rows × columns².
"""

import numpy as np

from sumsq.kernels import layout
from sumsq.numerics.block import Block, ColumnView, Rows, Weighting, block_of
from sumsq.numerics.factoring import LDL, decisions_for, factor
from sumsq.numerics.moments import Moments, RunningMoments
from sumsq.numerics.normal_equations import NormalEquations
from sumsq.numerics.projecting import Projection, double_double, matmul
from sumsq.numerics.refinement import measure_rss

# The rows of `stats` that describe the original columns, and so do not change with the basis.
_OF_THE_COLUMNS = [
    layout.SCALE, layout.ROUNDING, layout.NORM, layout.RANK_TOLERANCE, layout.INPUT_ERROR,
    layout.PENALTY, layout.RSS_FLOOR, layout.NOBS,
]  # fmt: skip


class _Reorthogonalized(LDL):
    """Its bounds were found in the new basis, and no longer follow from its own L⁻¹."""

    errors: np.ndarray

    def fit_errors(self) -> np.ndarray:
        return self.errors


def reorthogonalize(rough: LDL, equations: NormalEquations, rows: Rows) -> LDL:
    if not np.abs(rough.l_inverse[0]).max() < 1e150:
        return rough
    # The new columns: what the earlier ones leave of each predictor; the response about its mean,
    # which takes no part but gives the effects; and the residual.
    p = len(rough.kept)
    basis = np.insert(rough.l_inverse[0], p, _centred_response(equations), axis=0)
    moments = _moments_in(basis, rough, equations, rows)
    order = np.arange(1, p + 3)
    is_unscaled = (moments.state[layout.SCALE, order] == 1).all()
    if not is_unscaled or moments.root_scale != equations.moments.root_scale:
        return rough
    lengths = np.sqrt(moments.record.diagonal()[order])
    errors = _forming_errors(basis, rough, equations)
    moments.state[layout.INPUT_ERROR, order] = errors / np.where(lengths > 0, lengths, np.inf)
    second = factor(moments.record, order, decisions=decisions_for(np.append(rough.kept, False)))

    ldl = _composed(second, rough, equations.centred)
    if equations.ridge:  # the last pivot holds the penalty too
        ldl.mss += float(ldl.penalty @ ldl.l_inverse[0, -1] ** 2)
        measure_rss(ldl, equations, rows, ldl.l_inverse[:, -1], ldl.effect_error)
    ldl.reassess()
    return ldl


def _centred_response(equations: NormalEquations) -> np.ndarray:
    """The combination of the columns that gives y less its mean, or y if there is no intercept."""
    moments, combination = equations.moments, np.zeros(len(equations.model.columns))
    combination[-1] = 1.0
    if equations.centred:
        response = equations.model.columns[-1:]
        shift = moments.state[layout.SHIFT, moments.places(response)[0]]
        combination[0] = -(moments.sums(response)[0, 0] / moments.weight_sum + shift)
    return combination


def _moments_in(basis: np.ndarray, rough: LDL, equations: NormalEquations, rows: Rows) -> Moments:
    project = Projection(equations.model.columns, rough.scale, double_double(basis))
    columns, root_scale = len(basis) + 1, equations.moments.root_scale

    def step(running: RunningMoments | None, block: Block) -> RunningMoments:
        running = running or RunningMoments(Moments.unscaled(columns, root_scale))
        for _, chunk in block.chunks(2 * columns):
            high, low = project(chunk, parts=2)
            views = [ColumnView(high.T, low.T)]
            running.add(
                chunk._replace(columns=columns, views=views, indicators=(), has_intercept=False)
            )
        return running

    moments = rows.fold(step, RunningMoments.__add__).total()
    if equations.ridge:  # one more row for each slope, weighted by the ridge, with a response of 0
        slopes = (basis * rough.scale)[:, int(equations.centred) : -1]
        weights = np.full(slopes.shape[1], equations.ridge)
        moments.add(block_of(slopes)._replace(weights=weights, weighting=Weighting.WEIGHTS))
    return moments


def _forming_errors(basis: np.ndarray, rough: LDL, equations: NormalEquations) -> np.ndarray:
    """A bound on the length of the error in each new column: the inputs', and the sum's own."""
    terms = np.minimum(np.count_nonzero(basis, axis=1), equations.terms_per_row) + 3.0
    summing = terms**2 * layout.UNIT_ROUNDOFF**2 * (np.abs(basis) @ rough.norm)
    return np.abs(basis) @ rough.input_error + summing


def _composed(second: LDL, rough: LDL, centred: bool) -> LDL:
    """The factors of the original columns: L⁻¹ is the second L⁻¹ times the rough one."""
    p = len(rough.kept)
    own = np.delete(np.arange(p + 2), p)
    ldl = _Reorthogonalized(
        np.ascontiguousarray(second.factors[:, own][:, :, own]),
        np.ascontiguousarray(second.stats[:, own]),
    )
    ldl.errors = second.fit_errors()[own]
    ldl.stats[_OF_THE_COLUMNS] = rough.stats[_OF_THE_COLUMNS]
    ldl.l_inverse[:] = matmul(ldl.l_inverse, double_double(rough.l_inverse[0]))

    # The rest of DLᵀ is the rough one's, rescaled to the new pivots.
    kept = np.flatnonzero(rough.kept)
    pivots, products = ldl.d_lt[:, kept, kept], second.d_lt[0, :p, p]
    ldl.d_lt[:, kept] = (
        rough.d_lt[:, kept] * np.sqrt(pivots[0] / rough.d_lt[0, kept, kept])[:, None]
    )
    ldl.d_lt[:, kept, kept] = pivots
    ldl.d_lt[:, :p, -1] = double_double(products)
    ldl.mss = float((products**2 * ldl.inverse_pivots[:-1])[int(centred) :].sum())
    return ldl
