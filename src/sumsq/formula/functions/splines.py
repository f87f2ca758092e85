"""bs(x, df=5) and ns(x, df=3): the bases of R's package splines."""

import dataclasses
import functools
from fractions import Fraction

import numpy as np

from sumsq.errors import SumsqError
from sumsq.formula.algebra import times
from sumsq.formula.function_registry import (
    Basis,
    Differentiate,
    Evaluates,
    Parameter,
    Statistic,
    Value,
    is_flag,
    is_whole,
    listed_in,
    option,
    whole_constant,
)
from sumsq.formula.piecewise import Piecewise, b_splines
from sumsq.formula.spelling import spell
from sumsq.formula.tree import Call, Node

_MOST_COLUMNS, _HIGHEST_DEGREE = 500, 10


def _are_numbers(argument: object) -> bool:
    numbers = listed_in(argument)
    return len(numbers) <= _MOST_COLUMNS and all(isinstance(each, Fraction) for each in numbers)


_DF = option(
    "df",
    accepts=lambda df: is_whole(df) and 1 <= df <= _MOST_COLUMNS,
    remedy=f"Give a number of columns from 1 to {_MOST_COLUMNS}, as in df=4.",
)
_KNOTS = option(
    "knots", _are_numbers, takes_list=True, remedy="List numbers, as in knots=c(20, 50)."
)
_DEGREE = option("degree", lambda degree: is_whole(degree) and 1 <= degree <= _HIGHEST_DEGREE)
_INTERCEPT = option("intercept", is_flag, aliases=("include_intercept",))
_BOUNDARY = option(
    "Boundary.knots",
    accepts=lambda ends: (
        _are_numbers(ends) and len(set(listed_in(ends))) == len(listed_in(ends)) == 2
    ),
    takes_list=True,
)


class BSpline(Basis):
    """Past the boundary knots, it goes on as the polynomial of the outermost interval."""

    name = "bs"
    parameters: tuple[Parameter, ...] = (
        Parameter("x"),
        _DF,
        _KNOTS,
        _DEGREE,
        _INTERCEPT,
        _BOUNDARY,
    )

    def columns_without_knots(self, call: Call) -> int:
        return whole_constant(call, "degree", 3) + whole_constant(call, "intercept")

    def _learned_knots(self, call: Call) -> int:
        """How many interior knots go at quantiles."""
        if call.constant("knots") is not None:
            return 0
        least = self.columns_without_knots(call)
        return whole_constant(call, "df", least) - least

    def objection(self, call: Call) -> str | None:
        if self._learned_knots(call) < 0:
            return f"This spline needs df={self.columns_without_knots(call)} or more."
        if self._learned_knots(call) and call.constant("Boundary.knots"):
            return "With Boundary.knots=, give the knots= too, in place of df=."
        return None

    def statistics(self, call: Call) -> tuple[Statistic, ...]:
        if call.constant("Boundary.knots"):
            return ()
        step = 1 / (self._learned_knots(call) + 1)
        return (0.0, *(k * step for k in range(1, self._learned_knots(call) + 1)), 1.0)

    def columns(self, call: Call) -> list[Call]:
        knots = self._learned_knots(call) + len(listed_in(call.constant("knots")))
        count = knots + self.columns_without_knots(call)
        return [_with(call, "column", number) for number in range(1, count + 1)]

    def evaluate(self, call: Call, evaluator: Evaluates[Value]) -> Value:
        x, column = evaluator.value(call.operands[0]), whole_constant(call, "column")
        if not column:  # the term as a whole, which is missing where x is
            return x
        basis = _basis(self, _with(_with(call, "column", None), "derivative", None))
        for _ in range(whole_constant(call, "derivative")):
            basis = basis.derivative()
        return evaluator.rounded(functools.partial(basis.values, column - 1), x)

    def derivative(self, call: Call, of: Differentiate) -> Node:
        return times(
            _with(call, "derivative", whole_constant(call, "derivative") + 1), of(call.operands[0])
        )

    def basis(self, call: Call) -> Piecewise:
        full = b_splines(*_knots(call), degree=whole_constant(call, "degree", 3))
        return full if call.constant("intercept") else full.without_first()


class NaturalSpline(BSpline):
    """Cubic, and straight from the boundary knots outwards."""

    name = "ns"
    parameters = (Parameter("x"), _DF, _KNOTS, _INTERCEPT, _BOUNDARY)

    def columns_without_knots(self, call: Call) -> int:
        return 1 + whole_constant(call, "intercept")

    def basis(self, call: Call) -> Piecewise:
        splines = super().basis(call)
        # The combinations with no curvature at either end, as Householder's QR gives them in R.
        curvatures = splines.coefficients[[0, -1], 2]
        q, _ = np.linalg.qr(curvatures.T, mode="complete")
        coefficients = splines.coefficients @ q[:, 2:]
        coefficients[[0, -1], 2:] = 0.0
        return splines._replace(coefficients=coefficients)


@functools.lru_cache(maxsize=32)
def _basis(function: BSpline, call: Call) -> Piecewise:
    return function.basis(call)


def _with(call: Call, keyword: str, value: int | None) -> Call:
    """With a constant that users cannot give; or for None, without it."""
    others = tuple(each for each in call.constants if each[0] != keyword)
    added = () if value is None else ((keyword, Fraction(value)),)
    return dataclasses.replace(call, constants=others + added)


def _knots(call: Call) -> tuple[float, np.ndarray, float]:
    """The lower boundary, the interior knots, and the upper boundary."""
    low, *quantiles, high = map(
        float, call.learned or sorted(listed_in(call.constant("Boundary.knots")))
    )
    knots = np.sort(np.array(listed_in(call.constant("knots")) or quantiles, float))
    if quantiles and knots[0] < high and knots[-1] > low:
        # As in R, a quantile at a boundary moves in, by an eighth of the way to the next knot.
        knots[knots == low] += (knots[knots > low][0] - low) / 8
        knots[knots == high] -= (high - knots[knots < high][-1]) / 8
    if not (low < high and np.all((low < knots) & (knots < high))):
        raise SumsqError(
            f"The knots of {spell(call)} must lie between {low:g} and {high:g}, the ends of its "
            f"range, but are {', '.join(f'{knot:g}' for knot in knots) or 'none'}. Choose other "
            "knots=, or use a column with more distinct values."
        )
    return low, knots, high
