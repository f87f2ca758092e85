"""The classical statistics of an exact fit, carried to 30 digits and then rounded once."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat

from sumsq.numerics import ball_arithmetic as balls
from sumsq.numerics.solution import Solution, rounded

_BITS = 256


class Errors(NamedTuple):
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


def _pivots(solution: Solution) -> np.ndarray:
    return _stored(solution.upper.diagonal(axis1=1, axis2=2)[:, :-1][:, solution.kept])


def root(square: Fraction) -> float:
    with balls.precision(_BITS):
        return rounded(balls.to_fraction(_ball(square).sqrt()))


def errors(solution: Solution, variance: Fraction) -> Errors:
    """`variance` is that of the residuals, in working units."""
    with balls.precision(_BITS):
        units = np.array([arb(scale) / solution.scale[-1] for scale in solution.scale[:-1]])
        rows = _stored(solution.basis[:, :-1, :-1][:, solution.kept]) * units
        weighted = rows / _pivots(solution)[:, None] * np.array(_ball(variance))
        product = arb_mat(rows.T.tolist()) * arb_mat(weighted.tolist())
        vcov = np.array(product.tolist(), object)
        se = np.array([cell.mid().sqrt() for cell in vcov.diagonal()])
        coef = np.array([_ball(each or Fraction(0)) for each in solution.exact_coef or ()])
        return Errors(_nearest(vcov), _nearest(se), _nearest(coef / se))


def explained(solution: Solution, chosen: np.ndarray) -> Fraction:
    """The working sum of squares of some of the effects."""
    with balls.precision(_BITS):
        products = _stored(solution.upper[:, :-1, -1][:, solution.kept])
        return balls.to_fraction(sum((products * products / _pivots(solution))[chosen], arb(0)))
