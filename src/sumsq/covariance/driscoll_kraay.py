"""Errors that allow for any correlation across a panel's units (Driscoll and Kraay, 1998)."""

from typing import NamedTuple

import numpy as np

from sumsq.covariance.clustered import of_summed_scores
from sumsq.covariance.covariance_estimator import COVARIANCES, Solved
from sumsq.covariance.matrix import Covariance
from sumsq.covariance.newey_west import LaggedSandwich
from sumsq.covariance.serial.bartlett import TimedScores, bartlett_root
from sumsq.design.periods import Periods, periods_in, united
from sumsq.design.roles import Roles, described
from sumsq.errors import counted
from sumsq.linalg import Block, Whitener, add_by_key, add_scores_by_key
from sumsq.sources.base import Batch


@COVARIANCES.register
class DriscollKraay(LaggedSandwich):
    """Newey-West on the periods' summed scores. With no lags, the periods are plain clusters."""

    name = "DK"
    needs_order = True

    def robust(self, fit: Solved, classical: Covariance) -> Covariance:
        periods, root = self._root(fit, fit.factorization.whitener(for_meat=True))

        def roots_in(whitener: Whitener) -> list[np.ndarray]:
            return [self._root(fit, whitener)[1]]

        return of_summed_scores(fit, classical, [periods], [root], roots_in, _nested_cause)

    def _root(self, fit: Solved, whitener: Whitener) -> tuple["_PeriodTotals", np.ndarray]:
        periods = _totals_by_period(fit, whitener)
        count = periods.n_clusters
        factor = self.panel_factor(fit, count)
        series = TimedScores(np.arange(count), periods.totals[:, :-1].T)
        return periods, bartlett_root([series], whitener.rank, int(self.lags)) * factor

    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        return [
            f"Standard errors are Driscoll-Kraay ({counted(self.lags, 'lag')}, "
            f"{self.over_periods(covariance, roles)}): "
            "they allow for autocorrelation, and for correlation across units."
        ]


def _nested_cause(totals: "_PeriodTotals") -> str:
    return (
        "the model fits something that lies within a single period of "
        f"{described(totals.periods.column)}, such as a dummy for it. Its scores there sum to 0 "
        'whatever the noise. To test these coefficients, use cov="HAC" with panel=.'
    )


class _PeriodTotals(NamedTuple):
    """The periods, as a `Partition` of the rows."""

    periods: Periods
    totals: np.ndarray  # for each period, its summed scores and last its count of rows
    row_leverage: float = 1.0  # periods are too long for a closer bound to help

    @property
    def n_clusters(self) -> int:
        return len(self.totals)

    @property
    def sizes(self) -> np.ndarray:
        return self.totals[:, -1]

    def numbers(self, batch: Batch) -> np.ndarray:
        return self.periods.numbers(batch)


def _totals_by_period(fit: Solved, whitener: Whitener) -> _PeriodTotals:
    """In one pass, for the periods that have rows in the fit."""
    order = fit.design.roles.order
    assert order is not None

    def step(parts: list[_PeriodTotals] | None, batch: Batch, block: Block) -> list[_PeriodTotals]:
        periods, codes = periods_in(batch, order)
        totals = np.zeros((len(periods.keys), whitener.rank + 1))
        for rows in whitener(block):
            add_scores_by_key(totals, codes[rows.rows], rows)
        used = np.flatnonzero(totals[:, -1])
        return _merged(parts or [], [_PeriodTotals(periods.take(used), totals[used])])

    return _summed(fit.design.fold_with_batches(step, _merged))


def _merged(some: list[_PeriodTotals], others: list[_PeriodTotals]) -> list[_PeriodTotals]:
    """Parts are summed only once they have doubled, which keeps many periods from costing T²."""
    parts = some + others
    has_doubled = sum(len(part.totals) for part in parts) > 2 * len(parts[0].totals)
    return [_summed(parts)] if has_doubled else parts


def _summed(parts: list[_PeriodTotals]) -> _PeriodTotals:
    periods, codes = united([part.periods for part in parts])
    totals = np.zeros((len(periods.keys), parts[0].totals.shape[1]))
    add_by_key(totals, codes, np.vstack([part.totals for part in parts]).T)
    return _PeriodTotals(periods, totals)
