"""A level as a JSON value, and back."""

import datetime
import math

from sumsq.json_values import Json, typed

_TIMES: dict[str, type[datetime.date | datetime.time]] = {
    "datetime": datetime.datetime,  # before date, of which it is a subclass
    "date": datetime.date,
    "time": datetime.time,
}


def describe_level(level: object) -> Json:
    if isinstance(level, datetime.timedelta):
        return {"microseconds": level // datetime.timedelta(microseconds=1)}
    for name, kind in _TIMES.items():
        if isinstance(level, kind):
            return {name: level.isoformat()}
    if isinstance(level, float) and not math.isfinite(level):
        return {"float": str(level)}
    return level if isinstance(level, str | int | float) else str(level)


def restore_level(level: Json) -> object:
    if not isinstance(level, dict):
        return typed(level, str, int, float, bool)
    ((name, value),) = level.items()
    if name == "microseconds":
        return datetime.timedelta(microseconds=value)
    return float(value) if name == "float" else _TIMES[name].fromisoformat(value)
