"""Cells as levels: of a category, of a grouping, or as written."""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any, cast

import numpy as np
import polars as pl

from sumsq.limits import DESIGN_COLUMNS
from sumsq.sources.base import Labels, Use
from sumsq.sources.cell_patterns import MISSING, MISSING_VALUES, PLAINLY_MISSING
from sumsq.sources.conversion import from_polars
from sumsq.sources.factorize import relabel
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.files.read_options import option
from sumsq.sources.reading_notes import quoted

_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")


def as_written(text: pl.Series) -> Labels:
    """A level for each row, left in polars: as Python strings, IDs would double the memory."""
    is_filled = (text != "").fill_null(False).to_numpy()
    return Labels(np.where(is_filled, np.arange(len(text)), -1), cast(Any, text))


def read_labels(cells: Cells, use: Use, among_values: bool) -> Labels:
    """`among_values` says that the column is mostly numbers, where "?" and "-" are gaps."""
    text, na = cells.text, cells.options.na
    if use is not Use.AUTO and among_values and not na:
        integers = text.cast(pl.Int64, strict=False)
        if integers.cast(pl.String).equals(text):
            return cast(Labels, from_polars(integers, use, exact=False))
    level_of: Callable[[str], Any] = str
    if use is Use.LABEL:
        level_of = _spelled_back
    elif use is Use.CATEGORY:
        level_of = _with_decimal_comma if cells.decimals.mark == "," else _by_value
    labels = cast(Labels, from_polars(text, Use.TEXT, exact=False))
    stripped = [level.strip() for level in labels.levels]
    missing = _missing_levels(cells, stripped, among_values)
    if use is not Use.LABEL and not among_values:
        _note_look_alikes(cells, set(stripped) - missing)
    return relabel(labels, [None if cell in missing else level_of(cell) for cell in stripped])


def _note_look_alikes(cells: Cells, levels: set[str]) -> None:
    """They stay apart, since Aa and aa can be two genotypes."""
    spellings: dict[str, str] = {}
    for level in sorted(levels) if len(levels) <= DESIGN_COLUMNS else ():
        plain = " ".join(unicodedata.normalize("NFKC", level).casefold().rstrip(".").split())
        if (other := spellings.setdefault(plain, level)) != level:
            cells.note(
                f"Kept {quoted(other)} and {quoted(level)} as two levels of",
                "; if they are one, spell them alike.",
            )
            return


def _missing_levels(cells: Cells, levels: list[str], among_values: bool) -> set[str]:
    na = cells.options.na
    if among_values:
        usual = {level for level in levels if level.lower() in MISSING_VALUES} - {""}
    else:
        usual = set(MISSING.intersection(levels))
    if na is None:
        for cell in usual - set(PLAINLY_MISSING if among_values else ()):
            cells.note(f"Read {cell!r} as missing in", f"; {option('na', '')} makes it a level.")
        return {"", *usual}
    if any(na):
        for cell in usual - set(na):
            cells.note(f"Kept {cell!r} as a level of", f", since {option('na')} does not list it.")
    return {"", *na}


def _by_value(cell: str) -> int | float | str:
    if not _NUMBER.fullmatch(cell) or not math.isfinite(value := float(cell)):
        return cell
    return int(Decimal(cell).to_integral_value()) if value.is_integer() else value


def _with_decimal_comma(cell: str) -> int | float | str:
    level = cell if "." in cell else _by_value(cell.replace(",", "."))
    return cell if isinstance(level, str) else level


def _spelled_back(cell: str) -> int | float | str:
    if _INTEGER.fullmatch(cell):
        return int(cell)
    return float(cell) if _NUMBER.fullmatch(cell) and repr(float(cell)) == cell else cell
