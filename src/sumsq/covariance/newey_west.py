"""Errors that allow for autocorrelation and unequal variance (Newey and West, 1987)."""

import math

import numpy as np

from sumsq.covariance import sandwich
from sumsq.covariance.covariance_estimator import COVARIANCES, Solved
from sumsq.covariance.lagged_sums import sum_over_windows
from sumsq.covariance.matrix import Covariance
from sumsq.design.reader import Roles, described
from sumsq.design.time_order import RowsInTime
from sumsq.errors import SumsqError, counted
from sumsq.linalg import CrossProducts, Whitener
from sumsq.variants import keyword, require_count


@COVARIANCES.register
class NeweyWest(sandwich.Sandwich):
    """With Bartlett's weights, the meat is the Gram matrix of the scores' moving sums over
    lags + 1 rows, divided by lags + 1. There is no prewhitening and no small-sample factor.
    """

    name = "HAC"
    reads_time = True

    lags: int = keyword(None, int, "N", "The longest lag, for HAC.")

    def __post_init__(self) -> None:
        if self.lags is None:
            raise SumsqError('cov="HAC" needs lags=, the longest lag with autocorrelation.')
        require_count("lags", self.lags, 0)

    def robust(self, fit: Solved, classical: Covariance) -> Covariance:
        lags, nobs = int(self.lags), fit.factorization.nobs
        if lags >= nobs:
            raise sandwich.TooFewRows(
                f"lags={lags} must be below the {nobs:,} rows used. Lower it."
            )
        series = RowsInTime(fit.design, distinct=True)

        def meat_of(scores: np.ndarray) -> CrossProducts:
            running = np.zeros((len(scores), scores.shape[1] + 1))
            np.cumsum(scores, axis=1, out=running[:, 1:])
            return CrossProducts.of(running[:, lags + 1 :] - running[:, : -lags - 1])

        def root_in(whitener: Whitener) -> np.ndarray:
            meat = sum_over_windows(series, whitener, sandwich.scores, lags, meat_of, padded=True)
            return meat.root() / math.sqrt(lags + 1)

        covariance = sandwich.with_root(classical, root_in(fit.factorization.whitener()))
        return sandwich.repaired_if_singular(fit, covariance, root_in)

    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        order = f"the order of {described(roles.order)}" if roles.order else "row order"
        return [
            f"Standard errors are HAC (Newey-West, {counted(self.lags, 'lag')}, in {order}): "
            "they allow for autocorrelation and unequal variance."
        ]
