"""A design through the exact tier."""

import functools
from fractions import Fraction

from sumsq.design.design import Design, no_rows
from sumsq.design.inputs_of import input_columns
from sumsq.design.spec import Spec
from sumsq.numerics.exact_moments import ExactMoments, balanced
from sumsq.numerics.exact_solver import solve_exactly
from sumsq.numerics.solution import Solution


def exact_fit(
    design: Design, spec: Spec, ridge: Fraction = Fraction(0)
) -> tuple[ExactMoments, Solution]:
    """The solution has Fractions if the design's roles are exact."""
    measure = functools.partial(ExactMoments.of, with_sums=not spec.formula.intercept)
    moments = design.fold_exact(spec, measure, ExactMoments.merged)
    if not moments.nobs:
        raise no_rows(moments.dropped)

    def rebalance() -> ExactMoments:
        return design.fold_exact(spec, lambda b: ExactMoments.of(balanced(b)), ExactMoments.merged)

    return moments, solve_exactly(
        moments, spec.columns, ridge, design.roles.exact, rebalance, input_columns(spec)
    )
