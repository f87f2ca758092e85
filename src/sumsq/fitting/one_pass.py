"""Moments that add up across batches, and their fit without a second look at the rows."""

from typing import NamedTuple

from sumsq.design.design import Design
from sumsq.design.observed import Observed
from sumsq.design.roles import Roles
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError, warn
from sumsq.fitting import pipeline, problems
from sumsq.formula.tree import Formula
from sumsq.intake.options import Options
from sumsq.linalg import PROMISED_DIGITS, Moments, OnePassProblem
from sumsq.results.fit import Fit


class Totals(NamedTuple):
    moments: Moments
    observed: Observed
    roles: Roles
    library: str

    @classmethod
    def of(cls, design: Design) -> "Totals":
        moments, observed = design.moments()
        if moments.dropped and design.roles.strict:
            design.refuse_bad_cells()
        return cls(moments, observed, design.roles, design.library)

    def merged(self, other: "Totals") -> "Totals":
        observed = self.observed.merged(other.observed)
        observed.require_within_limit()
        return self._replace(moments=self.moments + other.moments, observed=observed)

    @property
    def formula(self) -> Formula:
        return self.observed.plan.formula

    def spec(self) -> Spec:
        return problems.spec_of(self.observed, self.moments)

    def fit(self, options: Options, also_dropped: int = 0) -> Fit:
        if not self.moments.in_range:
            raise SumsqError(
                "The weights and values together span more magnitudes than one pass can hold. "
                "Rescale them, or use sumsq.fit, which can read the rows again."
            )
        spec = self.spec()
        problems.require_coefficients(spec)
        problem = OnePassProblem(
            spec, options.aliasing, self.moments, options.threads, also_dropped
        )
        factorization = options.estimator.solve(problem)
        if options.aliased == "raise":
            problems.refuse_aliased(spec, factorization)
        covariance = options.cov.without_rows(factorization)
        fit = Fit(spec, factorization, covariance, options.settings(self.roles, self.library))
        pipeline.remark_on(fit)

        variances_hold = factorization.variances_keep_promise or not options.estimator.has_errors
        if fit.digits < PROMISED_DIGITS or not (factorization.rss_keeps_promise and variances_hold):
            warn(
                f"One pass vouches for {fit.digits} digits of the coefficients here, and for "
                "fewer than 12 of their errors; those that would be noise are NaN. "
                "For all digits use sumsq.fit, which can read the rows again."
            )
        return fit
