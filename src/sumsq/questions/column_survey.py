"""What some columns hold in the fitted rows: their mean, or their values if those are few."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq.design.design import Design
from sumsq.design.precise_evaluation import DecimalEvaluator, DoubleDoubleEvaluator
from sumsq.design.reader import Reader
from sumsq.design.spec import sorted_levels
from sumsq.formula.function_registry import Coded
from sumsq.inference.estimate import Estimate
from sumsq.linalg import PreciseMatrix
from sumsq.questions.fitted_rows import FittedRows, fold_fitted_rows
from sumsq.sources.base import Batch, ColumnValues, Labels, Numbers
from sumsq.sources.batches import absent, take_rows
from sumsq.sources.codes import in_use
from sumsq.sources.levels import Level, match_levels


class _Seen(NamedTuple):
    values: set[Level] | None  # None for numbers with more than two
    total: Fraction = Fraction(0)
    rows: int = 0  # of numbers

    def merged(self, other: "_Seen") -> "_Seen":
        values = None if self.values is None or other.values is None else self.values | other.values
        rows = self.rows + other.rows
        is_many = rows and values is not None and len(values) > 2
        return _Seen(None if is_many else values, self.total + other.total, rows)


def column_named(batch: Batch, name: str) -> ColumnValues:
    """As numbers, if it was read both ways."""
    found = [column for (own, _), column in batch.columns.items() if own == name]
    return next((column for column in found if isinstance(column, Numbers)), found[0])


def as_labels(column: ColumnValues) -> Labels:
    """Numbers, of which there must be few, become levels. A time is in days."""
    if isinstance(column, Labels):
        return column
    distinct, codes = np.unique(column.values, return_inverse=True)
    levels = distinct.tolist()
    if column.ticks_per_day:
        levels = [Fraction(ticks, column.ticks_per_day) for ticks in levels]
    return Labels(np.where(absent(column), -1, codes), levels)


def categories_in(batch: Batch, reader: Reader) -> dict[str, Coded]:
    """The model's categories, by their labels."""
    return {factor.label: coded for factor, coded in reader.code(batch)[1].items()}


def places_among(
    levels: Sequence[Level], name: str, batch: Batch, categories: Mapping[str, Coded]
) -> np.ndarray:
    """Each row's place among the `levels` of a category or a column, or else -1."""
    codes, found = categories.get(name) or as_labels(column_named(batch, name))[:2]
    return np.array([*match_levels(found, levels), -1])[codes]


def typical_values(fit: Estimate, design: Design, names: Sequence[str]) -> dict[str, list[Level]]:
    """As in emmeans: all the levels of text, both values of a column with two, or else the mean."""
    evaluator = DecimalEvaluator if fit.settings.roles.exact else DoubleDoubleEvaluator

    def look(batch: Batch, name: str) -> _Seen:
        column = column_named(batch, name)
        if np.any(gaps := absent(column)):
            column = take_rows(column, np.flatnonzero(np.logical_not(gaps)))
        if isinstance(column, Labels):
            return _Seen(set(in_use(column)[1]) if len(column.codes) else set())
        if not len(values := column.values):
            return _Seen(set())
        ends, few = [values.argmin(), values.argmax()], None
        if np.all((values == values[ends[0]]) | (values == values[ends[1]])):
            few = set(as_labels(take_rows(column, np.array(ends))).levels)
        total = PreciseMatrix.sums_by_key(evaluator(batch).column(column), None, 1)
        return _Seen(few, total.fraction(0, 0), len(values))

    def measure(rows: FittedRows) -> list[_Seen]:
        return [look(rows.batch, name) for name in names]

    found = fold_fitted_rows(fit, design, measure, lambda a, b: list(map(_Seen.merged, a, b)))
    return {
        name: [seen.total / seen.rows] if seen.values is None else sorted_levels(seen.values)
        for name, seen in zip(names, found, strict=True)
    }
