"""A design as a least-squares problem, and the reasons to refuse one."""

from functools import partial

from sumsq import limits
from sumsq.design.design import Design, no_rows
from sumsq.design.observed import Observed
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError
from sumsq.intake.options import Options
from sumsq.linalg import (
    ExactProblem,
    Factorization,
    MixedPrecisionProblem,
    Moments,
    RereadableProblem,
    mixed_precision,
)
from sumsq.views import remarks


def problem_of(
    design: Design, options: Options, spec: Spec | None = None, hold: bool = False
) -> tuple[Spec, RereadableProblem | ExactProblem]:
    """The first pass. `spec` fixes the levels, which are otherwise those of the usable rows."""
    if options.exact:
        spec = spec or design.survey()
        return spec, exact_problem(design, spec, options)
    moments, observed = design.moments(hold)
    require_rows(moments, design)
    spec = spec or spec_of(observed, moments)
    require_coefficients(spec)
    return spec, design.problem(spec.with_instruments, moments, options.aliasing)


def mixed_precision_problem(
    design: Design, options: Options, spec: Spec | None = None
) -> tuple[Spec, MixedPrecisionProblem] | None:
    """A quicker first pass, for plain least squares on wide data that is far from collinear."""
    rows, columns = design.shape
    size = mixed_precision.sample_size(rows, columns)
    if not size or options.exact or options.cov.is_robust or not options.estimator.has_errors:
        return None
    if not design.is_quick_to_reread():
        return None
    shifts = mixed_precision.shifts_if_easy(design.sample(size), rows, design.threads)
    if shifts is None:
        return None
    spec = spec or design.survey()
    moments = mixed_precision.accumulate_in_floats(design, shifts)
    require_rows(moments, design)
    exact_pass = partial(design.exact_moments, spec)
    problem = MixedPrecisionProblem(
        spec, options.aliasing, moments, design, exact_pass, design.threads
    )
    return spec, problem


def spec_of(observed: Observed, moments: Moments) -> Spec:
    """With the levels that some usable row is at."""
    return observed.spec(moments.seen_cells() if moments.cells else ())


def require_rows(moments: Moments, design: Design) -> None:
    if design.roles.strict and moments.dropped:
        design.refuse_bad_cells()
    if not moments.nobs:
        raise no_rows(moments.dropped)


def exact_problem(design: Design, spec: Spec, options: Options) -> ExactProblem:
    require_coefficients(spec)
    spec = spec.with_instruments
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
