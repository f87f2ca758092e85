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
from sumsq.numerics.residual_pass import ResidualSums, leading_parts, sum_residuals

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
    _adopt_rss(ldl, equations, sums, misfit)
    ldl.reassess()


def refine(ldl: LDL, equations: NormalEquations, rows: Rows, in_two_floats: bool = False) -> LDL:
    """b += (XᵀWX + λI)⁻¹(XᵀWr - λb), by the factors at hand. The variances stay as they are.

    The sums are made in three floats, unless two are asked for, which takes half the time.
    """
    goal = 0.1 if equations.ridge else layout.VARIANCE_GOAL + ldl.variance_allowance
    if not ldl.variance_error <= goal:
        return ldl
    last_row = ldl.l_inverse[:, -1]  # (-b, 1)
    moments, columns = equations.moments, equations.model.columns
    sums = sum_residuals(rows, moments, columns, last_row, False, in_two_floats)
    # Each part of b times λ is exact in two floats.
    penalties = [times(ColumnView(ldl.penalty[:-1]), ColumnView(part[:-1])) for part in last_row]
    terms = np.vstack([sums.products.T, *map(parts_of, penalties)])
    gradient = leading_parts(terms.T, 2).T.copy()

    step, step_length = _solve(ldl, gradient)
    last_row[:] = parts_of(plus(ColumnView(*last_row), ColumnView(*-step)))

    error = ldl.variance_error * step_length  # the factors are those of a slightly different matrix
    error += _gradient_error(ldl, gradient[0], sums, moments.nobs)
    error += _residual_error(ldl, equations, sums)
    error += 2 * UNIT_ROUNDOFF**2 * float(np.abs(last_row[0]) @ ldl.norm)  # of storing b
    ldl.effect_error = error / (1 - 2 * ldl.variance_error)
    if ldl.shortfall & layout.RSS_SHORT:
        total = ldl.rss + ldl.mss
        _adopt_rss(ldl, equations, sums, misfit=step_length + ldl.effect_error)
        if equations.ridge or ldl.variance_allowance:  # the total is known better than its parts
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


def _gradient_error(ldl: LDL, gradient: np.ndarray, sums: ResidualSums, nobs: int) -> float:
    """‖D^-½·|L⁻¹|·e‖, where e bounds the errors of forming the gradient and of applying L⁻¹."""
    q = len(gradient) + 1
    sizes = np.abs(gradient) + np.abs(ldl.shift[:-1] * gradient[0])
    errors = (q * q + 8) * UNIT_ROUNDOFF**2 * sizes
    summing = nobs * sums.product_error * ldl.norm[:-1]
    errors += (summing + ldl.input_error[:-1]) * math.sqrt(sums.rss)
    forward = np.einsum("ij,j->i", np.abs(ldl.l_inverse[0, :-1, :-1]), errors)  # wakes no BLAS
    return math.sqrt(forward**2 @ ldl.inverse_pivots[:-1])


def _residual_error(ldl: LDL, equations: NormalEquations, sums: ResidualSums) -> float:
    """That of the inputs, of summing each row, and of rounding the sum to two floats."""
    sizes = np.abs(ldl.l_inverse[0, -1])
    summing = sums.row_error(equations.terms_per_row) * float(sizes @ ldl.norm)
    return float(sizes @ ldl.input_error) + summing + 32 * UNIT_ROUNDOFF**2 * math.sqrt(sums.rss)


def _adopt_rss(ldl: LDL, equations: NormalEquations, sums: ResidualSums, misfit: float) -> None:
    error = _residual_error(ldl, equations, sums)
    if equations.ridge:  # the RSS is not stationary there, so the misfit counts in first order
        error, misfit = error + misfit, 0.0
    ldl.rss = sums.rss
    ldl.rss_error = misfit**2 + error * (2 * math.sqrt(sums.rss) + error)
