"""Iterative refinement (Wilkinson, 1963), and the RSS from the residuals themselves.

Both take one pass, which costs rows × columns. Errors are lengths among the fitted values.
"""

import math

import numpy as np

from sumsq import kernels
from sumsq.kernels import layout
from sumsq.kernels.layout import UNIT_ROUNDOFF
from sumsq.numerics.block import ColumnView, Rows
from sumsq.numerics.column_arithmetic import parts_of, plus, times
from sumsq.numerics.factoring import LDL
from sumsq.numerics.normal_equations import NormalEquations
from sumsq.numerics.projecting import double_double
from sumsq.numerics.residual_pass import leading_parts, sum_residuals

_MERE_NOISE = 1e-25  # of the response


def sum_rss(ldl: LDL, equations: NormalEquations, rows: Rows) -> LDL:
    """For a near-perfect fit, whose RSS is what little is left of two large numbers."""
    if ldl.shortfall != layout.RSS_SHORT or equations.ridge:
        return ldl
    last_row, misfit = ldl.l_inverse[:, -1], ldl.effect_error
    low_parts = float(np.abs(last_row[1]) @ ldl.norm)
    if low_parts <= _MERE_NOISE * ldl.norm[-1]:  # perhaps floats that fit exactly
        last_row, misfit = double_double(last_row[0]), misfit + low_parts
    measure_rss(ldl, equations, rows, last_row, misfit)
    return ldl


def measure_rss(
    ldl: LDL, equations: NormalEquations, rows: Rows, last_row: np.ndarray, misfit: float
) -> None:
    """Take the RSS of the coefficients in `last_row`, whose error is at most `misfit`."""
    sums = sum_residuals(rows, equations.moments, equations.model.columns, last_row, rss_only=True)
    _adopt_rss(ldl, equations, sums.rss, misfit)
    ldl.reassess()


def refine(ldl: LDL, equations: NormalEquations, rows: Rows) -> LDL:
    """b += (XᵀWX + λI)⁻¹(XᵀWr - λb), by the factors at hand. The variances stay as they are."""
    if not ldl.variance_error <= (0.1 if equations.ridge else layout.VARIANCE_GOAL):
        return ldl
    last_row = ldl.l_inverse[:, -1]  # (-b, 1)
    sums = sum_residuals(rows, equations.moments, equations.model.columns, last_row, rss_only=False)
    # Each part of b times λ is exact in two floats.
    penalties = [times(ColumnView(ldl.penalty[:-1]), ColumnView(part[:-1])) for part in last_row]
    terms = np.vstack([sums.products.T, *map(parts_of, penalties)])
    gradient = leading_parts(terms.T, 2).T.copy()

    step, step_length = _solve(ldl, gradient)
    last_row[:] = parts_of(plus(ColumnView(*last_row), ColumnView(*-step)))

    error = ldl.variance_error * step_length  # the factors are those of a slightly different matrix
    error += _gradient_error(ldl, gradient[0], sums.rss, equations.moments.nobs)
    error += _residual_error(ldl, equations, sums.rss)
    error += 2 * UNIT_ROUNDOFF**2 * float(np.abs(last_row[0]) @ ldl.norm)  # of storing b
    ldl.effect_error = error / (1 - 2 * ldl.variance_error)
    if ldl.shortfall & layout.RSS_SHORT:
        total = ldl.rss + ldl.mss
        _adopt_rss(ldl, equations, sums.rss, misfit=step_length + ldl.effect_error)
        if equations.ridge:  # then the explained part is known less well than the total
            ldl.mss = max(total - sums.rss, 0.0)
    ldl.reassess()
    return ldl


def _solve(ldl: LDL, gradient: np.ndarray) -> tuple[np.ndarray, float]:
    """L⁻ᵀD⁻¹L⁻¹·gradient in double-double, with a 0 for the response, and its length."""
    inverse_pivots = ldl.stats[[layout.INVERSE_HIGH, layout.INVERSE_LOW], :-1].copy("C")
    p = inverse_pivots.shape[1]
    step, forward = np.zeros((2, p + 1)), np.empty(p)
    kernels.residuals.solve_factored(ldl.factors, inverse_pivots, gradient, forward, step)
    return step, math.sqrt(forward**2 @ inverse_pivots[0])


def _gradient_error(ldl: LDL, gradient: np.ndarray, rss: float, nobs: int) -> float:
    """‖D^-½·|L⁻¹|·e‖, where e bounds the errors of forming the gradient and of applying L⁻¹."""
    q = len(gradient) + 1
    sizes = np.abs(gradient) + np.abs(ldl.shift[:-1] * gradient[0])
    errors = (q * q + 8) * UNIT_ROUNDOFF**2 * sizes
    summing = 2.0**24 * nobs * UNIT_ROUNDOFF**3 * ldl.norm[:-1]
    errors += (summing + ldl.input_error[:-1]) * math.sqrt(rss)
    forward = np.abs(ldl.l_inverse[0, :-1, :-1]) @ errors
    return math.sqrt(forward**2 @ ldl.inverse_pivots[:-1])


def _residual_error(ldl: LDL, equations: NormalEquations, rss: float) -> float:
    """That of the inputs, of summing each row in three floats, and of rounding it to two."""
    sizes, terms = np.abs(ldl.l_inverse[0, -1]), equations.terms_per_row + 3.0
    summing = 64 * terms**3 * UNIT_ROUNDOFF**3 * float(sizes @ ldl.norm)
    return float(sizes @ ldl.input_error) + summing + 32 * UNIT_ROUNDOFF**2 * math.sqrt(rss)


def _adopt_rss(ldl: LDL, equations: NormalEquations, rss: float, misfit: float) -> None:
    error = _residual_error(ldl, equations, rss)
    if equations.ridge:  # the RSS is not stationary there, so the misfit counts in first order
        error, misfit = error + misfit, 0.0
    ldl.rss = rss
    ldl.rss_error = misfit**2 + error * (2 * math.sqrt(rss) + error)
