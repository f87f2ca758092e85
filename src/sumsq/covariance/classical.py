"""The covariances that need no second look at the rows."""

import math

from sumsq.covariance.covariance_estimator import COVARIANCES, CovarianceEstimator
from sumsq.covariance.matrix import Covariance
from sumsq.design.roles import Roles, described
from sumsq.linalg import Factorization


@COVARIANCES.register
class Classical(CovarianceEstimator):
    name = "classical"
    is_classical = True

    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        spread = "variances inverse to the weights" if roles.weights else "equal variance"
        return [f"Standard errors are classical: they assume independent errors of {spread}."]


@COVARIANCES.register
class KnownErrors(CovarianceEstimator):
    """(XᵀWX)⁻¹ with w = 1 / y_err², not rescaled by the residuals. y_err= chooses it."""

    name = "known"
    is_option = False
    errors_are_known = True

    def without_rows(self, factorization: Factorization) -> Covariance:
        return Covariance(df=math.inf, sigma=factorization.unit_sigma)

    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        return [
            f"The errors of the response are known, from {described(roles.weights or 'y_err=')}: "
            "standard errors are not rescaled by the residuals, tests use z, and chi2 tests "
            "whether the residuals are as small as those errors claim."
        ]


@COVARIANCES.register
class NoErrors(CovarianceEstimator):
    """For an estimator that has none. It says why itself."""

    name = "none"
    is_option = False

    def without_rows(self, factorization: Factorization) -> Covariance:
        return Covariance(df=math.nan, sigma=math.nan)

    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        return []
