"""The table in a sheet of a workbook."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import time
from itertools import islice
from typing import Any

from sumsq.errors import SumsqError, listed, unknown_name
from sumsq.sources.base import Use
from sumsq.sources.file_place import FilePlace
from sumsq.sources.files.columns.text_cells import Cells, Decimals
from sumsq.sources.files.failures import reading
from sumsq.sources.files.file_table import FileFormat
from sumsq.sources.files.formats import xlsx_details
from sumsq.sources.files.formats.sheet_cells import SEPARATOR, Sheet, rendered
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import ReadOptions
from sumsq.sources.files.text.delimited import TextTable
from sumsq.sources.files.text.streams import Stream
from sumsq.sources.reading_notes import ReadingNotes

_NUMBERS_ON_A_COVER = 2


@dataclass(frozen=True)
class _SheetStream(Stream):
    sheet: str = ""
    text: bytes = field(default=b"", repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # Parts carry their own rows; the whole sheet is rendered again only to name a place.
        return _SheetStream, (self.file, self.size, self.options, False, None, self.sheet)

    def pieces(self, length: int) -> Iterator[tuple[bytes, int]]:
        text = self.text or rendered(_load(self.file, self.sheet), self.options)
        for start in range(0, len(text), length):
            piece = text[start : start + length]
            yield piece, self.size * (start + len(piece)) // len(text)

    def place(self, line: int) -> str:
        return FilePlace.of("row", line, f"sheet {self.sheet!r} in {self.file.shown}")


class SheetTable(TextTable):
    def __init__(self, file: File, options: ReadOptions, notes: ReadingNotes) -> None:
        names, self._visible = _sheet_names(file)
        chosen = self._visible if options.sheet is None else [_named(options.sheet, names, file)]
        sheet = _first_table(file, chosen)
        others = [name for name in names if name != sheet.name]
        if others and sheet.name != options.sheet:
            after = f"; {options.spelled('sheet')} chooses among the others: {listed(others, 5)}."
            notes.add(f"Read the sheet {sheet.name!r} of", file.typed, after)
        with reading(file.shown, *xlsx_details.FAILURES):
            self._uncalculated = xlsx_details.uncalculated(file.path, sheet.name)
            self._negative_times = _negative_times(file, sheet)
        rows, width = sheet.rows, len(sheet.rows[0])
        for row, column in self._uncalculated:  # so that it counts as a column of numbers
            rows += [[""] * width for _ in range(row + 1 - len(rows))]
            if column < width:
                rows[row][column] = 0.0
        text = rendered(sheet, options)
        stream = _SheetStream(file, file.size(), options, sheet=sheet.name, text=text)
        # A "1,5" typed as text must not turn the true number 1.234 into a thousand.
        has_fractions = any(type(cell) is float and cell % 1 for row in rows for cell in row)
        super().__init__(stream, notes, SEPARATOR, Decimals() if has_fractions else None)

    def other_readings(self, name: str) -> Iterator[dict[str, Any]]:
        yield from ({"sheet": sheet} for sheet in self._visible[:20])
        yield from super().other_readings(name)

    def samples(self, name: str, use: Use = Use.AUTO, exact: bool = False) -> Iterator[Cells]:
        if place := self._first_in(name, self._uncalculated):
            raise SumsqError(
                f"The formula in column {name!r} on {place} was never calculated. "
                "Open the workbook in a spreadsheet, recalculate it and save it."
            )
        if place := self._first_in(name, self._negative_times):
            raise SumsqError(
                f"Column {name!r} has a date before 1900, or a negative time, on {place}, which "
                "cannot be read. Format the column as numbers, or save the sheet as CSV."
            )
        return super().samples(name, use, exact)

    def _first_in(self, name: str, cells: list[tuple[int, int]]) -> str | None:
        """The place of the first of these cells that is in a column of the table."""
        if rows := [row + 1 for row, column in cells if column == self._places[name]]:
            top, last = self._stream.line_at(self._parser.layout.top), self._options.lines[1]
            if inside := [row for row in rows if top <= row <= (last or row)]:
                return self._stream.place(inside[0])
        return None


WORKBOOK = FileFormat(
    suffixes=(".xlsx",),
    recognises=lambda start, file: start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")),
    open=SheetTable,
    unused_options=("separator",),
)


def _sheet_names(file: File) -> tuple[list[str], list[str]]:
    """Of the sheets that have cells, unlike charts; and of those that are visible too."""
    import python_calamine as calamine

    with reading(file.shown, calamine.CalamineError):
        found = _workbook(file).sheets_metadata
    sheets = [each for each in found if each.typ == calamine.SheetTypeEnum.WorkSheet]
    visible = [each for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible]
    return [each.name for each in sheets], [each.name for each in visible]


def _first_table(file: File, sheets: list[str]) -> Sheet:
    """The first sheet with more numbers than a cover page has, or else with anything."""
    filled = None
    for name in sheets:
        sheet = _load(file, name)
        numbers = (cell for row in sheet.rows for cell in row if not isinstance(cell, str))
        if len(list(islice(numbers, _NUMBERS_ON_A_COVER + 1))) > _NUMBERS_ON_A_COVER:
            return sheet
        if filled is None and sheet.rows:
            filled = sheet
    if filled is None:
        raise SumsqError(f"{file.shown} is empty: there is nothing on {listed(sheets)}.")
    return filled


def _negative_times(file: File, sheet: Sheet) -> list[tuple[int, int]]:
    """calamine gives a negative number in a format of dates as a time of day, without its days.

    Nor does the number tell the date: LibreOffice and XlsxWriter differ by a day before 1900.
    """
    if not any(time in map(type, row) for row in sheet.rows):
        return []
    negative = xlsx_details.negative_cells(file.path, sheet.name)
    return [(row, column) for row, column in negative if type(sheet.rows[row][column]) is time]


def _workbook(file: File) -> Any:
    import python_calamine as calamine

    # As a stream, the format is told by the contents rather than by the name.
    with open(file.path, "rb") as stream:
        return calamine.load_workbook(stream)


def _load(file: File, name: str) -> Sheet:
    import python_calamine as calamine

    what = f"the sheet {name!r} of {file.shown}"
    with reading(what, calamine.CalamineError, *xlsx_details.FAILURES):
        book = _workbook(file)
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merges = sheet.merged_cell_ranges
        except calamine.MergedCellsNotSupported:  # in ods
            sheet, merges = book.get_sheet_by_name(name, load_merged_cells=False), []
        rows = sheet.to_python(skip_empty_area=False)
        return Sheet(name, rows, merges, xlsx_details.counts_from_1904(file.path))


def _named(sheet: str | int, names: list[str], file: File) -> str:
    by_position = {str(position): name for position, name in enumerate(names)}
    spellings = by_position | {name.casefold(): name for name in names if isinstance(sheet, str)}
    if name := spellings.get(str(sheet).casefold()):
        return name
    raise SumsqError(f"In {file.shown}: {unknown_name(sheet, names, 'sheet')}")
