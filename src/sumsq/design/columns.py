"""The columns of a batch, as expressions refer to them."""

import functools
from collections.abc import Iterable

import numpy as np

from sumsq.formula.inputs import Input, inputs_of
from sumsq.formula.tree import Node
from sumsq.sources.base import Batch, ColumnValues, Numbers, Use, Wanted
from sumsq.sources.batches import absent

_NUMERIC_USES = Use.AUTO, Use.NUMBER, Use.LEADING


def as_wanted(each: Input) -> Wanted:
    return each.column.name, Use(each.read_as)


def wanted_by(expressions: Iterable[Node]) -> tuple[Wanted, ...]:
    inputs = (each for node in expressions for each in inputs_of(node))
    return with_leading(map(as_wanted, inputs))


def with_leading(columns: Iterable[Wanted]) -> tuple[Wanted, ...]:
    """The distinct ones. A column that number() reads is read so wherever it is a number."""
    columns = list(columns)
    leading = {name for name, use in columns if use is Use.LEADING}
    kept = (each for each in columns if not (each[1] is Use.NUMBER and each[0] in leading))
    return tuple(dict.fromkeys(kept))


def numbers_in(batch: Batch, name: str) -> Numbers:
    for use in _NUMERIC_USES:
        if isinstance(column := batch.columns.get((name, use)), Numbers):
            return column
    raise KeyError(name)


def column_in(batch: Batch, wanted: Wanted) -> ColumnValues:
    return numbers_in(batch, wanted[0]) if wanted[1] is Use.NUMBER else batch.columns[wanted]


def floats_of(column: Numbers) -> np.ndarray:
    values = column.values.astype(np.float64, copy=False)
    if column.ticks_per_day:
        values = values / column.ticks_per_day
    return values if column.missing is None else np.where(column.missing, np.nan, values)


def inputs_absent(batch: Batch, expressions: Iterable[Node]) -> np.ndarray:
    """The rows that lack any cell which the expressions read."""
    gaps = (absent(column_in(batch, wanted)) for wanted in wanted_by(expressions))
    return functools.reduce(np.logical_or, gaps, np.zeros(batch.rows, bool))
