"""The keywords of `sumsq.fit`, checked."""

import math
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, NamedTuple

from sumsq.errors import SumsqError, unknown_name
from sumsq.inference.choices import choose

COVARIANCES = ("HC0", "HC1", "HC2", "HC3", "HAC")


class Options(NamedTuple):
    weights: Any = None
    y_err: Any = None
    intercept: bool = True
    ridge: Any = 0
    cov: str | None = None
    lags: int | None = None
    order: Any = None
    cluster: Any = None
    aliased: str = "drop"
    missing: str = "drop"
    exact: bool = False
    threads: int | None = None
    # The rest are for the faces on the core, not for users.
    free_intercept: bool = False  # leave it out of the pseudo-inverse's norm, as scikit-learn does
    one_off: bool = False  # this process fits once, so a small fit is quicker without Numba

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "Options":
        if not keywords:
            return _DEFAULTS
        for name in keywords.keys() - (public := cls._fields[:-2]):
            raise unknown_name(name, public, "option")
        return cls(**keywords).checked()

    @property
    def exact_ridge(self) -> Fraction:
        return Fraction(str(self.ridge)) if self.exact else Fraction(float(self.ridge))

    def checked(self) -> "Options":
        """The same options with `cov` in its standard spelling, None where it is classical."""
        choose("aliased", self.aliased, ("drop", "pinv", "raise"))
        choose("missing", self.missing, ("drop", "raise"))
        if self.intercept is not True or self.exact is not False:
            choose("intercept", self.intercept, (True, False))
            choose("exact", self.exact, (True, False))
        if self.threads is not None:
            require_count("threads", self.threads, 1)
        if not _is_penalty(self.ridge):
            raise SumsqError(f"ridge must be a finite number, 0 or more, but is {self.ridge!r}.")
        if self.y_err is not None and self.weights is not None:
            raise _conflict("weights=", "y_err=", "y_err sets the weights to 1 / y_err²")
        if self.cov is None and self.cluster is None and self.lags is None:
            return self
        return self._replace(cov=self._covariance())

    def _covariance(self) -> str | None:
        spellings = {kind.lower(): kind for kind in (*COVARIANCES, "classical", "cluster")}
        kind = spellings.get(self.cov.lower(), self.cov) if isinstance(self.cov, str) else self.cov
        choose("cov", kind, (None, *spellings.values()))
        if self.cluster is not None:
            if kind not in (None, "cluster"):
                raise _conflict(f"cov={kind!r}", "cluster=", "cluster= chooses its own covariance")
            kind = "cluster"
        elif kind == "cluster":
            raise SumsqError('cov="cluster" needs the clusters. Pass cluster= with their column.')
        if kind == "HAC":
            if self.lags is None:
                raise SumsqError('cov="HAC" needs lags=, the longest lag with autocorrelation.')
            require_count("lags", self.lags, 0)
        elif self.lags is not None:
            raise SumsqError('lags= applies only to cov="HAC". Add that, or leave lags= out.')
        if kind in (None, "classical"):
            return None
        chosen = "cluster=" if kind == "cluster" else f"cov={kind!r}"
        if self.ridge:
            raise _conflict(chosen, "ridge=", "a ridge fit has no standard errors")
        if self.y_err is not None:
            raise _conflict(chosen, "y_err=", "y_err says that the errors are known")
        return kind


_DEFAULTS = Options()


def _is_penalty(value: Any) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float | Real | Decimal):
        return False
    try:
        return 0 <= float(value) < math.inf
    except (OverflowError, ValueError):
        return False


def require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise SumsqError(f"{name} must be a whole number, {least} or more, but is {value!r}.")


def _conflict(one: str, other: str, reason: str) -> SumsqError:
    return SumsqError(f"{one} conflicts with {other}: {reason}. Leave one of them out.")
