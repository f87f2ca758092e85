"""The covariance of the coefficients. Each way to estimate it is a file that is imported here.

The folders hold the machinery that several of them share, or that is too long for one file.
"""

from sumsq.covariance import (  # noqa: F401
    bias_reduced,
    classical,
    clustered,
    driscoll_kraay,
    jackknife,
    newey_west,
    white,
)
from sumsq.covariance.covariance_estimator import COVARIANCES, CovarianceEstimator, Solved
from sumsq.covariance.matrix import Covariance

__all__ = ["COVARIANCES", "Covariance", "CovarianceEstimator", "Solved"]
