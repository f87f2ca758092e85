"""The value of a penalty: a number, or a rule for choosing one by cross-validation."""

import math
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

from sumsq.errors import SumsqError


class Rule(NamedTuple):
    within_one_se: bool
    description: str  # of the penalty that it chooses


RULES = {
    "cv": Rule(False, "the one with the least error"),
    "cv1se": Rule(True, "the largest within a standard error of the least error"),
}


def is_rule(value: object) -> bool:
    return isinstance(value, str) and value in RULES


def penalty(value: Any) -> float | str:
    """As a flag's text or a saved model gives it."""
    return str(value) if is_rule(value) else float(value)


def require_penalty(name: str, value: object) -> None:
    if not (is_rule(value) or _is_size(value)):
        is_list = hasattr(value, "__len__") and not isinstance(value, str)
        raise SumsqError(
            f'{name} must be a finite number, 0 or more, or "cv" or "cv1se", but is {value!r:.60}.'
            + " For several penalties, use sumsq.fit_path." * is_list
        )


def _is_size(value: object) -> bool:
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        return False
    try:
        return 0 <= float(value) < math.inf
    except (OverflowError, ValueError):
        return False
