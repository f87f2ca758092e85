"""The library's messages name keywords, such as cov="HC1". At a terminal, those are flags."""

import re

from sumsq.covariance import COVARIANCES
from sumsq.estimators import ESTIMATORS

_GENERAL = (
    "weights|y_err|folds|seed|cov|order|panel|cluster|absorb|singletons|aliased|missing|exact|"
    "threads|by|window|halflife|step|min_nobs|interval|unseen|where|replicates|at|adjust|level|"
    "keep|drop|digits"
)
_KEYWORDS = "|".join([_GENERAL, *ESTIMATORS.keywords, *COVARIANCES.keywords])
_PATTERN = re.compile(
    rf"""
    (?<!\w) (?: '[^']*' | "[^"]*" | `[^`]*` )    # the user's own text, which stays as it is
    | (?<![^\s(]) (?P<keyword>{_KEYWORDS}) =
      (?P<value> "[^"]*" | '[^']*' | True | \d+(?:\.\d+)? | (?=[\s,:)] | \.(?!\S) | $) )
    """,
    re.VERBOSE,
)


def with_flags(message: str) -> str:
    """Lines after the first quote a formula or a command, and are left alone."""
    first, newline, rest = message.partition("\n")
    return _PATTERN.sub(_as_flag, first) + newline + rest


def _as_flag(match: re.Match[str]) -> str:
    if not match["keyword"]:
        return match[0]
    flag, value = f"--{match['keyword'].replace('_', '-')}", match["value"]
    if value in ("", "True"):
        return flag
    return f"{flag} {value[1:-1] if value[1:-1].isidentifier() else value}"
