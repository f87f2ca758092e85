"""A file's cells as numbers, under the decimal mark that they or their neighbours show."""

from typing import cast

import numpy as np
import polars as pl

from sumsq.errors import SumsqError
from sumsq.ratios import Ratio
from sumsq.sources.base import Numbers, Use
from sumsq.sources.cell_patterns import GROUPING, is_number
from sumsq.sources.conversion import from_polars
from sumsq.sources.decimals import ratio_as_printed, ratio_of_text
from sumsq.sources.files.columns.missing_codes import without_codes
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.files.columns.units import check_units, powers_for
from sumsq.sources.number_text import OTHER_MARK, ambiguous, decimal_marks, plain_spelling

# Past this, a short cell could stand for a number that fills the memory.
_LARGEST_EXPONENT = 5_000
_DIGITS_THAT_FLOATS_KEEP = 15


def read_numbers(cells: Cells, use: Use, units: frozenset[str], exact: bool) -> Numbers:
    """`units` are those that the column began with."""
    text, decimals = cells.text, cells.decimals
    is_point = decimals.mark == "." or (decimals.mark is None and decimals.presumes_point)
    values = text.cast(pl.Float64, strict=False)
    if not is_point or any(units) or values.null_count() > text.null_count():
        text = _respelled(cells, use, units)
        values = text.cast(pl.Float64)
    numbers = as_numbers(values)
    if not floats_hold(numbers.values):
        numbers = _integers(text) or numbers
    if exact and numbers.values.dtype.kind == "f":
        numbers = numbers._replace(ratio=_ratio(cells, text, numbers.values))
    return without_codes(numbers, cells)


def as_numbers(values: pl.Series) -> Numbers:
    return cast(Numbers, from_polars(values, Use.NUMBER, exact=False))


def floats_hold(values: np.ndarray) -> bool:
    """Whether no integer can have been rounded on the way to these values."""
    return max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) < 2**53


def note_decimal_commas(cells: Cells) -> None:
    if cells.options.decimal is None:
        cells.note("Read decimal commas in")


def _respelled(cells: Cells, use: Use, units: frozenset[str]) -> pl.Series:
    """The cells as polars parses numbers: "$1,234.50" becomes "1234.50"."""
    text = cells.present()
    mark = cells.decimals.mark or _mark_of_batch(cells, text)
    are_literal = cells.are_numbers or use is Use.LEADING
    # Most cells need no more than this, and the full grammar is slow.
    plain = text if mark == "." else text.str.replace_many([".", ","], ["_", "."])
    is_formatted = plain.cast(pl.Float64, strict=False).is_null() & text.is_not_null()
    if is_formatted.any():
        formatted = text.filter(is_formatted)
        spelled = plain_spelling(formatted, mark, None if are_literal else powers_for(cells))
        plain = plain.clone().scatter(is_formatted.arg_true(), spelled)
        if (is_stray := plain.cast(pl.Float64, strict=False).is_null() & is_formatted).any():
            raise _stray(cells, is_stray, mark, use)
        thousands = rf"^\D*[0-9]+(?:[{OTHER_MARK[mark]}]|{GROUPING})[0-9]{{2}}"
        if formatted.str.contains(thousands).any():
            cells.note("Left out thousands separators in")
    if not are_literal and (is_formatted.any() or any(units)):
        check_units(cells, text, units)
    if mark == "," and text.str.contains(",", literal=True).any():
        note_decimal_commas(cells)
    cells.note_missing(text)
    return plain


def _mark_of_batch(cells: Cells, text: pl.Series) -> str:
    presumes_point = cells.decimals.presumes_point
    if marks := decimal_marks(text):
        # Where the point is presumed, other batches may have read 1.234 with it already.
        return "." if presumes_point or "." in marks else ","
    if (is_ambiguous := ambiguous(text, presumes_point)).any():
        cell, where = cells.first(is_ambiguous)
        mark = "," if "," in cell else "."
        raise SumsqError(
            f"Column {cells.name!r} is ambiguous: {where}. If {mark!r} marks decimals, use "
            f"{cells.options.remedy(decimal=mark)}. If it separates thousands, use "
            f"{cells.options.remedy(decimal=OTHER_MARK[mark])}."
        )
    return "."


def _stray(cells: Cells, is_stray: pl.Series, mark: str, use: Use) -> SumsqError:
    cell, where = cells.first(is_stray)
    other, text = OTHER_MARK[mark], cells.present()
    if is_number(cell) and text.count() == plain_spelling(text, other).count():
        return SumsqError(
            f"Column {cells.name!r} is read with the decimal mark {mark!r}, but "
            f"{where}. Correct the cell, or if its mark is the right one, use "
            f"{cells.options.remedy(decimal=other)}."
        )
    is_auto = use is Use.AUTO
    return cells.stray(is_stray, "holds numbers" if is_auto else "must hold numbers", is_auto)


def _integers(text: pl.Series) -> Numbers | None:
    whole = text.str.replace(r"\.0*$", "")
    whole = whole.set(whole.str.contains(r"(?i)nan$").fill_null(False), None)
    for dtype in (pl.Int64, pl.UInt64):
        values = whole.cast(dtype, strict=False)
        if values.null_count() == whole.null_count():
            return as_numbers(values)
    return None


def _ratio(cells: Cells, text: pl.Series, values: np.ndarray) -> Ratio:
    is_short = not (text.str.len_bytes() > _DIGITS_THAT_FLOATS_KEEP).any()
    is_extreme = (np.abs(values) < 1e-300) | np.isinf(values)
    if is_short and not text.filter(is_extreme).str.contains("[eE]").any():
        return ratio_as_printed(values)
    exponent = text.str.extract(r"[eE][+-]?([0-9]+)$").cast(pl.Float64).fill_null(0)
    if (is_vast := exponent + text.str.len_bytes() > _LARGEST_EXPONENT).any():
        raise SumsqError(
            f"Column {cells.name!r} cannot be read exactly: {cells.first(is_vast)[1]}, which has "
            f"over {_LARGEST_EXPONENT:,} digits when written out. Round it, or fit without exact."
        )
    return ratio_of_text(text)
