"""A fitted model as plain data, with every statistic that needs no rows."""

import math
import sys
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sumsq import distributions, statistics
from sumsq.covariance import Covariance, CovarianceEstimator
from sumsq.covariance.small_sample import FTest
from sumsq.design.roles import Roles
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError, unknown_name
from sumsq.estimators import Estimator
from sumsq.formula.coefficient_names import CoefficientNames
from sumsq.linalg import Combinations, Factorization, lengths, rounded

if TYPE_CHECKING:
    from sumsq.inference.fixed_effects import FixedEffects
    from sumsq.inference.instruments import Instruments
    from sumsq.linalg.correctly_rounded import RoundedErrors


class Tuning(NamedTuple):
    """How cross-validation chose a penalty."""

    penalty: str  # "lasso" or "ridge"
    rule: str
    folds: int
    mse: float  # of the held-out rows
    is_least: bool  # of the penalties that were tried


class Settings(NamedTuple):
    """What was asked for, as far as later steps and the summary need it."""

    roles: Roles
    estimator: Estimator
    cov: CovarianceEstimator
    aliased: str = "drop"
    library: str = "polars"  # of the tables that the fit gives
    blank: tuple[int, ...] = ()  # coefficients that this fit, as one of many, cannot give
    predicts_any_row: bool = False  # even one that is not estimable, as format-1 models do
    data_range: tuple[float, float] | None = None  # of a curve's one column, if it was saved
    tuning: Tuning | None = None


class FittedParts(NamedTuple):
    """What a fit has for the parts of its formula after a bar."""

    effects: "FixedEffects | None" = None
    instruments: "Instruments | None" = None


NO_PARTS = FittedParts()


class Coefficient(NamedTuple):
    name: str
    coef: float
    se: float
    t: float
    p: float


def frozen(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array


class Estimate:
    """The formulas are in statistics.py. What is undefined is NaN."""

    spec: Spec
    factorization: Factorization
    covariance: Covariance
    settings: Settings
    parts: FittedParts

    def __init__(
        self,
        spec: Spec,
        factorization: Factorization,
        covariance: Covariance,
        settings: Settings,
        parts: FittedParts = NO_PARTS,
    ) -> None:
        fields = self.__dict__  # since `__setattr__` refuses
        fields["spec"], fields["factorization"] = spec, factorization
        fields["covariance"], fields["settings"], fields["parts"] = covariance, settings, parts

    @property
    def fields(self) -> tuple[Spec, Factorization, Covariance, Settings, FittedParts]:
        return self.spec, self.factorization, self.covariance, self.settings, self.parts

    def with_data_range(self, ends: tuple[float, float] | None) -> "Estimate":
        settings = self.settings._replace(data_range=ends)
        return Estimate(self.spec, self.factorization, self.covariance, settings, self.parts)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(
            f"A fit cannot be changed, so {name!r} cannot be set. Fit again instead."
        )

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self.fields

    # Per coefficient

    @property
    def names(self) -> list[str]:
        return list(self.spec.names)

    def _shown(self, values: np.ndarray) -> np.ndarray:
        if self.settings.blank:
            values[list(self.settings.blank)] = np.nan
        return frozen(values)

    @cached_property
    def coef(self) -> np.ndarray:
        return self._shown(self.factorization.coef.copy())

    @property
    def exact_coef(self) -> list[Fraction | None] | None:
        """With exact=True, the coefficients as fractions, and None for an aliased one."""
        if (exact := self.factorization.exact_coef) is None:
            return None
        return [None if j in self.settings.blank else each for j, each in enumerate(exact)]

    @cached_property
    def se(self) -> np.ndarray:
        factorization, covariance = self.factorization, self.covariance
        if not factorization.has_factors:
            return frozen(factorization.unscaled_se)
        if factorization.exact_coef and self._exact_errors:
            return self._exact_errors.se
        if covariance.root is None and self.settings.cov.is_classical:
            return self._shown(factorization.unscaled_se * covariance.sigma)
        with np.errstate(all="ignore"):
            if self.settings.cov.errors_are_known:
                return self._shown(factorization.known_se)
            return self._shown(factorization.unscaled_se * covariance.se_ratio(self._coefficients))

    @cached_property
    def vcov(self) -> np.ndarray:
        if self._exact_errors:
            return self._exact_errors.vcov
        if not self.factorization.has_factors:
            return frozen(np.outer(self.se, self.se))
        with np.errstate(all="ignore"):
            # By way of the correlations, so that it stays in range wherever the result does.
            loadings = self.covariance.loadings(self._coefficients)
            sizes = lengths(loadings)
            directions = loadings / np.where(sizes > 0, sizes, 1.0)[:, None]
            return frozen(directions @ directions.T * np.outer(self.se, self.se))

    @cached_property
    def t(self) -> np.ndarray:
        if self._exact_errors:
            return self._exact_errors.t
        if not self.factorization.has_factors:
            return self.se
        t, sizes = statistics.t_statistic(self.coef, self.se), np.abs([self.coef, self.se])
        out_of_range = ((sizes < sys.float_info.min) | (sizes == np.inf)).any(axis=0)
        if out_of_range.any():
            out_of_range &= self._coefficients.directions.any(axis=1)  # or 0 / 0 is what it is
            values, ratios = self._coefficients.values, self.covariance.se_ratio(self._coefficients)
            t[out_of_range] = statistics.t_statistic(values, ratios)[out_of_range]
        if self.factorization.is_perfect:
            t[self.is_noise(self._coefficients.values)] = np.nan
        return frozen(t)

    @cached_property
    def df_t(self) -> np.ndarray:
        """The degrees of freedom of each coefficient's t. Infinity stands for z."""
        if self.covariance.small_sample is None:
            return frozen(np.full(len(self.coef), self.covariance.df, float))
        return frozen(np.where(np.isnan(self.se), np.nan, self.covariance.df_t(self._coefficients)))

    @property
    def _df(self) -> float | np.ndarray:
        """`df_t`, as one number where that serves, which is quicker."""
        return self.covariance.df if self.covariance.small_sample is None else self.df_t

    @cached_property
    def p(self) -> np.ndarray:
        return frozen(statistics.p_value(self.t, self._df))

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Confidence intervals: a row of low and high for each coefficient."""
        return statistics.confidence_limits(self.coef, self.se, self._df, level)

    def __getitem__(self, name: str) -> Coefficient:
        j = self._names.find(name) if isinstance(name, str) else None
        if j is None:
            raise unknown_name(name, self.spec.names, "coefficient")
        figures = (float(each[j]) for each in (self.coef, self.se, self.t, self.p))
        return Coefficient(self.spec.names[j], *figures)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._names.find(name) is not None

    @cached_property
    def _names(self) -> CoefficientNames:
        return CoefficientNames(self.spec.names)

    __iter__ = None  # or Python would try fit[0], fit[1], ...

    @cached_property
    def _coefficients(self) -> Combinations:
        return self.factorization.coefficients(self.covariance.changes)

    @cached_property
    def _exact_errors(self) -> "RoundedErrors | None":
        """An exact fit's classical errors, each rounded only once."""
        if not (self.rank and (variance := self.exact_variance)):
            return None
        errors, is_void = self.factorization.rounded_errors(variance), np.isnan(self.coef)
        errors.se[is_void] = errors.t[is_void] = np.nan
        errors.vcov[is_void] = errors.vcov[:, is_void] = np.nan
        for array in errors:
            frozen(array)
        return errors

    # Per model

    @property
    def nobs(self) -> int:
        return self.factorization.nobs

    @property
    def dropped_rows(self) -> int:
        return self.factorization.dropped

    @property
    def singletons(self) -> int:
        """How many rows were dropped for being alone at a level of an absorbed effect."""
        return self.parts.effects.counts.singletons if self.parts.effects else 0

    @property
    def absorbed(self) -> dict[str, int]:
        """The number of levels of each absorbed effect."""
        levels = self.parts.effects.counts.levels if self.parts.effects else ()
        return dict(zip((each.label for each in self.spec.formula.absorbed), levels, strict=True))

    @property
    def rank(self) -> int:
        return self.factorization.rank

    @property
    def aliased(self) -> list[str]:
        return [self.spec.names[j] for j in np.flatnonzero(~self.factorization.kept)]

    @property
    def digits(self) -> int:
        """Significant digits of the coefficients that an error bound vouches for."""
        return self.factorization.digits

    @property
    def df_resid(self) -> int:
        return self.factorization.df_resid

    @property
    def df_model(self) -> int:
        return self.rank - self.spec.formula.intercept

    @property
    def lasso(self) -> float:
        """The penalty that was used, whether it was given or chosen."""
        return float(self.settings.estimator.options().get("lasso", 0))

    @property
    def ridge(self) -> float:
        return float(self.settings.estimator.options().get("ridge", 0))

    @property
    def cov_type(self) -> str:
        return self.settings.cov.name

    @property
    def n_clusters(self) -> int | tuple[int, ...] | None:
        """A count for one-way clusters, and a pair for two-way ones."""
        counts = self.covariance.n_clusters
        return counts[0] if len(counts) == 1 else counts or None

    @property
    def rss(self) -> float:
        if not self.factorization.rss_is_known:
            return math.nan
        return rounded(self.factorization.user_squares(self.factorization.rss))

    @property
    def mse(self) -> float:
        """Σ w·e² / Σ w."""
        factorization = self.factorization
        if not factorization.rss_is_known:
            return math.nan
        return rounded(factorization.user_squares(factorization.rss) / factorization.weight_sum)

    @property
    def _variance(self) -> float | Fraction:
        if not (self.factorization.rss_is_known and self.settings.estimator.has_errors):
            return math.nan
        return statistics.residual_variance(self.factorization.rss, self.df_resid)

    @property
    def sigma(self) -> float:
        if self.factorization.exact_coef and self._variance > 0:
            from sumsq.linalg.correctly_rounded import square_root

            return square_root(self.factorization.user_squares(self._variance))
        return self.factorization.user_length(math.sqrt(self._variance))

    @property
    def _explained(self) -> float | Fraction:
        factorization = self.factorization
        if self.spec.formula.has_bar:  # the MSS is then of demeaned or projected columns
            return factorization.tss - factorization.rss
        return factorization.mss

    @property
    def r2(self) -> float:
        """About the mean with an intercept or absorbed effects, and about zero with neither."""
        return float(statistics.r_squared(self._explained, self.factorization.rss))

    @property
    def r2_within(self) -> float:
        """Of what the absorbed effects leave of the response."""
        if not self.spec.formula.absorbed:
            return math.nan
        factorization = self.factorization
        if factorization.tss_within <= factorization.response_rounding**2:
            return math.nan
        rss = factorization.rss
        return float(statistics.r_squared(factorization.tss_within - rss, rss))

    @property
    def adj_r2(self) -> float:
        if not self.settings.estimator.has_errors:
            return math.nan
        rss = self.factorization.rss
        # One dimension of the absorbed effects is the constant.
        df = self.df_model + max(self.factorization.absorbed - 1, 0)
        return float(statistics.adjusted_r_squared(self._explained, rss, df, self.df_resid))

    @cached_property
    def overall_test(self) -> FTest:
        """The Wald test that every coefficient but the intercept is zero."""
        mss, covariance = self.factorization.mss, self.covariance
        has_test = self.df_model and self.settings.estimator.has_errors
        if not has_test or self.is_noise(math.sqrt(mss)):
            return FTest(math.nan, covariance.df)
        if self.settings.cov.is_classical and self._variance > 0:
            return FTest(rounded(mss / self.df_model / self._variance), covariance.df)
        return self.joint_test(self.factorization.slopes(covariance.changes))

    @property
    def f(self) -> float:
        return self.overall_test.f

    @property
    def f_p(self) -> float:
        return distributions.f_above(self.f, self.df_model, self.overall_test.df_resid)

    @property
    def chi2(self) -> float:
        """With y_err=, the sum of the squared residuals in units of their known errors."""
        return self.rss if self.settings.cov.errors_are_known else math.nan

    @property
    def chi2_p(self) -> float:
        if self.spec.formula.instruments:  # two stages do not minimise it, so it is not χ²
            return math.nan
        return distributions.chi2_above(self.chi2, self.df_resid)

    @property
    def loglik(self) -> float:
        """Gaussian, at the maximum-likelihood variance unless the errors are known."""
        nobs, log_weights = self.nobs, self.factorization.log_weights
        if self.spec.formula.instruments:  # two stages maximise no likelihood
            return math.nan
        if self.settings.cov.errors_are_known:
            return (log_weights - nobs * math.log(2 * math.pi) - self.chi2) / 2
        if not self._variance > 0:
            return math.inf if self._variance == 0 else math.nan
        return float(statistics.log_likelihood(self.factorization.log_rss, nobs, log_weights))

    @property
    def _parameters(self) -> int:
        count = self.rank + self.factorization.absorbed
        return count if self.settings.cov.errors_are_known else count + 1  # with σ

    @property
    def aic(self) -> float:
        return 2 * self._parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.nobs) * self._parameters - 2 * self.loglik

    # For the tests that are built on a fit

    def require_errors(self, wanted: str) -> None:
        if not (estimator := self.settings.estimator).has_errors:
            given = [key for key in estimator.keywords() if key.name in estimator.given_options()]
            without = " and ".join(f"{key.name}={key.default}" for key in given)
            raise SumsqError(
                f"A {estimator.name} fit has no standard errors, so it gives no {wanted}. "
                f"Fit with {without} for that."
            )

    @property
    def exact_variance(self) -> Fraction | None:
        """The σ² of an exact fit with classical or known errors. None if it is 0 or undefined."""
        factorization, cov = self.factorization, self.settings.cov
        if not (factorization.exact_coef and (cov.is_classical or cov.errors_are_known)):
            return None
        if cov.errors_are_known:
            return 1 / factorization.user_squares(1)
        return Fraction(self._variance) if self._variance > 0 else None

    def is_noise(self, values: statistics.Numeric) -> statistics.Numeric:
        """Whether testing these `Combinations.values` would divide noise by noise."""
        if self.settings.cov.errors_are_known or self.exact_variance:
            return False
        rss, rounding = self.factorization.rss, self.factorization.response_rounding
        return statistics.is_noise(values, rss, rounding)

    def wald(self, combinations: Combinations) -> float:
        if len(combinations.values) and self.is_noise(math.hypot(*combinations.values)):
            return math.nan
        return self.covariance.wald(combinations)

    def joint_test(self, combinations: Combinations) -> FTest:
        return self.covariance.f_test(self.wald(combinations), combinations)
