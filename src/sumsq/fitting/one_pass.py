"""Moments that add up across batches, and their fit without a second look at the rows."""

import functools
from typing import NamedTuple

from sumsq.design.design import Design
from sumsq.design.inputs_of import input_columns
from sumsq.design.observed import Observed
from sumsq.design.reader import Roles
from sumsq.errors import SumsqError, warn
from sumsq.fitting import pipeline
from sumsq.inference.estimate import Settings
from sumsq.intake.options import Options
from sumsq.kernels.layout import VARIANCE_GOAL
from sumsq.numerics.moments import Moments, gather
from sumsq.numerics.solve import solve
from sumsq.results.fit import Fit


class Totals(NamedTuple):
    moments: Moments
    observed: Observed
    roles: Roles
    library: str

    @classmethod
    def of(cls, design: Design) -> "Totals":
        moments = gather(design)
        if moments.dropped and design.roles.strict:
            design.refuse_gaps()
        return cls(moments, design.observed, design.roles, design.library)

    def merged(self, other: "Totals") -> "Totals":
        observed = self.observed.merged(other.observed)
        return self._replace(moments=self.moments + other.moments, observed=observed)

    def fit(self, options: Options, also_dropped: int = 0) -> Fit:
        if not self.moments.in_range:
            raise SumsqError(
                "The weights and values together span more magnitudes than one pass can hold. "
                "Rescale them, or use sumsq.fit, which can read the rows again."
            )
        spec = pipeline.with_coefficients(self.observed.spec(self.moments.seen_cells()))
        settings = Settings(self.roles, float(options.ridge), options.aliased, self.library)
        inputs = functools.partial(input_columns, spec)
        solution = solve(self.moments, spec.columns, settings.ridge, None, options.threads, inputs)
        assert solution is not None
        solution = solution._replace(dropped=solution.dropped + also_dropped)
        solution = pipeline.shortest(solution, options)
        fit = pipeline.plain_fit(spec, solution, settings, None)
        pipeline.remark_on(fit)
        unsure = solution.rss_doubt or (solution.doubt > VARIANCE_GOAL and not settings.ridge)
        if solution.digits < 14 or unsure:
            warn(
                f"One pass vouches for {solution.digits} digits of the coefficients here, and for "
                "fewer than 12 of their errors; those that would be noise are NaN. "
                "For all digits use sumsq.fit, which can read the rows again."
            )
        return fit
