"""Tests of the instruments of a two-stage fit.

The first stages' F is a Wald test under the fit's covariance. The others are classical, and assume
independent errors of equal variance. They are read off the reduced form, whose columns are the
instrumented ones X and then y, and whose rows are E, which the instruments explain, and the rest U.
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

Interval = tuple[float, float]

_WHOLE_LINE = -math.inf, math.inf


class InstrumentTest(NamedTuple):
    name: str
    statistic: float
    df: int
    df_resid: float  # of an F test; NaN for any other
    p: float
    is_classical: bool = True  # whatever the fit's covariance
    has_p: bool = True

    @classmethod
    def of_f(cls, name: str, f: float, df: int, df_resid: float) -> "InstrumentTest":
        return cls(name, f, df, df_resid, distributions.f_above(f, df, df_resid))


class Instruments(NamedTuple):
    """Methods that take `second` want the fit that these instruments belong to."""

    first_stages: Mapping[str, "Estimate"]  # by the name of each instrumented column
    reduced_form: ReducedForm

    @property
    def _count(self) -> int:
        """Of the instruments, without those that are aliased."""
        return len(self.reduced_form.explained)

    @property
    def _df_first(self) -> int:
        return next(iter(self.first_stages.values())).df_resid

    def tests(self, second: "Estimate") -> list[InstrumentTest]:
        return [
            *(self.first_stage_test(name) for name in self.first_stages),
            self.cragg_donald(),
            self._wu_hausman(second),
            self.sargan(second),
            self._anderson_rubin_test(second),
        ]

    def table(self, second: "Estimate") -> dict[str, list[str] | np.ndarray]:
        tests = self.tests(second)
        return {
            "test": [each.name for each in tests],
            "statistic": np.array([each.statistic for each in tests]),
            "df": np.array([each.df for each in tests]),
            "p": np.array([each.p for each in tests]),
        }

    def first_stage_test(self, name: str) -> InstrumentTest:
        """That the instruments, which come last, add nothing to the exogenous columns."""
        first = self.first_stages[name]
        f, df_resid = math.nan, first.covariance.df
        if self._count:
            instruments = np.flatnonzero(first.factorization.kept)[-self._count :]
            zero = first.factorization.zero(instruments.tolist())
            f, df_resid = first.joint_test(zero.for_wald(first.covariance.changes))
        test = InstrumentTest.of_f(f"First stage: {name}", f, self._count, df_resid)
        return test._replace(is_classical=False)

    @np.errstate(divide="ignore", over="ignore")
    def cragg_donald(self) -> InstrumentTest:
        """The least first-stage F of any combination of the instrumented columns. It has no p."""
        explained, residual = (rows[:, :-1] for rows in self.reduced_form)
        statistic = math.nan
        if explained.size and self._df_first:
            # With E = QR, the greatest ‖Uc‖ / ‖Ec‖ is the norm of UR⁻¹. R is regular; U may not be.
            r = np.linalg.qr(explained).R
            sizes = np.abs(r).max(axis=0)  # or the columns' units would steer the pivoting
            ratio = np.linalg.norm(np.linalg.solve((r / sizes).T, (residual / sizes).T), 2)
            statistic = float(self._df_first / self._count / ratio**2)
        return InstrumentTest(
            "Cragg-Donald", statistic, self._count, math.nan, math.nan, has_p=False
        )

    def _wu_hausman(self, second: "Estimate") -> InstrumentTest:
        """That the first stages' residuals add nothing to ordinary least squares."""
        columns = np.vstack(self.reduced_form)
        # Those residuals span the rows of U but the last, which is y's alone.
        residuals = np.eye(len(columns))[:, self._count : -1]
        added = residuals.shape[1]
        effects = np.linalg.qr(np.hstack([columns[:, :-1], residuals, columns[:, -1:]])).R[:, -1]
        f, df_resid = math.nan, max(second.df_resid - added, 0)
        if not second.factorization.is_perfect:
            f = _f_ratio(effects[-1 - added : -1], effects[-1:], df_resid)
        return InstrumentTest.of_f("Wu-Hausman", f, added, df_resid)

    def sargan(self, second: "Estimate") -> InstrumentTest:
        """n times the share of the structural residuals that the instruments explain."""
        df, statistic = self._count - len(_instrumented(second)), math.nan
        if df and self._df_first and not second.factorization.is_perfect:
            residuals = self._structural_residuals(second)
            share = math.hypot(*residuals[: self._count]) / math.hypot(*residuals)
            statistic = second.nobs * share**2
        p = distributions.chi2_above(statistic, df)
        return InstrumentTest("Sargan", statistic, df, math.nan, p)

    def _anderson_rubin_test(self, second: "Estimate") -> InstrumentTest:
        """That every instrumented coefficient is 0: the instruments then explain nothing of y."""
        explained, residual = (rows[:, -1] for rows in self.reduced_form)
        f = _f_ratio(explained, residual, self._df_first)
        factorization = second.factorization
        estimates = factorization.coefficients().values[_instrumented(second)]
        if factorization.is_perfect and math.hypot(*estimates) <= factorization.response_rounding:
            f = math.nan  # the exogenous columns leave only y's rounding
        return InstrumentTest.of_f("Anderson-Rubin", f, self._count, self._df_first)

    def _structural_residuals(self, second: "Estimate") -> np.ndarray:
        """y - Xb, in the rows of the reduced form."""
        columns = np.vstack(self.reduced_form)
        if second.factorization.is_perfect:
            return np.zeros(len(columns))
        return columns[:, -1] - columns[:, :-1] @ second.factorization.coef[_instrumented(second)]

    def anderson_rubin(self, second: "Estimate", level: float) -> list[Interval]:
        """The values of the one coefficient that the Anderson-Rubin test does not reject."""
        distributions.require_level(level)
        if len(self.first_stages) > 1:
            raise SumsqError(
                f"The Anderson-Rubin set is for one instrumented column, but this fit has "
                f"{len(self.first_stages)}. The summary and iv_tests() give their joint test."
            )
        if not (_instrumented(second) and self._df_first):  # nothing can be rejected
            return [_WHOLE_LINE]
        # About the estimate b and in units of the columns' lengths, so that no square cancels.
        x, e = np.vstack(self.reduced_form)[:, 0], self._structural_residuals(second)
        x_length, e_length = lengths(np.array([x, e])).tolist()
        columns = np.column_stack([x / x_length, e / e_length if e_length else e])
        explained, residual = np.vsplit(columns, [self._count])

        # At b + d, the residuals are e - d·x, and the test accepts if ‖E·v‖² <= most·‖U·v‖²
        # for v = (-d, 1).
        critical = distributions.critical_f(float(level), self._count, self._df_first)
        most = critical * self._count / self._df_first
        (a, b), (_, c) = (explained.T @ explained - most * residual.T @ residual).tolist()
        (coef,) = second.factorization.coef[_instrumented(second)].tolist()
        unit = e_length / x_length or 1.0
        return [(coef + low * unit, coef + high * unit) for low, high in _at_most_zero(a, b, c)]


def _instrumented(second: "Estimate") -> list[int]:
    """The positions of the instrumented columns that are not aliased."""
    return [j for j in second.spec.instrumented if second.factorization.kept[j]]


@np.errstate(all="ignore")
def _f_ratio(effects: np.ndarray, residuals: np.ndarray, df_resid: int) -> float:
    if not (len(effects) and df_resid):
        return math.nan
    ratio = np.divide(math.hypot(*effects), math.hypot(*residuals))
    return float(ratio**2 * df_resid / len(effects))


def _at_most_zero(a: float, b: float, c: float) -> list[Interval]:
    """The d for which a·d² - 2b·d + c <= 0."""
    discriminant = b * b - a * c
    if discriminant == 0 and a > 0:
        return [(b / a, b / a)]
    if discriminant <= 0:  # it never changes sign
        return [] if a > 0 or c > 0 else [_WHOLE_LINE]
    far = b + math.copysign(math.sqrt(discriminant), b)  # which does not cancel
    low, high = sorted([c / far, far / a if a else math.copysign(math.inf, far)])
    return [(low, high)] if a >= 0 else [(-math.inf, low), (high, math.inf)]
