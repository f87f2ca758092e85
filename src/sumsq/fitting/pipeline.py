"""The one way through: a design, its problem, the estimator's solution, a covariance, a Fit."""

import math
from functools import partial

from sumsq import limits
from sumsq.covariance import Solved
from sumsq.design.design import Design, no_rows
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError, dropped_rows, pass_on, warn
from sumsq.intake.options import Options
from sumsq.linalg import ExactProblem, Factorization, Moments, Problem
from sumsq.results.fit import Fit
from sumsq.views import remarks

# For files up to this size, the exact tier ends sooner than Numba starts.
_SMALL_BYTES, _SMALL_COLUMNS = 200_000, 30


def fit_design(design: Design, options: Options, is_only_fit: bool = False) -> Fit:
    """`is_only_fit` says that this process fits once, so that starting Numba may not pay."""
    is_small_file = is_only_fit and (design.source.size or math.inf) < _SMALL_BYTES
    spec = design.survey() if is_small_file and not options.cov.is_robust else None
    if spec and len(spec.columns) <= _SMALL_COLUMNS:
        problem: Problem = _exact_problem(design, spec, options)
    else:
        spec, problem = problem_of(design, options, spec)
    fit = fit_problem(spec, problem, design, options)
    pass_on(design.notes())
    remark_on(fit)
    return fit


def problem_of(design: Design, options: Options, spec: Spec | None = None) -> tuple[Spec, Problem]:
    """The first pass. `spec` fixes the levels, which are otherwise those of the usable rows."""
    if options.exact:
        spec = spec or design.survey()
        return spec, _exact_problem(design, spec, options)
    moments, observed = design.moments()
    require_rows(moments, design)
    spec = spec or observed.spec(moments.seen_cells() if moments.cells else ())
    require_coefficients(spec)
    return spec, design.problem(spec, moments, options.aliasing)


def require_rows(moments: Moments, design: Design) -> None:
    if design.roles.strict and moments.dropped:
        design.refuse_bad_cells()
    if not moments.nobs:
        raise no_rows(moments.dropped)


def fit_problem(
    spec: Spec, problem: Problem, design: Design, options: Options, blank: tuple[int, ...] = ()
) -> Fit:
    factorization = options.estimator.solve(problem)
    settings = options.settings(design.roles, design.library, blank)
    if options.aliased == "raise":
        refuse_aliased(spec, factorization)
    covariance = options.cov.estimate(Solved(spec, factorization, design))
    return Fit(spec, factorization, covariance, settings, design)


def _exact_problem(design: Design, spec: Spec, options: Options) -> ExactProblem:
    require_coefficients(spec)
    if options.exact and len(spec.names) > limits.EXACT_COLUMNS:
        raise SumsqError(
            f"exact=True takes up to {limits.EXACT_COLUMNS} columns, but this model has "
            f"{len(spec.names):,}. Leave exact=True out: the default keeps 14 digits."
        )
    return ExactProblem(spec, options.aliasing, partial(design.exact_moments, spec), options.exact)


def require_coefficients(spec: Spec) -> None:
    if not spec.names:
        raise SumsqError("The model has no coefficients. Add a predictor, or keep the intercept.")


def refuse_aliased(spec: Spec, factorization: Factorization) -> None:
    if factorization.rank < len(spec.names):
        cause = remarks.aliased_columns(spec, factorization)
        raise SumsqError(f'{cause} Remove the aliased column, or pass aliased="drop".')


def remark_on(fit: Fit) -> None:
    """Warn of whatever a user would not expect from the call alone."""
    spec, factorization = fit.spec, fit.factorization
    if factorization.dropped:
        warn(f'{dropped_rows(factorization.dropped)} Pass missing="raise" to find such rows.')
    if factorization.rank < len(spec.names) and fit.settings.aliased == "drop":
        dependent = remarks.dependent_terms(spec, factorization, is_pinv=False)
        cause = " ".join([remarks.aliased_columns(spec, factorization), *dependent])
        warn(
            f"{cause} An aliased column's coefficient is NaN. "
            'Remove the column, or pass aliased="pinv" for the minimum-norm solution.'
        )
    if spec.levels:
        for sentence in remarks.single_levels(spec):
            warn(f"{sentence} Remove it from the formula.")
    if lost := factorization.beyond_float64():
        warn(
            f"The size of {' and '.join(lost)} is beyond float64, so it shows as inf or 0. "
            "The other statistics hold. Rescale the data to see it."
        )
