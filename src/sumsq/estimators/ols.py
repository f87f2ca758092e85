"""Ordinary or weighted least squares."""

from sumsq.estimators.estimator import ESTIMATORS, Estimator
from sumsq.linalg import Factorization, Problem


@ESTIMATORS.register
class OLS(Estimator):
    name = "ols"
    title = "Linear regression"
    has_errors = True
    is_quadratic = True

    def solve(self, problem: Problem) -> Factorization:
        return problem.solve()
