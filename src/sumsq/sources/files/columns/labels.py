"""Cells as levels: of a category, of a grouping, or as written."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, cast

import numpy as np
import polars as pl

from sumsq.limits import DESIGN_COLUMNS
from sumsq.sources.base import Labels, Use
from sumsq.sources.cell_patterns import MISSING, PLAINLY_MISSING, is_missing
from sumsq.sources.conversion import from_polars
from sumsq.sources.factorize import relabel
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.reading_notes import quoted

_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")


def as_written(text: pl.Series) -> Labels:
    """A level for each row, left in polars: as Python strings, IDs would double the memory."""
    is_filled = (text != "").fill_null(False).to_numpy()
    return Labels(np.where(is_filled, np.arange(len(text)), -1), cast(Any, text))


def read_labels(
    cells: Cells, use: Use, among_values: bool, apart: frozenset[str] = frozenset()
) -> Labels:
    """`among_values` says that the column is mostly numbers, where "?" and "-" are gaps.

    The cells in `apart` stay text, though they spell numbers.
    """
    text = cells.text
    if use is not Use.AUTO and among_values and not cells.na:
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
        note_look_alikes(cells, set(stripped) - missing)
    levels = {cell: cell if cell in apart else level_of(cell) for cell in stripped}
    return relabel(labels, [None if cell in missing else levels[cell] for cell in stripped])


def spelled_apart(samples: Iterable[Cells]) -> frozenset[str]:
    """Decimals that one file spells in two ways, as it does the versions 1.1 and 1.10."""
    spellings: dict[str, set[str]] = defaultdict(set)
    for cells in samples:
        if cells.are_numbers:
            return frozenset()
        text = cells.text.str.strip_chars()
        for cell in text.filter(text.str.contains(r"^[0-9]+\.[0-9]*[1-9]0*$")).unique():
            spellings[cell.rstrip("0")].add(cell)
        if not text.str.contains(".", literal=True).any():
            break
    apart = sorted(cell for alike in spellings.values() if len(alike) > 1 for cell in alike)
    if apart:
        remedy = f"; to make them one, use {cells.options.remedy(numbers=(cells.name,))}."
        cells.note(f"Kept {apart[0]} and {apart[1]} as two levels of", remedy)
    return frozenset(apart)


def note_look_alikes(cells: Cells, levels: set[str]) -> None:
    """They stay apart, since Aa and aa can be two genotypes."""
    spellings: dict[str, str] = {}
    for level in sorted(levels) if len(levels) <= DESIGN_COLUMNS else ():
        plain = " ".join(unicodedata.normalize("NFKC", level).casefold().rstrip(".").split())
        if (other := spellings.setdefault(plain, level)) != level:
            both = f"{quoted(other)} and {quoted(level)}"
            cells.note(f"Kept {both} as two levels of", "; if they are one, spell them alike.")
            return


def _missing_levels(cells: Cells, levels: list[str], among_values: bool) -> set[str]:
    options = cells.options
    usual = set(filter(is_missing, levels)) - {""} if among_values else MISSING.intersection(levels)
    if options.na is None:
        for cell in usual - set(PLAINLY_MISSING if among_values else ()):
            remedy = f"; to make it a level, use {options.remedy(na=('',))}."
            cells.note(f"Read {cell!r} as missing in", remedy)
        return {"", *usual, *cells.na}
    for cell in usual - set(cells.na) if any(options.na) else ():
        reason = f", since {options.spelled('na')} does not list it."
        cells.note(f"Kept {cell!r} as a level of", reason)
    return {"", *cells.na}


def _by_value(cell: str) -> int | float | str:
    if not _NUMBER.fullmatch(cell) or not math.isfinite(value := float(cell)):
        return cell
    return int(Decimal(cell).to_integral_value()) if value.is_integer() else value


def _with_decimal_comma(cell: str) -> int | float | str:
    level = cell if "." in cell else _by_value(cell.replace(",", "."))
    return cell if isinstance(level, str) else level


def _spelled_back(cell: str) -> int | float | str:
    """A number only if it prints as the cell, so that the IDs 007 and 7 stay apart."""
    if _INTEGER.fullmatch(cell):
        return int(cell)
    return float(cell) if _NUMBER.fullmatch(cell) and repr(float(cell)) == cell else cell
