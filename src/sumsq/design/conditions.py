"""Deciding conditions. A missing operand gives a missing result, unless another settles it."""

import functools
import operator
from collections.abc import Callable
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Any

import numpy as np

from sumsq.design.columns import as_wanted, column_in, floats_of
from sumsq.errors import SumsqError, listed
from sumsq.formula import spell
from sumsq.formula.date_literals import moment_of
from sumsq.formula.function_registry import Classifier, Coded, is_call_of
from sumsq.formula.inputs import Input, defined, read_by_condition
from sumsq.formula.tree import Condition, Name, Node, Number
from sumsq.sources.base import Batch, ColumnValues, Durations, Labels, Numbers
from sumsq.sources.batches import absent
from sumsq.sources.codes import recode
from sumsq.sources.levels import match_levels
from sumsq.sources.times import on_the_clock

_COMPARE: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


class Conditions:
    def __init__(
        self, batch: Batch, floats: Callable[[Node], np.ndarray], coded: Callable[[Node], Coded]
    ) -> None:
        self._batch, self._floats, self._coded = batch, floats, coded

    def truth(self, node: Node) -> Numbers:
        node = defined(node)
        if not isinstance(node, Condition):
            values = self._floats(node)
            return _booleans(values != 0, np.isnan(values))
        if node.sign == "!":
            inner = self.truth(node.operands[0])
            return inner._replace(values=~inner.values)
        if node.sign in ("&", "|"):
            return _joined(node.sign, list(map(self.truth, node.operands)))
        first = self._operand(node.operands[0], node)
        if node.sign == "is.na":
            return Numbers(absent(first) | np.zeros(self._batch.rows, bool))
        constants = node.listed or _constant(node.operands[1])
        if constants:
            return _booleans(_against_constants(node, first, constants), absent(first))
        second = self._operand(node.operands[1], node)
        return _booleans(_against_column(node, first, second), absent(first) | absent(second))

    def _operand(self, node: Node, condition: Condition) -> ColumnValues:
        """A column keeps its type, so that whole numbers, float32 and times compare as they are."""
        node = defined(node)
        if isinstance(node, Name):
            return column_in(
                self._batch, as_wanted(Input(node, read_by_condition(condition), True))
            )
        if is_call_of(node, Classifier):
            return Labels(*self._coded(node))
        return Numbers(self._floats(node))


def _constant(node: Node) -> tuple[Fraction, ...]:
    return (node.value,) if isinstance(node := defined(node), Number) else ()


def _booleans(values: np.ndarray, gaps: np.ndarray | bool) -> Numbers:
    return Numbers(values, np.asarray(gaps) if np.any(gaps) else None)


def _joined(sign: str, operands: list[Numbers]) -> Numbers:
    """One true operand settles |, and one false operand settles &."""
    settling = (each.values if sign == "|" else ~each.values for each in operands)
    known = (
        settles if each.missing is None else settles & ~each.missing
        for settles, each in zip(settling, operands, strict=True)
    )
    is_settled = functools.reduce(np.logical_or, known)
    masks = [each.missing for each in operands if each.missing is not None]
    gaps = functools.reduce(np.logical_or, masks) & ~is_settled if masks else False
    return _booleans(is_settled if sign == "|" else ~is_settled, gaps)


def _against_constants(condition: Condition, column: ColumnValues, given: tuple[Any, ...]) -> Any:
    constants = list(map(_plain, given))
    if isinstance(column, Labels):
        return _levels_against(condition, column, constants)
    if np.all(absent(column)):  # such a batch says nothing of its column's type
        return np.zeros(len(column.values), bool)
    values, subject = column.values, spell(condition.operands[0])
    if column.ticks_per_day and not isinstance(column, Durations):
        values, constants = _as_times(column, constants, subject)
    elif any(isinstance(each, str) for each in constants):
        raise SumsqError(
            f"{subject!r} holds numbers, but {spell(condition)} compares it with text. "
            "Compare it with a number, without quotes."
        )
    elif column.ticks_per_day:
        values = floats_of(column)
    elif values.dtype == bool:
        values = values.view(np.uint8)
    compare = _COMPARE.get(condition.sign, operator.eq)
    return functools.reduce(np.logical_or, (compare(values, each) for each in constants))


def _plain(constant: Any) -> Any:
    if not isinstance(constant, Fraction):
        return constant
    return int(constant) if constant.denominator == 1 and abs(constant) < 2**64 else float(constant)


def _as_times(column: Numbers, texts: list[Any], subject: str) -> tuple[np.ndarray, list[Any]]:
    """A time without a zone is in the column's."""
    moments = [moment for text in texts if (moment := moment_of(text))]
    if len(moments) < len(texts):
        raise SumsqError(
            f"{subject!r} holds dates, but is compared with {listed(texts)}. Write a date with "
            f'its year first and in quotes, as in "2022-01-31", or compare year({subject}).'
        )
    if any(moment.tzinfo for moment in moments):
        column = column._replace(zone=None)
    return on_the_clock(column).astype("M8[us]"), list(map(_in_utc, moments))


def _in_utc(moment: datetime) -> np.datetime64:
    """NumPy's years, unlike Python's, go on past 9999."""
    offset = np.timedelta64(moment.utcoffset() or timedelta(0), "us")
    return np.datetime64(moment.replace(tzinfo=None), "us") - offset


def _levels_against(condition: Condition, column: Labels, constants: list[Any]) -> np.ndarray:
    levels = np.asarray(column.levels, object).tolist()
    if condition.sign in ("==", "!=", "%in%"):
        is_listed = np.array(match_levels(levels, constants), int) >= 0
        return recode(column.codes, is_listed != (condition.sign == "!=")) > 0
    (place,) = match_levels(constants, levels)
    if levels and not (column.declared and place >= 0):
        raise SumsqError(
            f"{spell(condition)} needs levels in a declared order, with {constants[0]!r} among "
            'them. List the levels that you mean, as in g %in% c("a", "b").'
        )
    return _COMPARE[condition.sign](column.codes, place)


def _against_column(condition: Condition, left: ColumnValues, right: ColumnValues) -> np.ndarray:
    compare = _COMPARE[condition.sign]
    if isinstance(left, Labels) and isinstance(right, Labels):
        own, others = (np.asarray(each.levels, object).tolist() for each in (left, right))
        return compare(recode(left.codes, np.array(match_levels(own, others), int)), right.codes)
    if isinstance(left, Numbers) and isinstance(right, Numbers):
        if left.ticks_per_day == right.ticks_per_day:
            return compare(left.values, right.values)
        return compare(floats_of(left), floats_of(right))
    if np.all(gaps := absent(left) | absent(right)):
        return np.asarray(gaps)
    raise SumsqError(f"{spell(condition)} compares text with numbers. Convert one of the columns.")
