"""The variables that a question may name, and batches in which they have chosen values."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from sumsq.design.design import Design
from sumsq.design.new_rows import NewRows
from sumsq.design.precise_evaluation import DecimalEvaluator, DoubleDoubleEvaluator
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError, listed, unknown_name
from sumsq.formula import Factor
from sumsq.formula.coefficient_names import CoefficientNames
from sumsq.formula.inputs import bare_column
from sumsq.formula.walk import term_factors
from sumsq.linalg import ColumnView, column_arithmetic
from sumsq.questions.term_layout import columns_read, term_layouts
from sumsq.ratios import Ratio
from sumsq.sources.base import Batch, ColumnValues, Labels, Numbers, Use, Wanted
from sumsq.sources.levels import Level, match_levels

_MICROSECONDS_PER_DAY = 86_400 * 10**6


class _Evaluator(DoubleDoubleEvaluator):
    """It keeps all the digits of a value, such as a mean, that is given as a ratio."""

    def column(self, column: Numbers) -> ColumnView:
        if column.ratio is None:
            return super().column(column)
        numerators, denominator = column.ratio
        # Fractions are slow, so a value that is the same in every row is divided only once.
        if np.isfinite(column.values).all() and (numerators == numerators[:1]).all():
            first = column_arithmetic.from_ratio(
                Ratio(numerators[:1], denominator), column.values[:1]
            )
            return first.take(np.zeros(len(numerators), np.intp))
        return column_arithmetic.from_ratio(column.ratio, column.values)


class Variables:
    """The categories by their labels, and the data's columns by their names.

    It holds no rows, so it can be sent to workers.
    """

    def __init__(self, spec: Spec, exact: bool) -> None:
        self.spec, self._exact = spec, exact
        self.layouts = list(term_layouts(spec))
        factors = [f for term in spec.formula.terms for f in term if f in spec.levels]
        self.categories: dict[str, Factor] = {}
        for factor in factors:
            self.categories.setdefault(factor.label, factor)
        self.computed = [f for f in dict.fromkeys(factors) if bare_column(f.expression) is None]
        self.numeric = columns_read([node for each in self.layouts for node in each.products])
        self.columns = self.numeric | columns_read([f.expression for f in self.computed])
        self.names = list(dict.fromkeys([*self.categories, *self.columns]))
        self.wanted = NewRows(spec, exact, "raise").wanted
        self._zones: dict[str, str] = {}

    def read_zones(self, design: Design) -> None:
        """Learn the columns' time zones, for batches that have none of the data's rows."""
        self._zones = design.of_sample_batch(_zones_in)

    def find(self, given: object) -> str | None:
        for factor in term_factors(self.spec.formula):  # lag(x) is the column lag(x, 1)
            column = bare_column(factor.expression)
            if column and given == factor.label and given not in self.names:
                given = column.name
        place = CoefficientNames(self.names).find(given) if isinstance(given, str) else None
        return None if place is None else self.names[place]

    def name_of(self, given: object) -> str:
        formula = self.spec.formula
        absorbed = [*formula.effect_columns, *columns_read([s.expression for s in formula.slopes])]
        if isinstance(given, str) and given in absorbed:
            raise SumsqError(
                f"{given!r} is part of an absorbed effect, whose values have no standard errors. "
                "Write that effect among the terms, before the bar."
            )
        if (name := self.find(given)) is None:
            raise unknown_name(given, self.names, "predictor")
        return name

    def levels_of(self, name: str) -> Sequence[Level]:
        return self.spec.levels[self.categories[name]]

    def chosen_values(self, at: Mapping[str, Any] | None) -> dict[str, list[Level]]:
        """at=, as a list of values for each variable."""
        if at is not None and not isinstance(at, Mapping):
            raise SumsqError('at= gives values by name, as in at={"x": [1, 2], "g": "b"}.')
        chosen = {}
        for given, values in (at or {}).items():
            name = self.name_of(given)
            values = as_list(values)
            if not values:
                raise SumsqError(f"at= has no value for {name!r}. Give one or more.")
            chosen[name] = [self._value_of(name, value) for value in values]
            if len(set(map(has_zone, chosen[name]))) > 1:
                raise SumsqError(f"at= gives a zone to only some times of {name!r}. Give all one.")
        return chosen

    def _value_of(self, name: str, value: Any) -> Level:
        value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
        if name in self.categories:
            levels = self.levels_of(name)
            if (place := match_levels([value], levels)[0]) < 0:
                raise SumsqError(f"{name!r} has no level {value!r}. Choose from {listed(levels)}.")
            return levels[place]
        if name in self.spec.times:
            if moment := _in_utc(value):
                return moment
            if _is_date(value):
                return np.array(value, "datetime64[us]").item()
            raise SumsqError(f'at= needs dates for {name!r}, such as "2022-01-31", not {value!r}.')
        is_number = isinstance(value, Real) and np.isfinite(float(value))
        is_text = isinstance(value, str) and (name, Use.NUMBER) not in self.wanted
        if not (is_number or is_text):
            raise SumsqError(f"at= needs finite numbers for {name!r}, not {value!r}.")
        return value

    def evaluator(self, batch: Batch) -> DoubleDoubleEvaluator:
        return DecimalEvaluator(batch) if self._exact else _Evaluator(batch)

    def with_values(self, batch: Batch, values: Mapping[str, Labels]) -> Batch:
        """The batch with these columns in place of its own. Their levels may be numbers."""
        columns, zones = dict(batch.columns), self._zones | _zones_in(batch)
        for wanted in (*self.wanted, *batch.columns):
            if wanted[0] in values and wanted[0] in self.columns:
                columns[wanted] = self._as_wanted(wanted, values[wanted[0]], zones.get(wanted[0]))
        return batch._replace(columns=columns)

    def _as_wanted(self, wanted: Wanted, column: Labels, zone: str | None) -> ColumnValues:
        """hour(d) and its kin read a time in `zone`, unless it was given without one."""
        (name, use), levels = wanted, list(column.levels)
        is_text = any(isinstance(level, str) for level in levels)
        if use in (Use.LABEL, Use.CATEGORY) or (use is Use.AUTO and is_text):
            return column
        if all(map(has_zone, levels)):
            in_utc = [level.replace(tzinfo=None) for level in levels]
            ticks = np.array(in_utc, "datetime64[us]").astype(np.int64)
            return Numbers(ticks[column.codes], None, _MICROSECONDS_PER_DAY, zone=zone)
        if all(isinstance(level, date) for level in levels):
            ticks = np.array(levels, "datetime64[us]").astype(np.int64)
            return Numbers(ticks[column.codes], None, _MICROSECONDS_PER_DAY)
        if name in self.spec.times:  # in days
            ticks = np.array([round(level * _MICROSECONDS_PER_DAY) for level in levels])
            return Numbers(ticks[column.codes], None, _MICROSECONDS_PER_DAY, zone=zone)
        floats = np.array(levels, np.float64)
        if is_text or floats.tolist() == levels:
            return Numbers(floats[column.codes])
        exact = [Fraction(level) for level in levels]
        common = int(np.lcm.reduce(np.array([each.denominator for each in exact], object)))
        numerators = np.array([int(each * common) for each in exact], object)
        return Numbers(floats[column.codes], ratio=Ratio(numerators[column.codes], common))

    def codes_of(self, factor: Factor, codes: np.ndarray, found: Sequence[Level]) -> np.ndarray:
        """Codes among the levels `found`, as places among those of the fit."""
        places = match_levels(found, self.spec.levels[factor])
        if places != list(range(len(places))):
            codes = np.array([*places, -1])[codes]
        if codes.min(initial=0) < 0:
            raise SumsqError(
                f"The values asked for give {factor.label!r} a level that the fit never saw. "
                "Choose others with at=."
            )
        return codes


def _zones_in(batch: Batch) -> dict[str, str]:
    return {
        name: column.zone
        for (name, _), column in batch.columns.items()
        if isinstance(column, Numbers) and column.zone
    }


def has_zone(value: object) -> bool:
    return isinstance(value, datetime) and value.tzinfo is not None


def _in_utc(value: Any) -> datetime | None:
    """A time with a zone, or the ISO text of one. None for anything else."""
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value.replace("Z", "+00:00"))
        return value.astimezone(UTC) if has_zone(value) else None
    except (ValueError, OverflowError):
        return None


def _is_date(value: object) -> bool:
    """Whether it is a date or time of the years 1 to 9999, or the ISO text of one."""
    if not isinstance(value, str | date | np.datetime64):
        return False
    if isinstance(value, str) and not value[:1].isdigit():  # NumPy takes "today"
        return False
    try:
        day = np.array(value, "datetime64[D]").item()
    except (TypeError, ValueError):
        return False
    # NumPy gives None for "" or NaT, and an integer for "20220131", which it takes for a year.
    return isinstance(day, date)


def as_list(given: Any) -> list[Any]:
    """None is no item, and a single name or value is one."""
    if given is None:
        return []
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(given) if is_several and getattr(given, "ndim", None) != 0 else [given]


def for_display(values: Sequence[Level]) -> list[Level]:
    return [float(value) if isinstance(value, Fraction) else value for value in values]
