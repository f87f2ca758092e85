"""A fitted model as plain data, with every statistic that needs no rows."""

import math
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sumsq.design.reader import Roles
from sumsq.design.spec import Spec
from sumsq.errors import unknown_name
from sumsq.inference import distributions
from sumsq.inference.covariance import Covariance, length
from sumsq.kernels.layout import ERRORS
from sumsq.numerics.solution import TINY, Solution, rounded

if TYPE_CHECKING:
    from sumsq.inference.sharp import Errors

_NOISE = 1e-3  # an RSS with a larger relative error is not reported
_COLLINEAR = 1e5  # a larger condition number leaves a Wald test too few digits


class Settings(NamedTuple):
    """What was asked for, as far as later steps and the summary need it."""

    roles: Roles = Roles()
    ridge: float = 0.0
    aliased: str = "drop"
    library: str = "polars"
    blank: tuple[int, ...] = ()  # coefficients that this fit, as one of many, cannot give
    predicts_any_row: bool = False  # even one that is not estimable, as format-1 models do


class Coefficient(NamedTuple):
    name: str
    coef: float
    se: float
    t: float
    p: float


def _frozen(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array


def classical(solution: Solution, settings: Settings) -> Covariance:
    """Errors of equal variance, estimated on n - rank degrees of freedom unless they are known."""
    if settings.ridge:
        return Covariance("none", math.nan, math.nan)
    if settings.roles.weighting == ERRORS:
        return Covariance("known", math.inf, float(solution.scale[-1]) * solution.root_scale)
    df = solution.nobs - solution.rank
    if df <= 0:
        return Covariance("classical", math.nan, math.nan)
    sigma = math.sqrt(solution.rss / df) if solution.rss_doubt < _NOISE else math.nan
    return Covariance("classical", df, sigma)


class Estimate:
    """Statistics follow R's definitions. What is undefined is NaN."""

    spec: Spec
    solution: Solution
    covariance: Covariance
    settings: Settings

    def __init__(
        self, spec: Spec, solution: Solution, covariance: Covariance, settings: Settings
    ) -> None:
        if covariance.root is not None and solution.rss_is_rounding:
            covariance = covariance._replace(perfect=True)
        self.__dict__.update(spec=spec, solution=solution, covariance=covariance, settings=settings)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(
            f"A fit cannot be changed, so {name!r} cannot be set. Fit again instead."
        )

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spec, self.solution, self.covariance, self.settings)

    # Per coefficient

    @property
    def names(self) -> list[str]:
        return list(self.spec.names)

    def _shown(self, values: np.ndarray) -> np.ndarray:
        if self.settings.blank:
            values[list(self.settings.blank)] = np.nan
        return _frozen(values)

    @cached_property
    def coef(self) -> np.ndarray:
        return self._shown(self.solution.coef.copy())

    @property
    def exact_coef(self) -> list[Fraction | None] | None:
        """With exact=True, the coefficients as fractions, and None for an aliased one."""
        exact = self.solution.exact_coef
        return exact and [None if j in self.settings.blank else c for j, c in enumerate(exact)]

    def _natural(self, working: np.ndarray) -> np.ndarray:
        """Values in the units of the coefficients, which lie along the last axis."""
        # The scales are powers of two, whose ratio may itself be beyond float64.
        exponents = np.frexp(self.solution.scale)[1]
        with np.errstate(all="ignore"):
            return np.ldexp(working + self._voids, exponents[:-1] - exponents[-1])

    @property
    def _voids(self) -> np.ndarray:
        """NaN for each coefficient that has no value, and 0 for the others."""
        return np.where(np.isnan(self.coef), np.nan, 0.0)

    def is_noise(self, gap: Any) -> Any:
        """Whether testing a gap of this length among the effects would divide noise by noise."""
        solution = self.solution
        exact = solution.exact_coef and solution.rss and self.cov_type == "classical"
        if exact or self.cov_type == "known" or not solution.rss_is_rounding:
            return False
        return gap <= solution.rounding

    def wald(self, directions: np.ndarray, gaps: np.ndarray) -> float:
        if len(gaps) and self.is_noise(math.hypot(*gaps)):
            return math.nan
        return self.covariance.wald(directions, gaps)

    @property
    def exact_variance(self) -> Fraction | None:
        """The working variance behind the errors of an exact fit, unless 0, undefined or robust."""
        if self.cov_type not in ("classical", "known") or not self.solution.exact_coef:
            return None
        variance = self._row_scale**2 if self.cov_type == "known" else self._variance
        return Fraction(variance) if variance > 0 else None

    @cached_property
    def _sharp(self) -> "Errors | None":
        if not (self.rank and (variance := self.exact_variance)):
            return None
        from sumsq.inference import sharp

        vcov, se, t = sharp.errors(self.solution, variance)
        voids = self._voids
        return sharp.Errors(vcov + voids + voids[:, None], se + voids, t + voids)

    @property
    def _contrasts(self) -> np.ndarray:
        contrasts, direct = self.solution.contrasts, self.covariance.direct
        return contrasts if direct is None else np.hstack([contrasts, direct[0, :, :-1].T])

    @cached_property
    def se(self) -> np.ndarray:
        solution, covariance = self.solution, self.covariance
        if solution.exact_coef and self._sharp:
            return _frozen(self._sharp.se)
        if covariance.kind == "classical":
            return self._shown(solution.unit_se * covariance.sigma)
        return _frozen(self._natural(covariance.spread(self._contrasts)))

    @cached_property
    def vcov(self) -> np.ndarray:
        if self._sharp:
            return _frozen(self._sharp.vcov)
        with np.errstate(all="ignore"):
            loadings = self.covariance.loadings(self._contrasts)
            sizes = length(loadings)
            directions = loadings / np.where(sizes > 0, sizes, 1.0)[:, None]
            # Correlations and errors stay in range wherever the result does.
            return _frozen(directions @ directions.T * np.outer(self.se, self.se))

    @cached_property
    def t(self) -> np.ndarray:
        if self._sharp:
            return _frozen(self._sharp.t)
        solution = self.solution
        working = 0.0 - solution.basis[0, -1, :-1]
        with np.errstate(all="ignore"):
            t, sizes = self.coef / self.se, np.abs([self.coef, self.se])
            if (lost := ((sizes < TINY) | (sizes == np.inf)).any(axis=0)).any():
                t[lost] = (working / self.covariance.spread(self._contrasts) + self._voids)[lost]
            if solution.rss_is_rounding:
                t[self.is_noise(np.abs(working) / length(solution.contrasts))] = np.nan
        return _frozen(t)

    @cached_property
    def p(self) -> np.ndarray:
        return _frozen(distributions.t_two_sided(self.t, self.covariance.df))

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Confidence intervals: a row of low and high for each coefficient."""
        with np.errstate(all="ignore"):
            reach = distributions.critical_t(level, self.covariance.df) * self.se
            return np.column_stack([self.coef - reach, self.coef + reach])

    def __getitem__(self, name: str) -> Coefficient:
        if name not in self:
            raise unknown_name(name, self.spec.names, "coefficient")
        j = self.spec.names.index(name)
        return Coefficient(name, *(float(each[j]) for each in (self.coef, self.se, self.t, self.p)))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.spec.names

    __iter__ = None  # or Python would try fit[0], fit[1], ...

    # Per model

    @property
    def nobs(self) -> int:
        return self.solution.nobs

    @property
    def dropped_rows(self) -> int:
        return self.solution.dropped

    @property
    def rank(self) -> int:
        return self.solution.rank

    @property
    def aliased(self) -> list[str]:
        return [self.spec.names[j] for j in np.flatnonzero(~self.solution.kept)]

    def explainers(self, column: int) -> list[str]:
        """The earlier columns that explain an aliased one; none if it is all zeros."""
        return [self.spec.names[j] for j in np.flatnonzero(self.solution.involved(column))]

    @property
    def digits(self) -> int:
        """Significant digits of the coefficients that an error bound vouches for."""
        return self.solution.digits

    @property
    def df_resid(self) -> int:
        return max(self.nobs - self.rank, 0)

    @property
    def df_model(self) -> int:
        return self.rank - self.spec.formula.intercept

    @property
    def cov_type(self) -> str:
        return self.covariance.kind

    @property
    def n_clusters(self) -> int | tuple[int, ...] | None:
        """A count for one-way clusters, and a pair for two-way ones."""
        counts = self.covariance.n_clusters
        return counts[0] if len(counts) == 1 else counts or None

    def natural_squares(self, working: float | Fraction) -> float:
        """A weighted sum of squares of the response, in the user's units."""
        if not math.isfinite(working):
            return float(working)
        return rounded(Fraction(working) / self._row_scale**2)

    @cached_property
    def _row_scale(self) -> Fraction:
        return Fraction(self.solution.scale[-1]) * Fraction(self.solution.root_scale)

    @property
    def _rss(self) -> float | Fraction:
        return self.solution.rss if self.solution.rss_doubt < _NOISE else math.nan

    @property
    def rss(self) -> float:
        return self.natural_squares(self._rss)

    @property
    def mse(self) -> float:
        """Σ w·e² / Σ w."""
        weight_sum = Fraction(self.solution.weight_sum) / Fraction(self.solution.root_scale) ** 2
        return (
            self.natural_squares(Fraction(self._rss) / weight_sum) if self._rss >= 0 else math.nan
        )

    @property
    def _variance(self) -> float | Fraction:
        return self._rss / self.df_resid if self.df_resid and not self.settings.ridge else math.nan

    @property
    def sigma(self) -> float:
        if self.solution.exact_coef and self._variance > 0:
            from sumsq.inference import sharp

            return sharp.root(Fraction(self._variance) / self._row_scale**2)
        return math.sqrt(self._variance) / float(self.solution.scale[-1]) / self.solution.root_scale

    @property
    def r2(self) -> float:
        """About the mean if the model has an intercept, and about zero if not."""
        total = self.solution.mss + self.solution.rss
        return float(self.solution.mss / total) if total > 0 else math.nan

    @property
    def adj_r2(self) -> float:
        solution = self.solution
        total = solution.mss + solution.rss
        if not (total > 0 and self.df_resid) or self.settings.ridge:
            return math.nan
        return float((solution.mss - solution.rss * self.df_model / self.df_resid) / total)

    @cached_property
    def f(self) -> float:
        """The Wald test that every coefficient but the intercept is zero."""
        if not self.df_model or self.settings.ridge or self.is_noise(math.sqrt(self.solution.mss)):
            return math.nan
        if self.cov_type == "classical" and self._variance > 0:
            return rounded(self.solution.mss / self.df_model / self._variance)
        slopes = slice(self.spec.formula.intercept, None)
        directions, gaps = np.eye(self.rank)[slopes], self.solution.effects[slopes]
        if self.covariance.direct is not None:
            directions = np.hstack(
                [directions, self.solution.factor[slopes] @ self.covariance.direct[0].T]
            )
            directions, gaps = self._along_coefficients(slopes) or (directions, gaps)
        return self.wald(directions, gaps) / self.df_model

    def _along_coefficients(self, chosen: slice) -> tuple[np.ndarray, np.ndarray] | None:
        """Directions and gaps of the coefficients themselves, unless they are nearly collinear.

        The effects would mix a quiet group's gap with the rounding of a noisy group's.
        """
        solution = self.solution
        if self.aliased and self.settings.aliased == "pinv":
            return None
        columns = np.flatnonzero(solution.kept)[chosen]
        lengths = length(solution.contrasts[columns])
        directions = self._contrasts[columns] / lengths[:, None]
        if np.linalg.cond(directions[:, : self.rank]) > _COLLINEAR:
            return None
        return directions, -solution.basis[0, -1, columns] / lengths

    @property
    def f_p(self) -> float:
        return distributions.f_above(self.f, self.df_model, self.covariance.df)

    @property
    def chi2(self) -> float:
        """With y_err=, the sum of the squared residuals in units of their known errors."""
        return self.rss if self.cov_type == "known" else math.nan

    @property
    def chi2_p(self) -> float:
        return distributions.chi2_above(self.chi2, self.df_resid)

    @property
    def loglik(self) -> float:
        """Gaussian, at the maximum-likelihood variance unless the errors are known."""
        n, constant = self.nobs, self.solution.log_weights - self.nobs * math.log(2 * math.pi)
        if self.cov_type == "known":
            return (constant - self.chi2) / 2
        if not self._variance > 0:
            return math.inf if self._variance == 0 else math.nan
        scales = math.log(self.solution.scale[-1]) + math.log(self.solution.root_scale)
        return (constant - n * (1 + math.log(self._rss / n) - 2 * scales)) / 2

    @property
    def _parameters(self) -> int:
        return self.rank + (self.cov_type != "known")

    @property
    def aic(self) -> float:
        return 2 * self._parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.nobs) * self._parameters - 2 * self.loglik
