"""year(d), month(d), weekday(d) and their kin, as whole numbers."""

from collections.abc import Callable

import numpy as np

from sumsq.formula.algebra import ZERO
from sumsq.formula.function_registry import Differentiate, Evaluates, Parameter, Transform, Value
from sumsq.formula.functions.days import is_column_or_lag
from sumsq.formula.tree import Call, Node

OfTimes = Callable[[np.ndarray], np.ndarray]


class DatePart(Transform):
    is_rounded = False
    needs_dates = True

    def __init__(self, name: str, part: OfTimes) -> None:
        self.name, self._part = name, part
        remedy = f"Give a column of dates, as in {name}(d)."
        self.parameters = (Parameter("d", accepts=is_column_or_lag, remedy=remedy),)

    def evaluate(self, call: Call, evaluator: Evaluates[Value]) -> Value:
        return evaluator.of_dates(self._part, call.operands[0])

    def derivative(self, call: Call, of: Differentiate) -> Node:
        return ZERO


def _since_1970(times: np.ndarray, unit: str) -> np.ndarray:
    return times.astype(f"M8[{unit}]", copy=False).view(np.int64)


def _day_of(times: np.ndarray, unit: str) -> np.ndarray:
    return _since_1970(times, "D") - _since_1970(times.astype(f"M8[{unit}]"), "D") + 1


def _by_day(part: OfTimes) -> OfTimes:
    """NumPy's calendar takes 30 ns for a date, so where days repeat, each is converted once."""

    def looked_up(times: np.ndarray) -> np.ndarray:
        days = _since_1970(times, "D")
        if not len(days) or int(days.max()) - int(first := days.min()) >= len(days):
            return part(times)
        return part(np.arange(first, days.max() + 1).view("M8[D]")).take(days - first)

    return looked_up


DATE_PARTS = (
    DatePart("year", _by_day(lambda times: _since_1970(times, "Y") + 1970)),
    DatePart("quarter", _by_day(lambda times: _since_1970(times, "M") % 12 // 3 + 1)),
    DatePart("month", _by_day(lambda times: _since_1970(times, "M") % 12 + 1)),
    DatePart("day", _by_day(lambda times: _day_of(times, "M"))),
    DatePart("yday", _by_day(lambda times: _day_of(times, "Y"))),
    # Monday is 1, as in ISO 8601. 1970 began on a Thursday.
    DatePart("weekday", lambda times: (_since_1970(times, "D") + 3) % 7 + 1),
    DatePart("hour", lambda times: _since_1970(times, "h") % 24),
)
