"""Expressions in integers over a common denominator, on rows with no missing cell."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq.design.evaluation import BaseEvaluator
from sumsq.errors import SumsqError
from sumsq.formula.tree import Node
from sumsq.linalg import ALIAS_TOLERANCE, ALIAS_TOLERANCE_FLOAT32
from sumsq.linalg.rational import NO_ROUNDING, WHOLE_FLOATS, peak, product
from sumsq.ratios import Ratio, ratio_of_floats
from sumsq.sources.base import Batch, Numbers
from sumsq.sources.batches import take
from sumsq.sources.decimals import ratio_as_printed

_MOST_BITS = 3 * 10**8  # in one column of one batch


class ExactColumn(NamedTuple):
    ratio: Ratio
    rounding: float  # as in ExactBlock


def as_written(column: Numbers) -> Ratio:
    """Text, Decimal and Fraction mean what they say, and a float the decimal it prints as."""
    return column.ratio or ratio_as_printed(column.values)


def _times(ratio: Ratio, factor: int) -> np.ndarray:
    """The numerators times a factor, with room left to add two such columns."""
    tops = ratio.numerators
    return (tops if max(peak(tops), 1) * abs(factor) < 2**62 else tops.astype(object)) * factor


class ExactEvaluator(BaseEvaluator[ExactColumn]):
    """With `literal`, as for exact=True. Otherwise floats mean their binary values."""

    def __init__(self, batch: Batch, literal: bool) -> None:
        super().__init__(batch)
        self.literal = literal

    def column(self, column: Numbers) -> ExactColumn:
        values = column.values
        if self.literal and column.ratio:
            return ExactColumn(column.ratio, NO_ROUNDING)
        if values.dtype.kind != "f":
            tops = values.astype(np.int64 if peak(values) < 2**63 else object)
            return ExactColumn(
                Ratio(tops, column.ticks_per_day or 1),
                NO_ROUNDING if self.literal else WHOLE_FLOATS,
            )
        single = values.dtype == np.float32
        small = np.abs(values).max(initial=0) < 2 ** (24 if single else 53)
        if small and (values == np.rint(values)).all():
            return ExactColumn(Ratio(values.astype(np.int64)), WHOLE_FLOATS)
        ratio = as_written(column) if self.literal else ratio_of_floats(values)
        return ExactColumn(ratio, ALIAS_TOLERANCE_FLOAT32 if single else ALIAS_TOLERANCE)

    def constant(self, number: Fraction) -> ExactColumn:
        if not self.literal:
            return super().constant(number)
        kind = np.int64 if abs(number.numerator) < 2**63 else object
        return ExactColumn(
            Ratio(np.full(self.batch.rows, number.numerator, kind), number.denominator), NO_ROUNDING
        )

    def floats(self, a: ExactColumn) -> np.ndarray:
        tops, bottom = a.ratio
        if tops.dtype != object and max(peak(tops), bottom) <= 2**53:
            return tops / bottom
        return (tops.astype(object) / bottom).astype(np.float64)

    def chosen(self, rows: np.ndarray, a: Node, b: Node) -> ExactColumn:
        """Each is computed only in its own rows, since it may be undefined in the others."""
        halves = []
        for node, places in ((a, np.flatnonzero(rows)), (b, np.flatnonzero(~rows))):
            own = ExactEvaluator(take(self.batch, places), self.literal).value(node)
            tops = np.zeros(self.batch.rows, own.ratio.numerators.dtype)
            tops[places] = own.ratio.numerators
            halves.append(own._replace(ratio=Ratio(tops, own.ratio.denominator)))
        return self.add(*halves)

    def negate(self, a: ExactColumn) -> ExactColumn:
        return ExactColumn(Ratio(_times(a.ratio, -1), a.ratio.denominator), a.rounding)

    def add(self, a: ExactColumn, b: ExactColumn) -> ExactColumn:
        common = math.lcm(a.ratio.denominator, b.ratio.denominator)
        left, right = (_times(ratio, common // ratio.denominator) for ratio, _ in (a, b))
        return ExactColumn(Ratio(left + right, common), _rounding(a, b))

    def multiply(self, a: ExactColumn, b: ExactColumn) -> ExactColumn:
        return ExactColumn(product(a.ratio, b.ratio), _rounding(a, b))

    def divide(self, a: ExactColumn, b: ExactColumn) -> ExactColumn:
        return self.multiply(a, self.reciprocal(b)) if self.literal else super().divide(a, b)

    def reciprocal(self, a: ExactColumn) -> ExactColumn:
        """Exact if literal, and otherwise to 60 digits."""
        tops, bottom = a.ratio
        if (tops == 0).any():
            row = self.batch.locate(int(np.argmax(tops == 0)))
            raise SumsqError(
                f"The formula divides by zero in {row}. Remove the row or the division."
            )
        common = 1 if self.literal else 1 << peak(tops).bit_length() + 200
        for top in set(tops.tolist()) if self.literal else ():
            common = math.lcm(common, top)
            if common.bit_length() * len(tops) > _MOST_BITS:
                raise SumsqError(
                    "Dividing by so many different values gives fractions too long for exact=True. "
                    "Compute the quotient as a column of its own (for y_err=, pass weights= of "
                    "1 / y_err²), or leave exact=True out."
                )
        return ExactColumn(Ratio(common // tops.astype(object) * bottom, common), a.rounding)


def _rounding(a: ExactColumn, b: ExactColumn) -> float:
    return ALIAS_TOLERANCE if max(a.rounding, b.rounding) > 0 else min(a.rounding, b.rounding)
