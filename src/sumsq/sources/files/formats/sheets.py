"""A sheet of a workbook, rendered as text so that one set of rules finds its table."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from sumsq.errors import SumsqError, listed, unknown_name
from sumsq.sources.files.columns.text_cells import Decimals
from sumsq.sources.files.failures import reading
from sumsq.sources.files.file_table import FileFormat
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import ReadOptions, option
from sumsq.sources.files.text.delimited import TextTable
from sumsq.sources.files.text.streams import Stream
from sumsq.sources.reading_notes import ReadingNotes

_SEPARATOR = "\t"
_NUMBERS_ON_A_COVER = 2


class _Rendering(NamedTuple):
    sheet: str
    text: bytes
    has_fractions: bool
    numbers: int


@dataclass(frozen=True)
class _SheetStream(Stream):
    """One line for each row of the sheet."""

    sheet: str = ""
    decimal: str | None = None
    rendered: list[bytes] = field(default_factory=list, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # Parts carry their own rows; the whole sheet is rendered again only to name a place.
        return _SheetStream, (self.file, self.size, False, None, self.sheet, self.decimal)

    def pieces(self, length: int) -> Iterator[tuple[bytes, int]]:
        if not self.rendered:
            self.rendered.append(_render(self.file, self.sheet, self.decimal).text)
        text = self.rendered[0]
        for start in range(0, len(text), length):
            piece = text[start : start + length]
            yield piece, self.size * (start + len(piece)) // len(text)

    def place(self, line: int) -> str:
        return f"row {line + 1} of sheet {self.sheet!r} in {self.file.shown}"


def _open_sheet(file: File, options: ReadOptions, notes: ReadingNotes) -> TextTable:
    import fastexcel

    with reading(file.shown, fastexcel.FastExcelError):
        names = _workbook(file).sheet_names
    chosen = names if options.sheet is None else [_named(options.sheet, names, file)]
    sheet, text, has_fractions, _ = _first_table(file, chosen, options.decimal)
    if len(names) > 1 and sheet != options.sheet:
        others = listed([name for name in names if name != sheet], 5)
        after = f"; {option('sheet')} chooses among the others: {others}."
        notes.add(f"Read the sheet {sheet!r} of", file.typed, after)
    stream = _SheetStream(file, file.size(), sheet=sheet, decimal=options.decimal, rendered=[text])
    # A "1,5" typed as text must not turn the true number 1.234 into a thousand.
    decimal = Decimals() if has_fractions else None
    return TextTable(stream, options._replace(separator=_SEPARATOR), notes, decimal)


WORKBOOK = FileFormat(
    suffixes=(".xlsx",),
    recognises=lambda start, file: start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")),
    open=_open_sheet,
    unused_options=("separator",),
)


def _first_table(file: File, sheets: list[str], decimal: str | None) -> _Rendering:
    """The first sheet with more numbers than a cover page has, or else with anything."""
    filled = None
    for sheet in sheets:
        rendering = _render(file, sheet, decimal)
        if rendering.numbers > _NUMBERS_ON_A_COVER:
            return rendering
        filled = filled or (rendering if rendering.text.strip() else None)
    if filled is None:
        raise SumsqError(f"{file.shown} is empty: there is nothing on {listed(sheets)}.")
    return filled


def _workbook(file: File) -> Any:
    import fastexcel

    # As bytes, the format is told by the contents rather than by the name.
    with open(file.path, "rb") as stream:
        return fastexcel.read_excel(stream.read())


def _named(sheet: str | int, names: list[str], file: File) -> str:
    by_position = {str(position): name for position, name in enumerate(names)}
    spellings = by_position | {name.casefold(): name for name in names if isinstance(sheet, str)}
    if name := spellings.get(str(sheet).casefold()):
        return name
    raise SumsqError(f"In {file.shown}: {unknown_name(sheet, names, 'sheet')}")


def _render(file: File, sheet: str, decimal: str | None) -> _Rendering:
    import fastexcel

    def load(dtype: str) -> pl.DataFrame:
        return workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    with reading(f"the sheet {sheet!r} of {file.shown}", fastexcel.FastExcelError):
        workbook = _workbook(file)
        strings, floats = load("string"), load("float")
        # Only true numbers and booleans have a truth value.
        typed = load("boolean") if decimal == "," else floats
    columns, has_fractions = [], False
    for text, values, truths in zip(strings, floats, typed, strict=True):
        # As strings, numbers come rounded to nine places.
        is_rounded = (text.cast(pl.Float64, strict=False) != values).fill_null(False)
        text = values.cast(pl.String).zip_with(is_rounded, text)
        if decimal == ",":
            text = text.str.replace(".", ",", literal=True).zip_with(truths.is_not_null(), text)
        has_fractions = has_fractions or (values % 1 > 0).any()
        text = text.str.replace_all(r"[\r\n]+", " ")
        columns.append(text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}"))
    rendered = pl.DataFrame(columns).write_csv(include_header=False, separator=_SEPARATOR)
    return _Rendering(sheet, rendered.encode(), has_fractions, sum(map(pl.Series.count, floats)))
