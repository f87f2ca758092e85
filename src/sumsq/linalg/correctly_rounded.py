"""What an exact fit's classical statistics need beyond fractions: roots, rounded only once."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat

from sumsq.numerics import ball_arithmetic as balls
from sumsq.numerics.solution import Solution, rounded

_BITS = 256


class RoundedErrors(NamedTuple):
    vcov: np.ndarray
    se: np.ndarray
    t: np.ndarray


def _stored(parts: np.ndarray) -> np.ndarray:
    """Balls as wide as the rounding to double-double, so that a sum which is 0 comes out as 0."""
    return balls.from_double_double(parts) * np.array(arb(1, 2.0**-104))


def _ball(number: Fraction) -> arb:
    return arb(balls.to_rational(number))


def _nearest(cells: np.ndarray) -> np.ndarray:
    floats = [rounded(balls.to_fraction(c)) if c.is_finite() else np.nan for c in cells.flat]
    return np.reshape(floats, cells.shape)


def square_root(square: Fraction) -> float:
    with balls.precision(_BITS):
        return rounded(balls.to_fraction(_ball(square).sqrt()))


def classical_errors(solution: Solution, variance: Fraction) -> RoundedErrors:
    """From vcov = variance · L⁻ᵀD⁻¹L⁻¹."""
    with balls.precision(_BITS):
        units = balls.from_floats(solution.scale[:-1]) / solution.scale[-1]
        rows = _stored(solution.l_inverse[:, :-1, :-1][:, solution.kept]) * units
        weighted = rows / _stored(solution.pivots)[:, None] * np.array(_ball(variance))
        product = arb_mat(rows.T.tolist()) * arb_mat(weighted.tolist())
        vcov = np.array(product.tolist(), object)
        se = np.array([cell.mid().sqrt() for cell in vcov.diagonal()])
        coef = np.array([_ball(each or Fraction(0)) for each in solution.exact_coef or ()])
        return RoundedErrors(_nearest(vcov), _nearest(se), _nearest(coef / se))


def squared_effects(solution: Solution, chosen: np.ndarray) -> Fraction:
    """The sum of squares of some of the effects, to 30 digits."""
    with balls.precision(_BITS):
        products = _stored(solution.d_lt[:, :-1, -1][:, solution.kept])
        squares = products * products / _stored(solution.pivots)
        return balls.to_fraction(sum(squares[chosen], arb(0)))
