"""The one way through: design, moments, solution, covariance, Fit."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from sumsq import limits
from sumsq.design.design import Design, no_rows
from sumsq.design.inputs_of import input_columns
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError, dropped_rows, warn
from sumsq.inference.estimate import Settings, classical
from sumsq.intake.inputs import pass_on
from sumsq.intake.options import Options
from sumsq.numerics.solution import TINY, Solution
from sumsq.results.fit import Fit
from sumsq.views import remarks

if TYPE_CHECKING:
    from sumsq.numerics.moments import Moments

# For files up to this size, the exact tier ends sooner than Numba starts.
_ONE_OFF_BYTES, _ONE_OFF_COLUMNS = 200_000, 30


def fit_design(design: Design, options: Options) -> Fit:
    fit = assemble(*solve_design(design, options), design, options)
    pass_on(design.notes())
    remark_on(fit)
    return fit


def solve_design(
    design: Design, options: Options, spec: Spec | None = None, moments: "Moments | None" = None
) -> tuple[Spec, Solution]:
    """`spec` fixes the levels, otherwise those of the usable rows. `moments` saves a pass."""
    if options.exact:
        return _solve_exactly(design, options, spec or design.survey())
    if options.one_off and not options.cov and (design.source.size or math.inf) < _ONE_OFF_BYTES:
        spec = spec or design.survey()
        if len(spec.columns) <= _ONE_OFF_COLUMNS:
            return _solve_exactly(design, options, spec)
    gather, solve = _kernel_tier()
    moments = moments or gather(design)
    if options.missing == "raise" and moments.dropped:
        design.refuse_gaps()
    if not moments.nobs:
        raise no_rows(moments.dropped)
    spec = with_coefficients(spec or design.spec(moments.seen_cells() if moments.cells else ()))
    inputs = functools.partial(input_columns, spec)
    solution = solve(moments, spec.columns, float(options.ridge), design, options.threads, inputs)
    if solution is None or (solution := shortest(solution, options)).digits < 14:
        return _solve_exactly(design, options, spec)
    return spec, solution


@functools.cache
def _kernel_tier() -> tuple[Callable[..., "Moments"], Callable[..., Solution | None]]:
    """Imported on first use, since Numba is slow to start, and then found without an import."""
    from sumsq.numerics.moments import gather
    from sumsq.numerics.solve import solve

    return gather, solve


def with_coefficients(spec: Spec) -> Spec:
    if not spec.names:
        raise SumsqError("The model has no coefficients. Add a predictor, or keep the intercept.")
    return spec


def _solve_exactly(design: Design, options: Options, spec: Spec) -> tuple[Spec, Solution]:
    from sumsq.design.exact_fit import exact_fit

    if options.exact and len(spec.names) > limits.EXACT_COLUMNS:
        raise SumsqError(
            f"exact=True takes up to {limits.EXACT_COLUMNS} columns, but this model has "
            f"{len(spec.names):,}. Leave exact=True out: the default keeps 14 digits."
        )
    moments, solution = exact_fit(design.general, with_coefficients(spec), options.exact_ridge)
    return spec, shortest(solution, options, moments.gram if options.exact else None)


def shortest(
    solution: Solution, options: Options, exact_gram: np.ndarray | None = None
) -> Solution:
    if options.aliased != "pinv" or solution.rank == len(solution.kept):
        return solution
    from sumsq.numerics.minimum_norm import minimum_norm

    return minimum_norm(solution, options.free_intercept, exact_gram)


def assemble(
    spec: Spec, solution: Solution, design: Design, options: Options, blank: tuple[int, ...] = ()
) -> Fit:
    settings = Settings(design.roles, float(options.ridge), options.aliased, design.library, blank)
    fit = plain_fit(spec, solution, settings, design)
    if not options.cov:
        return fit
    from sumsq.inference.sandwich import robust

    return Fit(spec, solution, robust(fit, design, options.cov, options.lags), settings, design)


def plain_fit(spec: Spec, solution: Solution, settings: Settings, design: Design | None) -> Fit:
    fit = Fit(spec, solution, classical(solution, settings), settings, design)
    if settings.aliased == "raise" and fit.aliased:
        cause = " ".join([remarks.aliased_columns(fit), *remarks.dependent_terms(fit)])
        raise SumsqError(f'{cause} Remove the aliased column, or pass aliased="drop".')
    return fit


def remark_on(fit: Fit) -> None:
    """Warn of whatever a user would not expect from the call alone."""
    solution = fit.solution
    if solution.dropped:
        warn(f'{dropped_rows(solution.dropped)} Pass missing="raise" to find such rows.')
    if fit.settings.aliased == "drop" and solution.rank < len(solution.kept):
        cause = " ".join([remarks.aliased_columns(fit), *remarks.dependent_terms(fit)])
        warn(
            f"{cause} An aliased column's coefficient is NaN. "
            'Remove the column, or pass aliased="pinv" for the minimum-norm solution.'
        )
    for sentence in remarks.single_levels(fit) if fit.spec.levels else ():
        warn(f"{sentence} Remove it from the formula.")
    if solution.root_scale != 1 or set(solution.scale.tolist()) != {1}:
        lost = [
            name
            for name, value in (("rss", fit.rss), ("mse", fit.mse))
            if solution.rss and (value < TINY or value == math.inf)
        ]
        sizes, working = np.abs(solution.coef), solution.basis[0, -1, :-1]
        lost += ["coef"] * bool(
            ((sizes == math.inf) | (sizes < TINY) & (abs(working) > 1e-20)).any()
        )
        if lost:
            warn(
                f"The size of {' and '.join(lost)} is beyond float64, so it shows as inf or 0. "
                "The other statistics hold. Rescale the data to see it."
            )
