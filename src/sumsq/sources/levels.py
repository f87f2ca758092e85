"""Levels of several types in one column, such as 2 in one batch and "2" in the next."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date, datetime, time
from typing import Any, TypeAlias

Level: TypeAlias = Any  # a user's own value: text, a number, a boolean, a date or a time

_NUMBERS = frozenset({int, float})


def level_text(level: Level) -> str:
    """A level among words. A time at midnight is its date."""
    return str(level).removesuffix(" 00:00:00") if isinstance(level, datetime) else str(level)


def _as_number(level: Level) -> Level:
    return int(level) if isinstance(level, bool) else level


def _as_datetime(level: date) -> datetime:
    return level if isinstance(level, datetime) else datetime.combine(level, time())


def common_type(types: set[type]) -> Callable[[Level], Level] | None:
    """What converts levels of these types to one type, or None if they have one."""
    if len(types) < 2 or types <= _NUMBERS:
        return None
    if types <= {bool, *_NUMBERS}:
        return _as_number
    return _as_datetime if types == {date, datetime} else level_text


def of_one_type(levels: Sequence[Level]) -> Sequence[Level]:
    """Levels must sort, and numbers do not sort among words."""
    convert = common_type(set(map(type, levels)))
    return levels if convert is None else list(map(convert, levels))


def level_key(level: Level) -> str:
    """What tells a level from the others, whichever type its batch gave it."""
    return level if type(level) is str else level_text(_as_number(level))


def level_keys(levels: Collection[Level]) -> list[Level]:
    if set(map(type, levels)) == {str}:
        return list(levels)
    keys = list(map(level_key, levels))
    # A model of format 1 may hold both 2 and "2", each with a coefficient of its own.
    return keys if len(set(keys)) == len(keys) else list(levels)


def match_levels(found: Iterable[Level], levels: Sequence[Level]) -> list[int]:
    """The place of each among `levels`, or -1. A file's text matches a frame's typed value."""
    places = {str(level): place for place, level in enumerate(levels)}
    places |= {level: place for place, level in enumerate(levels)}
    found = list(found)
    matched = [places.get(level, places.get(str(level), -1)) for level in found]
    if -1 in matched:
        typed = {_value_of(v): k for k, v in enumerate(levels) if not isinstance(v, str)}
        texts: dict[Level, int] = {}
        for k, level in enumerate(levels):
            if isinstance(level, str):  # a value that two texts spell matches neither
                texts[_value_of(level)] = -1 if _value_of(level) in texts else k
        for k, level in enumerate(found):
            if matched[k] < 0:
                value = _value_of(level)
                spelled = -1 if isinstance(level, str) else texts.get(value, -1)
                matched[k] = typed.get(value, spelled)
    return matched


def _value_of(level: Level) -> Level:
    """What a level means, whichever reader typed it: 1.50, TRUE, or a date at midnight."""
    if isinstance(level, str | date):
        text = str(level).strip()
        if re.match("0[0-9]", text):  # leading zeros mark a code, and 007 is not 7
            return text
        for parse in (float, datetime.fromisoformat):
            with contextlib.suppress(ValueError):
                return parse(text)
        return {"true": True, "false": False}.get(text.lower(), text)
    return level
