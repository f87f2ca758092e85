"""Running a source's parts, and their columns as plain lists."""

import re
import warnings
from fractions import Fraction

import polars as pl

import sumsq
from sumsq.sources.base import Labels, Request, Use


def batches(source, *names, use=Use.AUTO, exact=False):
    wanted = tuple((name, use) for name in names or source.names)
    return [part() for part in source.parts(Request(wanted, exact))]


def load(source, *names, use=Use.AUTO, exact=False):
    """Missing cells are None, and times are days."""
    table = {name: [] for name in names or source.names}
    for batch in batches(source, *names, use=use, exact=exact):
        for (name, _), column in batch.columns.items():
            assert len(column[0]) == batch.rows
            table[name] += as_list(column)
    return table


def as_list(column):
    if isinstance(column, Labels):
        levels = column.levels.tolist() if hasattr(column.levels, "tolist") else list(column.levels)
        assert isinstance(column.levels, pl.Series) or len(set(levels)) == len(levels)
        return [None if code < 0 else levels[code] for code in column.codes]
    cells = column.values.tolist()
    missing = [cell != cell for cell in cells] if column.missing is None else column.missing
    if column.ratio:
        cells = [Fraction(int(top), column.ratio.denominator) for top in column.ratio.numerators]
    if column.ticks_per_day:
        cells = [Fraction(ticks, column.ticks_per_day) for ticks in cells]
    return [None if gap or cell != cell else cell for cell, gap in zip(cells, missing, strict=True)]


def said(source):
    return " ".join(source.notes())


def remedies(message):
    """The calls of `read` that a message prints."""
    return re.findall(r"""sumsq\.read\((?:'[^']*'|"[^"]*"|[^)'"])*\)""", str(message))


def pasted(call):
    return eval(call, {"sumsq": sumsq})


def fitted(formula, data):
    """A fit, and what its warnings said."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", sumsq.SumsqWarning)
        fit = sumsq.fit(formula, data)
    return fit, " ".join(str(each.message) for each in caught)
