"""The first route: write the loss, differentiate it, and solve."""

from typing import Any, NamedTuple

from sympy import QQ, Symbol
from sympy.polys.rings import PolyElement, PolyRing
from sympy.polys.solvers import solve_lin_sys

from sumsq.symbolic.exercise import Exercise


class Calculus(NamedTuple):
    """In SymPy's sparse polynomials, which are far quicker than its general expressions."""

    loss: PolyElement
    gradient: list[PolyElement]
    general: list[PolyElement]  # each unknown in terms of those that the equations leave free
    solution: list[PolyElement]  # constants
    least_loss: Any  # one of SymPy's rationals


def rational(number: Any) -> Any:
    return QQ(number.numerator, number.denominator)


def minimise(exercise: Exercise) -> Calculus:
    ring = PolyRing([Symbol(name) for name in exercise.unknowns], QQ)
    loss = _loss(exercise, ring)
    gradient = [loss.diff(unknown) for unknown in ring.gens]
    solution = general = _solve(gradient, ring)
    if exercise.aliased:  # of the many solutions, take the shortest, as the pseudo-inverse does
        length = ring.add(*(value**2 for value in general))
        solution = _solve(gradient + [length.diff(unknown) for unknown in ring.gens], ring)
    return Calculus(loss, gradient, general, solution, _value(loss, solution))


def _loss(exercise: Exercise, ring: PolyRing) -> PolyElement:
    # A row's error is the dot product of its cells with these, so Σ error² needs only the sums.
    multipliers = [*(-unknown for unknown in ring.gens), ring.one]
    squares = ring.zero
    for multiplier, sums in zip(multipliers, exercise.gram, strict=True):
        squares += multiplier * ring.add(
            *(other * rational(total) for other, total in zip(multipliers, sums, strict=True))
        )
    for slope in ring.gens[exercise.spec.formula.intercept :]:
        squares += slope**2 * rational(exercise.ridge)
    return squares.quo_ground(rational(exercise.weight_sum))


def _solve(zeros: list[PolyElement], ring: PolyRing) -> list[PolyElement]:
    found = solve_lin_sys(zeros, ring)
    return [ring(found.get(unknown, unknown)) for unknown in ring.gens]


def _value(polynomial: PolyElement, point: list[PolyElement]) -> Any:
    return polynomial(*(value.const() for value in point))
