"""One function of the coefficients. If it is not linear, its tangent stands in for it."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq.design.precise_evaluation import DecimalEvaluator
from sumsq.errors import SumsqError
from sumsq.formula import Node, names_in
from sumsq.formula.derivative import derivative
from sumsq.formula.hypothesis import parse_function
from sumsq.formula.tree import Name
from sumsq.inference.estimate import Estimate
from sumsq.linalg import PreciseMatrix
from sumsq.questions.estimates import LinearEstimates
from sumsq.ratios import Ratio
from sumsq.sources.base import Batch, Numbers, Use


class FunctionEstimate(NamedTuple):
    """A function of the coefficients, with the test that it is 0 and a confidence interval."""

    expression: str
    coef: float
    se: float
    t: float
    p: float
    low: float
    high: float
    df: float  # of the t


def estimate_function(fit: Estimate, expression: str, level: float) -> FunctionEstimate:
    fit.require_errors("estimates of functions")
    function, width = parse_function(expression, fit.spec.names), len(fit.spec.names) + 1
    weights = function if isinstance(function, dict) else _tangent(fit, function, expression)
    if weights is None:
        forms = PreciseMatrix.of(np.full((1, width), np.nan))
    else:
        forms = PreciseMatrix.of_fractions([weights], width)
    found = LinearEstimates.of(fit, forms)
    figures = {name: float(column[0]) for name, column in found.columns(level).items()}
    return FunctionEstimate(expression, **figures, df=float(found.df[0]))


def _tangent(fit: Estimate, function: Node, expression: str) -> dict[int, Fraction] | None:
    """f(b̂) + ∇f(b̂)ᵀ(b - b̂): its weights by position, and its constant at -1.

    None if it is not estimable.
    """
    coef = fit.factorization.precise_coef()
    places = {name: fit.spec.names.index(name) for name in names_in(function)}
    columns = {(name, Use.NUMBER): _as_column(coef[j]) for name, j in places.items()}
    evaluator = DecimalEvaluator(Batch(1, columns, str))
    nodes = [function, *(derivative(function, Name(name)) for name in places)]
    with np.errstate(all="ignore"):
        found = PreciseMatrix.stacked([PreciseMatrix.of_column(evaluator.value(n)) for n in nodes])

    # An aliased coefficient stands at 0, where the function may be flat or undefined by chance.
    is_aliased = ~fit.factorization.kept[list(places.values())]
    is_defined = np.isfinite(found.floats).all()
    if is_aliased.any() and not (is_defined and found.floats[1:][is_aliased].all()):
        return None
    if not is_defined:
        raise SumsqError(
            f"{expression!r} is undefined or has no finite slope at the fitted coefficients. "
            "Check the expression, and the signs of the coefficients."
        )
    gradient = {j: found.fraction(k, 0) for k, j in enumerate(places.values(), 1)}
    constant = found.fraction(0, 0) - sum(weight * coef[j] for j, weight in gradient.items())
    return gradient | {-1: constant}


def _as_column(value: Fraction) -> Numbers:
    ratio = Ratio(np.array([value.numerator], object), value.denominator)
    return Numbers(np.array([float(value)]), ratio=ratio)
