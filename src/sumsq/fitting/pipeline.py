"""The one way through: a design, its problem, the estimator's solution, a covariance, a Fit."""

import math

from sumsq.covariance import Solved
from sumsq.design.design import Design
from sumsq.design.spec import Spec
from sumsq.errors import dropped_rows, pass_on, warn
from sumsq.fitting.problems import (
    exact_problem,
    mixed_precision_problem,
    problem_of,
    refuse_aliased,
)
from sumsq.inference.estimate import NO_PARTS
from sumsq.intake.options import Options
from sumsq.linalg import PROMISED_DIGITS, Factorization, Problem
from sumsq.results.fit import Fit
from sumsq.views import remarks

# For files up to this size, the exact tier ends sooner than Numba starts.
_SMALL_BYTES, _SMALL_COLUMNS = 200_000, 30


def fit_design(design: Design, options: Options, is_only_fit: bool = False) -> Fit:
    """`is_only_fit` says that this process fits once, so that starting Numba may not pay."""
    is_small_file = is_only_fit and (design.source.size or math.inf) < _SMALL_BYTES
    needs_no_kernel = is_small_file and not (
        options.cov.is_robust or design.formula.has_bar or options.estimator.rules()
    )
    spec = design.survey() if needs_no_kernel else None
    if spec and len(spec.columns) <= _SMALL_COLUMNS:
        fit = fit_problem(spec, exact_problem(design, spec, options), design, options)
    else:
        fit = fit_quietly(design, options, spec)
    pass_on(design.notes())
    remark_on(fit)
    return fit


def fit_quietly(design: Design, options: Options, spec: Spec | None = None) -> Fit:
    """With no remarks. `spec` fixes the levels, which are otherwise those of the usable rows."""
    if design.formula.has_bar:
        from sumsq.fitting.multipart import fit_multipart

        return fit_multipart(design, options, spec)
    if options.estimator.rules():
        from sumsq.fitting import tuning

        folded = tuning.folded_problem(design, options, spec)
        estimator, how = tuning.tuned(folded, options)
        options = options._replace(estimator=estimator, tuning=how)
        return fit_problem(folded.spec, folded.problem, design, options)
    quicker = mixed_precision_problem(design, options, spec)
    spec, problem = quicker or problem_of(design, options, spec, hold=True)
    fit = fit_problem(spec, problem, design, options)
    design.release()
    return fit


def fit_problem(spec: Spec, problem: Problem, design: Design, options: Options) -> Fit:
    return fit_of(spec, options.estimator.solve(problem), design, options)


def fit_of(spec: Spec, factorization: Factorization, design: Design, options: Options) -> Fit:
    settings = options.settings(design.roles, design.library)
    if options.aliased == "raise":
        refuse_aliased(spec, factorization)
    covariance = options.cov.estimate(Solved(spec, factorization, design))
    return Fit(spec, factorization, covariance, settings, NO_PARTS, design)


def remark_on(fit: Fit) -> None:
    """Warn of whatever a user would not expect from the call alone."""
    spec, factorization = fit.spec, fit.factorization
    if factorization.dropped:
        warn(f'{dropped_rows(factorization.dropped)} Pass missing="raise" to find such rows.')
    if factorization.rank < len(spec.names) and fit.settings.aliased == "drop":
        dependent = remarks.dependent_terms(spec, factorization, is_pinv=False)
        cause = " ".join([remarks.aliased_columns(spec, factorization), *dependent])
        remedy = 'Remove the column, or pass aliased="pinv" for the minimum-norm solution.'
        if spec.formula.has_bar:
            remedy = "Remove the column."
        warn(f"{cause} An aliased column's coefficient is NaN. {remedy}")
    if factorization.interchangeable is not None:
        warn(remarks.not_unique(spec, factorization))
    if not factorization.has_factors and fit.digits < PROMISED_DIGITS:
        warn(
            f"The coefficients are vouched for to only {fit.digits} digits, since some columns "
            "nearly repeat others. Remove those, or raise the penalty."
        )
    if spec.levels:
        for sentence in remarks.single_levels(spec):
            warn(f"{sentence} Remove it from the formula.")
    if lost := factorization.beyond_float64():
        warn(
            f"The size of {' and '.join(lost)} is beyond float64, so it shows as inf or 0. "
            "The other statistics hold. Rescale the data to see it."
        )
