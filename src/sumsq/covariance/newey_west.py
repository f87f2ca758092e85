"""Errors that allow for autocorrelation and unequal variance (Newey and West, 1987)."""

import math

import numpy as np

from sumsq.covariance import sandwich
from sumsq.covariance.covariance_estimator import COVARIANCES, MeatFormula, Solved
from sumsq.covariance.matrix import Covariance
from sumsq.covariance.serial.bartlett import bartlett_root
from sumsq.covariance.serial.lagged_sums import moving_sums, sum_over_windows
from sumsq.covariance.serial.unit_series import UnitSeries
from sumsq.design.roles import Roles, described
from sumsq.design.time_order import RowsInTime
from sumsq.errors import SumsqError, counted
from sumsq.linalg import CrossProducts, Whitener
from sumsq.variants import keyword, require_count


class LaggedSandwich(sandwich.Sandwich):
    """Scores l steps apart are multiplied with Bartlett's weight, 1 - l / (lags + 1)."""

    reads_time = True
    takes_panel = True

    lags: int = keyword(None, int, "N", "The longest lag, for HAC and DK.")

    def __post_init__(self) -> None:
        if self.lags is None:
            raise SumsqError(
                f'cov="{self.name}" needs lags=, the longest lag with autocorrelation.'
            )
        require_count("lags", self.lags, 0)

    def panel_factor(self, fit: Solved, periods: int) -> float:
        """The root of fixest's T/(T - 1)·(n - 1)/(n - K), if the T periods are enough."""
        if periods < 2:
            raise sandwich.TooFewRows(
                f'cov="{self.name}" needs at least 2 periods, but the rows used all have one time. '
                'Choose another column for order=, or use cov="HC1".'
            )
        if self.lags >= periods:
            raise sandwich.TooFewRows(
                f"lags={self.lags} must be below the {periods:,} periods used. Lower it."
            )
        nobs = fit.factorization.nobs
        return math.sqrt(periods / (periods - 1) * (nobs - 1) / max(nobs - fit.parameters(), 1))

    def over_periods(self, covariance: Covariance, roles: Roles) -> str:
        """A phrase for the notes of a panel."""
        order = described(str(roles.order))
        if covariance.root is None or math.isnan(covariance.df):  # too few rows for any errors
            return f"over the periods of {order}"
        df = int(covariance.df)
        return f"over {df + 1:,} periods of {order}, with t on {df:,} df"


@COVARIANCES.register
class NeweyWest(LaggedSandwich):
    """The meat is the Gram matrix of the scores' moving sums over lags + 1 steps, divided by
    lags + 1. There is no prewhitening, and only a panel has a small-sample factor.
    """

    name = "HAC"

    @property
    def span(self) -> int:
        """Scores l steps apart share span - l moving sums, which gives Bartlett's weights."""
        return int(self.lags) + 1

    def meat_formula(self, roles: Roles) -> MeatFormula | None:
        return (
            MeatFormula(lambda *_: 1 / self.span, span=self.span) if roles.panel is None else None
        )

    def robust(self, fit: Solved, classical: Covariance) -> Covariance:
        roles = fit.design.roles
        if roles.panel is None:
            return self._of_one_series(fit, classical)
        assert roles.order is not None
        return self._within_units(fit, classical, UnitSeries(fit, roles.panel, roles.order))

    def _of_one_series(self, fit: Solved, classical: Covariance) -> Covariance:
        lags, span, nobs = int(self.lags), self.span, fit.factorization.nobs
        if span > nobs:
            raise sandwich.TooFewRows(
                f"lags={lags} must be below the {nobs:,} rows used. Lower it."
            )
        series = RowsInTime(fit.design, distinct=True)

        def meat_of(scores: np.ndarray) -> CrossProducts:
            return CrossProducts.of(moving_sums(scores, span))

        def root_in(whitener: Whitener) -> np.ndarray:
            meat = sum_over_windows(series, whitener, sandwich.scores, lags, meat_of, padded=True)
            return meat.root() / math.sqrt(span)

        covariance = sandwich.with_root(classical, root_in(fit.factorization.whitener()))
        return sandwich.repaired_if_singular(fit, covariance, root_in)

    def _within_units(self, fit: Solved, classical: Covariance, series: UnitSeries) -> Covariance:
        factor = self.panel_factor(fit, series.periods)

        def root_in(whitener: Whitener) -> np.ndarray:
            return bartlett_root(series.scores(whitener), whitener.rank, int(self.lags)) * factor

        covariance = sandwich.with_root(classical, root_in(fit.factorization.whitener()))
        covariance = covariance._replace(df=series.periods - 1)
        return sandwich.repaired_if_singular(fit, covariance, root_in)

    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        if roles.panel is not None:
            steps = f"within {described(roles.panel)}, {self.over_periods(covariance, roles)}"
        else:
            steps = f"in the order of {described(roles.order)}" if roles.order else "in row order"
        return [
            f"Standard errors are HAC (Newey-West, {counted(self.lags, 'lag')}, {steps}): "
            "they allow for autocorrelation and unequal variance."
        ]
