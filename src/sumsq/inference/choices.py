"""The check on an argument that takes one of a few values."""

from typing import Any

import numpy as np

from sumsq.errors import SumsqError


def choose(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not (value is None or isinstance(value, str | int | np.generic)) or value not in choices:
        raise SumsqError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
