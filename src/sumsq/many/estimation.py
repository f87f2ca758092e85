"""The one way through for many fits: solve them together, and then singly those that need it."""

import numpy as np

from sumsq.design.design import no_rows
from sumsq.errors import AllSingletons, NoFit, SumsqError, counted, dropped_rows, pass_on, warn
from sumsq.linalg.stacked import Solutions
from sumsq.linalg.stacked_coefficients import further_digits
from sumsq.many.estimates import Estimates, SingleFits
from sumsq.many.regressions import Regressions
from sumsq.many.robust import with_robust_errors

FEWER_ROWS = "To fit windows with fewer rows, lower min_nobs= or window=."


def estimate_all(regressions: Regressions) -> Estimates:
    options = regressions.options
    estimator, cov = options.estimator, options.cov
    # The stack solves least squares with the usual errors, or with robust ones that state their
    # formula. Anything else is fitted singly.
    has_usual_errors = cov.is_classical or cov.errors_are_known or not estimator.has_errors
    has_bar = regressions.design.formula.has_bar
    is_quadratic = estimator.is_quadratic and not estimator.rules()
    meat = None if has_usual_errors else cov.meat_formula(regressions.design.roles)
    has_stacked_errors = has_usual_errors or meat is not None
    keep_results = is_quadratic and has_stacked_errors and not (options.exact or has_bar)
    solutions = regressions.solve(keep_results)
    if solutions.dropped and options.missing == "raise":
        regressions.refuse_bad_cells()
    if has_bar:  # the stack has only counted the rows
        coef, se = np.full((2, len(solutions.nobs), len(regressions.matrix.spec.names)), np.nan)
        solutions = solutions._replace(coef=coef, coef_low=np.zeros_like(coef), se=se)

    if keep_results and meat is not None:
        solutions = with_robust_errors(solutions, regressions, meat)

    singly = solutions.falls_short
    if options.aliased != "drop":
        singly = singly | (np.isnan(solutions.coef).any(axis=1) & ~solutions.is_skipped)
    singles = _fit_singly(np.flatnonzero(singly), regressions, solutions)

    not_estimable = None
    if solutions.lacks_baseline.any():
        not_estimable = regressions.matrix.not_estimable(solutions.lacks_baseline)
        solutions.is_degenerate[not_estimable.any(axis=1) & ~solutions.is_skipped] = True
    _remark_on(solutions, regressions)
    return Estimates(solutions, singles, options.cov, not_estimable, regressions.matrix.model)


def _fit_singly(fits: np.ndarray, regressions: Regressions, solutions: Solutions) -> SingleFits:
    """Write these fits over their rows of the solutions, and return their other statistics."""
    count, terms = len(fits), solutions.coef.shape[1]
    singles = SingleFits(
        fits=np.empty_like(fits),
        t=np.full((count, terms), np.nan),
        df_t=np.full((count, terms), np.nan),
        r2=np.full(count, np.nan),
        adj_r2=np.full(count, np.nan),
        sigma=np.full(count, np.nan),
    )
    if not count:
        return singles
    refused, not_unique = 0, []
    for row, (k, design) in enumerate(regressions.designs(fits, solutions.nobs[fits])):
        singles.fits[row] = k
        try:
            fit = regressions.fit_singly(k, design, solutions)
        except SumsqError as error:
            refused += 1
            # Where no fit at all can be made, the reason is worth more than a table of NaN.
            if refused == count or not isinstance(error, NoFit):
                raise regressions.error_in(k, error) from None
            solutions.coef[k] = solutions.se[k] = np.nan  # the stack's may be of another estimator
            solutions.is_degenerate[k] = True
            if isinstance(error, AllSingletons):
                solutions.nobs[k] = 0
            continue
        solutions.coef[k], solutions.se[k], solutions.nobs[k] = fit.coef, fit.se, fit.nobs
        solutions.coef_low[k] = further_digits(fit.factorization)
        singles.t[row], singles.df_t[row], singles.r2[row] = fit.t, fit.df_t, fit.r2
        singles.adj_r2[row], singles.sigma[row] = fit.adj_r2, fit.sigma
        expected = [singles.r2[row], *fit.coef]
        if regressions.options.estimator.has_errors:
            expected.extend(fit.se)
        solutions.is_degenerate[k] = np.isnan(expected).any()
        if fit.factorization.interchangeable is not None:
            not_unique.append(k)
    if not_unique:
        warn(
            f"The solution is not unique in {counted(len(not_unique), regressions.naming.noun)}, "
            f"such as {regressions.describe(min(not_unique))}. Index the result for the details."
        )
    return singles


def _remark_on(solutions: Solutions, regressions: Regressions) -> None:
    """Warn of whatever a user would not expect from the call alone."""
    if not solutions.nobs.any():
        raise no_rows(solutions.dropped)
    pass_on(regressions.notes())
    if solutions.dropped:
        warn(dropped_rows(solutions.dropped))
    naming, is_odd = regressions.naming, solutions.is_degenerate
    if not naming.is_series:  # whose first windows are always too short
        is_odd = is_odd | solutions.is_skipped
    if len(odd := np.flatnonzero(is_odd)):
        causes = "too few rows, or a constant or aliased column"
        if regressions.design.formula.absorbed:
            causes += ", or only singletons"
        if regressions.design.formula.instruments:
            causes += ", or too few instruments"
        if regressions.options.cov.is_robust:
            causes += ", or a robust variance that is undefined"
        warn(
            f"{len(odd):,} of {counted(len(is_odd), naming.noun)} had {causes}; "
            f"the first is {regressions.describe(int(odd[0]))}. "
            "What is undefined there is NaN. Index the result by its key for the details."
        )
    elif solutions.is_skipped.all():
        warn(
            f"Every result is NaN: no {naming.noun} has more than "
            f"{counted(int(solutions.nobs.max()), 'usable row')}. {FEWER_ROWS}"
        )
