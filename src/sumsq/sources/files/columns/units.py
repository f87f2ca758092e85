"""What stands beside a column's figures: one unit throughout, magnitudes such as K, and flags."""

import re

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.cell_patterns import CURRENCY
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.number_text import formats_in, parsed_format
from sumsq.sources.text_rule import number_of, number_or_category

_MAGNITUDES = {"k": 3, "K": 3, "M": 6, "B": 9, "T": 12}
_BARE = ""
_KELVIN_OR_MOLAR = re.compile(r"(?i:temp|kelvin|conc|molar)|^T$")  # in a column's name


def powers_for(cells: Cells) -> dict[str, int]:
    """The power of ten that each suffix stands for."""
    powers = {} if _KELVIN_OR_MOLAR.search(cells.name) else _MAGNITUDES
    return {**powers, "%": -2, " %": -2} if cells.options.percent == "fraction" else powers


def units_of(cells: Cells, text: pl.Series) -> dict[str, int]:
    """The units of stripped cells, each with the first row that has it. Zero needs none."""
    formats = formats_in(text.set(text.cast(pl.Float64, strict=False).eq_missing(0), None))
    found = {row: parsed_format(formats[row] or "") for row in formats.arg_unique()}
    # A letter is a flag only beside plain numbers. Elsewhere, 5 s and 3 d are in two units.
    has_plain = any(each and not each.flag for each in found.values())
    units: dict[str, int] = {}
    for row, each in found.items():
        if each:
            flag_is_unit = each.flag.strip().isalpha() and not has_plain
            suffix = each.suffix + each.flag if flag_is_unit else each.suffix
            is_magnitude = suffix.isalpha() and suffix in powers_for(cells)
            unit = each.currency + ("" if is_magnitude else suffix.strip())
            units.setdefault(unit, row)
    return units


def check_units(cells: Cells, text: pl.Series, settled: frozenset[str]) -> None:
    """Refuse a batch whose units differ from each other, or from the column's first ones."""
    found = units_of(cells, text)
    units = {*found, *settled}
    if cells.options.percent:
        units.discard("%")
    if any(re.fullmatch(CURRENCY, unit) for unit in units):  # often only the first row has the sign
        units.discard(_BARE)
    # What follows the figures of 5-9 or 1/2 is no unit.
    if len(units) > 1 or any(re.match(r"[-–+/:.,0-9]", unit) for unit in units):
        rows = [row for unit, row in found.items() if unit != _BARE] or [found[_BARE]]
        raise _mixed(cells, units, rows[1] if len(rows) > 1 else rows[0])
    for each in filter(None, map(parsed_format, formats_in(text).drop_nulls().unique())):
        if each.sign == "(":
            cells.note("Read brackets as minus signs in")
        if each.flag:
            cells.note(f"Left out flags such as {each.flag.strip()!r} in")
        if each.suffix.isalpha() and each.suffix in powers_for(cells):
            literal = f"; {number_of(cells.name)} leaves them out."
            cells.note("Read K, M, B and T as thousands, millions and so on in", literal)
    for unit in units - {_BARE}:
        cells.note(f"Left out the unit {unit!r}{' (5% is 5)' if unit == '%' else ''} in")


def _mixed(cells: Cells, units: set[str], row: int) -> SumsqError:
    _, where = cells.first(pl.int_range(len(cells.text), eager=True) == row)
    remedy = cells.options.remedy
    if units == {"%", _BARE}:
        return SumsqError(
            f"Column {cells.name!r} has per cents beside plain numbers: {where}. If 5% is 0.05, "
            f"use {remedy(percent='fraction')}. If it is 5, use {remedy(percent='points')}."
        )
    if all(re.fullmatch(CURRENCY, unit) for unit in units):
        return SumsqError(
            f"Column {cells.name!r} has more than one currency: {where}. Convert the amounts to "
            f"one. If they are in one already, use {remedy(numbers=(cells.name,))}."
        )
    return SumsqError(
        f"Column {cells.name!r} holds numbers with more after them, and not the same in each "
        f"cell: {where}. If that part is a unit or a sign, convert the cells to one form; if they "
        f"are dates, give their pattern with {cells.options.spelled('date_format')}. "
        f"{number_or_category(cells.name)}"
    )
