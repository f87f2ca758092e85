"""cut(x, c(0, 18, 65, Inf)): the interval that each value lies in, as a category."""

import math
from collections.abc import Iterable
from fractions import Fraction
from itertools import pairwise

import numpy as np

from sumsq import limits
from sumsq.errors import SumsqError
from sumsq.formula.function_registry import (
    Classifier,
    Coded,
    Evaluates,
    Parameter,
    Statistic,
    Value,
    is_flag,
    is_whole,
    listed_in,
    option,
    whole_constant,
)
from sumsq.formula.spelling import spell
from sumsq.formula.tree import Call, Constant, Node

_FEW_BREAKS = 64  # comparing with each is then quicker than bisection, which branches at random


def _are_breaks(argument: Node | Constant) -> bool:
    if not isinstance(argument, tuple):
        return is_whole(argument) and 2 <= argument <= limits.DESIGN_COLUMNS
    are_numbers = all(isinstance(each, Fraction | float) for each in argument)
    return are_numbers and len(set(map(float, argument))) == len(argument)


class Cut(Classifier):
    """A value outside the intervals is missing, as in R."""

    name = "cut"
    aliases = ("pd.cut",)
    parameters = (
        Parameter("x"),
        Parameter(
            "breaks",
            is_constant=True,
            takes_list=True,
            accepts=_are_breaks,
            aliases=("bins",),
            is_spelled_bare=True,
            remedy="Give distinct limits as numbers, as in cut(x, c(0, 18, 65, Inf)), or a count "
            "of intervals, as in cut(x, 3).",
        ),
        option(
            "labels",
            lambda names: all(isinstance(each, str) for each in listed_in(names)),
            takes_list=True,
        ),
        option("include.lowest", is_flag, aliases=("include_lowest",)),
        option("right", is_flag),
    )

    def objection(self, call: Call) -> str | None:
        breaks, labels = call.constant("breaks"), listed_in(call.constant("labels"))
        count = len(breaks) - 1 if isinstance(breaks, tuple) else breaks
        if labels and not len(labels) == len(set(labels)) == count:
            return f"Give a distinct label for each of the {count} intervals."
        return None

    def statistics(self, call: Call) -> tuple[Statistic, ...]:
        return () if isinstance(call.constant("breaks"), tuple) else (0.0, 1.0)

    def classify(self, call: Call, evaluator: Evaluates[Value]) -> Coded:
        x, breaks = evaluator.floats(evaluator.value(call.operands[0])), _breaks(call)
        is_right = call.constant("right") is not False
        codes = _breaks_passed(x, breaks, is_right) - 1
        if call.constant("include.lowest"):
            codes[x == breaks[0 if is_right else -1]] = 0 if is_right else len(breaks) - 2
        codes[codes == len(breaks) - 1] = -1  # and NaN, which passes all or none
        return codes, _labels(call)

    def in_order(self, call: Call, levels: Iterable[str]) -> list[str]:
        return sorted(levels, key=_labels(call).index)


def _breaks_passed(x: np.ndarray, breaks: np.ndarray, is_right: bool) -> np.ndarray:
    if len(breaks) > _FEW_BREAKS:
        return np.searchsorted(breaks, x, side="left" if is_right else "right")
    passed = np.zeros(len(x), np.int8)
    for limit in breaks:
        passed += (x > limit if is_right else x >= limit).view(np.int8)
    return passed.astype(np.int32)


def _breaks(call: Call) -> np.ndarray:
    given = call.constant("breaks")
    if isinstance(given, tuple):
        return np.sort(np.array(given, float))
    if not call.learned:
        return np.array([-math.inf, math.inf])
    low, high = map(float, call.learned)
    if low == high:
        raise SumsqError(f"{spell(call)} is undefined, since its values do not vary. Remove it.")
    # As in R, the outer limits move out by a thousandth of the range.
    breaks = np.linspace(low, high, whole_constant(call, "breaks") + 1)
    breaks[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    return breaks


def _labels(call: Call) -> list[str]:
    """Given limits are shown in full, and others with as few digits as tell them apart."""
    if labels := listed_in(call.constant("labels")):
        return list(labels)
    breaks = _breaks(call)
    for digits in range(3 if call.learned else 15, 18):
        shown = [f"{each:.{digits}g}".replace("inf", "Inf") for each in breaks]
        if len(set(shown)) == len(shown):
            break
    is_right = call.constant("right") is not False
    intervals = [f"({a},{b}]" if is_right else f"[{a},{b})" for a, b in pairwise(shown)]
    if call.constant("include.lowest"):
        end = 0 if is_right else -1
        intervals[end] = f"[{intervals[end][1:-1]}]"
    return intervals
