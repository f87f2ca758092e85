"""Arrays and lists of keys as JSON values, and back. Reading raises ValueError for damage."""

import base64
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumsq.json_values import Json, require, typed
from sumsq.results.saved_levels import describe_level, restore_level

_TYPES = re.compile(r"bool|u?int(8|16|32|64)|float(32|64)|datetime64\[(D|ms|us|ns)\]")
_MOST_DAYS = 2**31  # from 1970, that a frame's dates can be


def describe_array(array: np.ndarray) -> Json:
    """Fits come by the million, and bytes take half the room of digits, and far less time."""
    data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return {"type": array.dtype.name, "bytes": base64.b64encode(data).decode()}


def restore_array(stored: Json, kinds: str, shape: tuple[int, ...] = (-1,)) -> np.ndarray:
    """Read-only. `kinds` are NumPy's letters for the types that it may have."""
    require(_TYPES.fullmatch(typed(stored["type"], str)), "the type of an array")
    dtype = np.dtype(stored["type"]).newbyteorder("<")
    require(dtype.kind in kinds, "the type of an array")
    data = base64.b64decode(typed(stored["bytes"], str), validate=True)
    return np.frombuffer(data, dtype).reshape(shape)


def restore_positions(stored: Json, count: int, least: int = 0) -> np.ndarray:
    """Each is below `count`."""
    positions = restore_array(stored, "i")
    require(((least <= positions) & (positions < count)).all(), "a position")
    return positions


def describe_values(values: Sequence[Any] | np.ndarray) -> Json:
    if isinstance(values, range):
        return {"range": [values.start, values.stop, values.step]}
    if isinstance(values, np.ndarray):
        if _TYPES.fullmatch(values.dtype.name):
            return describe_array(values)
        values = values.tolist()
    return list(map(describe_level, values))


def restore_values(stored: Json) -> Sequence[Any] | np.ndarray:
    if isinstance(stored, list):
        return list(map(restore_level, stored))
    if "range" in stored:
        start, stop, step = (typed(each, int) for each in stored["range"])
        return range(start, stop, step)
    values = restore_array(stored, "biufM")
    if values.dtype.name == "datetime64[D]":
        days = values[~np.isnat(values)].astype(np.int64)
        require((np.abs(days) < _MOST_DAYS).all(), "a date")
    return values
