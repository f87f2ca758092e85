"""Cells as numbers: decimal marks, thousands, currency, percent signs and brackets."""

import math
from contextlib import suppress
from typing import cast

import numpy as np
import polars as pl

from sumsq.errors import SumsqError
from sumsq.ratios import Ratio
from sumsq.sources.base import Numbers, Use
from sumsq.sources.cell_patterns import CURRENCY, DIGITS, GROUPING, MINUS
from sumsq.sources.conversion import from_polars
from sumsq.sources.decimals import ratio_as_printed, ratio_of_text
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.files.read_options import ReadOptions, option

OTHER_MARK = {".": ",", ",": "."}
# Past this, a short cell could stand for a number that fills the memory.
_LARGEST_EXPONENT = 5_000
_DIGITS_THAT_FLOATS_KEEP = 15
_HABITS = {
    "Left out currency signs in": CURRENCY,
    "Left out percent signs (5% is 5) in": "%",
    "Read brackets as minus signs in": r"\(",
}


def spells_number(text: pl.Series) -> pl.Series:
    """Which stripped cells are numbers under either decimal mark."""
    plain = text.cast(pl.Float64, strict=False).is_not_null()
    if plain.sum() == text.count():
        return plain
    bare = _undressed(text)
    return (plain | _fits(bare, ".") | _fits(bare, ",")).fill_null(False)


def decimal_marks(text: pl.Series) -> set[str]:
    """The marks that some cell proves: 1,5 proves the comma, and 1,234 nothing."""
    bare = _undressed(text.filter(text.str.contains("[.,]")))
    point, comma = _fits(bare, "."), _fits(bare, ",")
    proofs = {".": point & ~comma, ",": comma & ~point}
    return {mark for mark, proof in proofs.items() if proof.any()}


def ambiguous(text: pl.Series, presumes_point: bool) -> pl.Series:
    """Which cells are one number with a decimal comma, and another with a decimal point."""
    is_marked = text.str.contains("," if presumes_point else "[.,]")
    if not is_marked.any():
        return is_marked
    bare = _undressed(text)
    return is_marked & _fits(bare, ".") & _fits(bare, ",")


def plain_spelling(text: pl.Series, mark: str) -> pl.Series:
    """Stripped cells as polars spells numbers, with null for those that are none."""
    bare = _undressed(text)
    plain = bare.str.replace_all(rf"[{OTHER_MARK[mark]}]|{GROUPING}", "").str.replace(",", ".")
    is_infinite = text.str.contains(r"(?i)^[+-]?(?:inf|infinity|nan)$")
    return plain.set(~(_fits(bare, mark) | is_infinite).fill_null(True), None)


def read_numbers(cells: Cells, exact: bool, holds: str, may_be_category: bool) -> Numbers:
    text, decimals = cells.text, cells.decimals
    is_point = decimals.mark == "." or (decimals.mark is None and decimals.presumes_point)
    values = text.cast(pl.Float64, strict=False)
    if not is_point or values.null_count() > text.null_count():
        text = _respelled(cells, holds, may_be_category)
        values = text.cast(pl.Float64)
    numbers = as_numbers(values)
    if not floats_hold(values):
        numbers = _integers(text) or numbers
    if exact and numbers.values.dtype.kind == "f":
        numbers = numbers._replace(ratio=_ratio(cells, text, numbers.values))
    return without_codes(numbers, cells.options)


def as_numbers(values: pl.Series) -> Numbers:
    return cast(Numbers, from_polars(values, Use.NUMBER, exact=False))


def floats_hold(values: pl.Series) -> bool:
    """Whether no integer can have been rounded on the way to these values."""
    return all(
        not isinstance(end, float) or abs(end) < 2**53 for end in (values.min(), values.max())
    )


def without_codes(numbers: Numbers, options: ReadOptions) -> Numbers:
    """Mark as missing the numbers in na=, however they are spelled: -999.0 is -999."""
    for cell in options.na or ():
        with suppress(ValueError, OverflowError):
            code = float(cell.replace(",", "."))
            is_code = numbers.values == (int(cell) if cell.lstrip("-").isdecimal() else code)
            if is_code.any():
                missing = is_code if numbers.missing is None else is_code | numbers.missing
                ratio = numbers.ratio and numbers.ratio._replace(
                    numerators=np.where(is_code, 0, numbers.ratio.numerators)
                )
                blank = math.nan if numbers.values.dtype.kind == "f" else 0
                numbers = Numbers(np.where(is_code, blank, numbers.values), missing, None, ratio)
    return numbers


def note_decimal_commas(cells: Cells) -> None:
    if cells.options.decimal is None:
        cells.note("Read decimal commas in")


def _undressed(text: pl.Series) -> pl.Series:
    """Without currency and percent signs, and with one plain sign in front."""
    if not text.str.contains(r"[^-+.,0-9]").any():
        return text
    return (
        text.str.replace(MINUS, "-")
        .str.replace(rf"^([-+(]?){CURRENCY}\s*", "${1}")
        .str.replace(rf"\s*(?:{CURRENCY}|%)(\)?)$", "${1}")
        .str.replace(r"^\((.*)\)$", "-${1}")
    )


def _fits(bare: pl.Series, mark: str) -> pl.Series:
    return bare.str.contains(rf"^[+-]?{DIGITS[mark]}$")


def _respelled(cells: Cells, holds: str, may_be_category: bool) -> pl.Series:
    text = cells.present()
    mark = cells.decimals.mark or _mark_of_batch(cells, text)
    # Most cells need no more than this, and the full grammar is slow.
    plain = text if mark == "." else text.str.replace_many([".", ","], ["_", "."])
    is_dressed = plain.cast(pl.Float64, strict=False).is_null() & text.is_not_null()
    if is_dressed.any():
        dressed = text.filter(is_dressed)
        plain = plain.clone().scatter(is_dressed.arg_true(), plain_spelling(dressed, mark))
        if (is_stray := plain.is_null() & is_dressed).any():
            if spells_number(text.filter(is_stray))[0]:
                raise _other_mark(cells, is_stray, mark)
            raise cells.stray(is_stray, holds, may_be_category)
        thousands = {
            "Left out thousands separators in": rf"[0-9](?:[{OTHER_MARK[mark]}]|{GROUPING})[0-9]"
        }
        for note, pattern in (_HABITS | thousands).items():
            if dressed.str.contains(pattern).any():
                cells.note(note)
    if mark == "," and text.str.contains(",", literal=True).any():
        note_decimal_commas(cells)
    cells.note_missing(text)
    return plain


def _mark_of_batch(cells: Cells, text: pl.Series) -> str:
    presumes_point = cells.decimals.presumes_point
    marks = decimal_marks(text)
    if marks:
        # Where the point is presumed, other batches may have read 1.234 with it already.
        return "." if presumes_point or "." in marks else ","
    if (is_ambiguous := ambiguous(text, presumes_point)).any():
        raise SumsqError(
            f"Column {cells.name!r} is ambiguous: {cells.first(is_ambiguous)[1]}, where the mark "
            f"could be a decimal mark or a thousands separator. Name the decimal mark with "
            f"{option('decimal', '.')} or {option('decimal', ',')}."
        )
    return "."


def _other_mark(cells: Cells, is_stray: pl.Series, mark: str) -> SumsqError:
    return SumsqError(
        f"Column {cells.name!r} is read with the decimal mark {mark!r}, but "
        f"{cells.first(is_stray)[1]}. Correct the cell, or if its mark is the right one, pass "
        f"{option('decimal', OTHER_MARK[mark])}."
    )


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
