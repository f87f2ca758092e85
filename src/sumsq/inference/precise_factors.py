"""Mixed precision leaves a leverage h with 9 digits, which is too few for 1 - h."""

from sumsq.covariance import Solved
from sumsq.design.design import Design
from sumsq.inference.estimate import Estimate
from sumsq.linalg import PROMISED_DIGITS, Aliasing, accumulate
from sumsq.sources.changes import changed_data


def with_precise_factors(estimate: Estimate, design: Design) -> Estimate:
    """The same fit, from sums in double-double if its own were in floats."""
    spec, rough, settings = estimate.spec, estimate.factorization, estimate.settings
    is_plain = settings.estimator.has_errors and not spec.formula.has_bar
    is_refined = is_plain and rough.rank == len(spec.names) and rough.digits >= PROMISED_DIGITS
    if not (rough.has_rough_factors and is_refined):
        return estimate
    precise = design.problem(spec, accumulate(design), Aliasing.DROP).solve()
    if precise.nobs != rough.nobs or precise.differs_from(rough.coef):
        raise changed_data()
    return Estimate(spec, precise, settings.cov.estimate(Solved(spec, precise, design)), settings)
