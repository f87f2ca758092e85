"""Tests of the instruments of a two-stage fit.

The first stages' F is a Wald test under the fit's covariance. The others are classical, and assume
independent errors of equal variance.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sumsq import distributions
from sumsq.errors import SumsqError
from sumsq.linalg import lengths
from sumsq.linalg.two_stage import ReducedForm

if TYPE_CHECKING:
    from sumsq.inference.estimate import Estimate

WEAK_F = 10  # Staiger and Stock's (1997) rule of thumb


class InstrumentTest(NamedTuple):
    test: str
    statistic: float
    df: int
    df_resid: float  # of an F test; NaN for any other
    p: float


def _f_test(name: str, f: float, df: int, df_resid: float) -> InstrumentTest:
    return InstrumentTest(name, f, df, df_resid, distributions.f_above(f, df, df_resid))


@np.errstate(all="ignore")
def _f_of(name: str, effects: np.ndarray, residuals: np.ndarray, df_resid: int) -> InstrumentTest:
    """The F of some effects against the residuals that are left."""
    ratio = (lengths(effects[None])[0] / lengths(residuals[None])[0]) ** 2
    f = float(ratio * df_resid / len(effects)) if len(effects) and df_resid > 0 else math.nan
    return _f_test(name, f, len(effects), df_resid)


class Instruments(NamedTuple):
    first_stages: Mapping[str, "Estimate"]  # by the name of each instrumented column
    reduced_form: ReducedForm

    @property
    def _df_first(self) -> int:
        return next(iter(self.first_stages.values())).df_resid

    def tests(self, second: "Estimate") -> list[InstrumentTest]:
        explained, residual = self.reduced_form
        return [
            *self.first_stage_tests(second),
            self.cragg_donald(),
            self._wu_hausman(second),
            self._sargan(second),
            _f_of("Anderson-Rubin", explained[:, -1], residual[:, -1], self._df_first),
        ]

    def table(self, second: "Estimate") -> dict[str, list[str] | np.ndarray]:
        tests = self.tests(second)
        return {
            "test": [each.test for each in tests],
            "statistic": np.array([each.statistic for each in tests]),
            "df": np.array([each.df for each in tests]),
            "p": np.array([each.p for each in tests]),
        }

    def first_stage_tests(self, second: "Estimate") -> list[InstrumentTest]:
        """That the instruments add nothing to the exogenous columns."""
        exogenous, tests = len(second.names) - len(self.first_stages), []
        for name, first in self.first_stages.items():
            kept = np.flatnonzero(first.factorization.kept)
            instruments = kept[kept >= exogenous].tolist()
            f, df_resid = math.nan, first.covariance.df
            if instruments:
                zero = first.factorization.zero(instruments)
                f, df_resid = first.f_test(zero.for_wald(first.covariance.changes))
            tests.append(_f_test(f"First stage: {name}", f, len(instruments), df_resid))
        return tests

    @np.errstate(all="ignore")
    def cragg_donald(self) -> InstrumentTest:
        """The least first-stage F of any combination of the instrumented columns. It has no p."""
        explained, residual = (each[:, :-1] for each in self.reduced_form)
        count, statistic = len(explained), math.nan
        if explained.size and self._df_first:
            whitened = np.linalg.solve(np.linalg.qr(explained).R.T, residual.T)
            statistic = float(self._df_first / count / np.linalg.norm(whitened, 2) ** 2)
        return InstrumentTest("Cragg-Donald", statistic, count, math.nan, math.nan)

    def _wu_hausman(self, second: "Estimate") -> InstrumentTest:
        """That the first stages' residuals add nothing to ordinary least squares."""
        explained, residual = self.reduced_form
        columns, added = np.vstack([explained, residual]), len(residual) - 1
        # Those residuals span the rows of `residual` but the last.
        span = np.eye(len(columns))[:, len(explained) : -1]
        r = np.linalg.qr(np.hstack([columns[:, :-1], span, columns[:, -1:]])).R
        effects, rest = r[len(r) - 1 - added : -1, -1], r[-1:, -1]
        if second.factorization.is_perfect:
            rest = rest * math.nan
        return _f_of("Wu-Hausman", effects, rest, second.df_resid - added)

    @np.errstate(all="ignore")
    def _sargan(self, second: "Estimate") -> InstrumentTest:
        """n times the share of the structural residuals that the instruments explain."""
        explained, _ = self.reduced_form
        df, statistic = len(explained) - explained.shape[1] + 1, math.nan
        if df and not second.factorization.is_perfect:
            structural = self._about_estimate()[1][:, -1]
            size = np.linalg.norm(structural)
            statistic = float(
                second.nobs * (np.linalg.norm(structural[: len(explained)]) / size) ** 2
            )
        return InstrumentTest(
            "Sargan", statistic, df, math.nan, distributions.chi2_above(statistic, df)
        )

    def _about_estimate(self) -> tuple[np.ndarray, np.ndarray]:
        """b, and the whole reduced form with y - Xb in place of y."""
        explained, columns = self.reduced_form.explained, np.vstack(self.reduced_form)
        q, r = np.linalg.qr(explained[:, :-1])
        coef = np.linalg.solve(r, q.T @ explained[:, -1])
        columns[:, -1] -= columns[:, :-1] @ coef
        return coef, columns

    def anderson_rubin(self, level: float) -> list[tuple[float, float]]:
        """The values of the one coefficient that the Anderson-Rubin test does not reject."""
        distributions.require_level(level)
        count = len(self.reduced_form.explained)
        if len(self.first_stages) > 1:
            raise SumsqError(
                f"The Anderson-Rubin set is for one instrumented column, but this fit has "
                f"{len(self.first_stages)}. iv_tests() gives their joint test."
            )
        if self.reduced_form.explained.shape[1] < 2 or not self._df_first:
            return [(-math.inf, math.inf)]
        (coef,), columns = self._about_estimate()
        sizes = np.maximum(lengths(columns.T), 1e-300)
        explained, residual = np.vsplit(columns / sizes, [count])
        most = distributions.critical_f(level, count, self._df_first) * count / self._df_first
        # At b + d, the test accepts where ‖E·(-d, 1)‖² <= most·‖T·(-d, 1)‖².
        (a, b), (_, c) = explained.T @ explained - most * residual.T @ residual
        unit = sizes[1] / sizes[0]
        return [
            (float(coef + low * unit), float(coef + high * unit))
            for low, high in _at_most_zero(a, b, c)
        ]


def _at_most_zero(a: float, b: float, c: float) -> list[tuple[float, float]]:
    """The d for which a·d² - 2b·d + c <= 0."""
    discriminant = b * b - a * c
    if discriminant <= 0:
        return (
            []
            if a > 0 and discriminant < 0
            else [(b / a, b / a) if a > 0 else (-math.inf, math.inf)]
        )
    far = b + math.copysign(math.sqrt(discriminant), b)  # which does not cancel
    low, high = sorted([c / far, far / a if a else math.copysign(math.inf, far)])
    return [(low, high)] if a >= 0 else [(-math.inf, low), (high, math.inf)]
