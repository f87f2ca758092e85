"""From a least-squares problem to coefficients. Each estimator is a file that is imported here."""

from sumsq.estimators import elastic_net, ols, ridge  # noqa: F401
from sumsq.estimators.estimator import ESTIMATORS, Estimator

__all__ = ["ESTIMATORS", "Estimator"]
