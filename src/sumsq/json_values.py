"""Numbers as JSON holds them. `of_*` writes without loss, and `to_*` reads that, or raises."""

import math
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

Json: TypeAlias = Any  # what a file holds, before it is checked
LARGEST_SUMMAND = 2.0**1020  # a factorisation can add up smaller numbers without overflow


def fraction_text(number: Fraction) -> str:
    from flint import fmpq  # str() refuses integers of more than 4,300 digits

    return str(fmpq(number.numerator, number.denominator))


def json_ready(value: object) -> Json:
    """For other programs: plain lists, numbers and text, with None for NaN and infinity."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "f":
            return np.where(np.isfinite(value), value, None).tolist()  # type: ignore[call-overload]
        value = value.tolist()
    if isinstance(value, dict):
        return {key: json_ready(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(each) for each in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Fraction):
        return fraction_text(value)
    return value if value is None or isinstance(value, int | str) else str(value)


def of_number(value: float | Fraction | None) -> Json:
    if isinstance(value, Fraction):
        return fraction_text(value)
    return value if value is None or math.isfinite(value) else str(value)


def of_array(array: np.ndarray) -> list[Json]:
    """Flat, by rows."""
    flat = array.ravel().tolist()
    return flat if np.isfinite(array).all() else list(map(of_number, flat))


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is not valid")


def typed(value: Json, *kinds: type | None) -> Json:
    """The value, if it is of exactly one of these types. None stands for its own."""
    require(type(value) in kinds or (value is None and None in kinds), repr(value)[:40])
    return value


def to_number(value: Json) -> float | Fraction:
    if value in ("nan", "inf", "-inf"):
        return float(value)
    if not isinstance(value, str):
        return float(typed(value, int, float))
    from flint import fmpq

    number = fmpq(value)
    return Fraction(int(number.p), int(number.q))


def to_array(flat: Json, count: int | None = None) -> np.ndarray:
    floats = [each if type(each) is float else float(to_number(each)) for each in typed(flat, list)]
    require(count is None or len(floats) == count, "the length of an array")
    return np.array(floats)
