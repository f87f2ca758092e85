"""The table in a sheet of a workbook."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from sumsq.errors import SumsqError, listed, unknown_name
from sumsq.sources.base import Use
from sumsq.sources.files.columns.text_cells import Cells, Decimals
from sumsq.sources.files.failures import reading
from sumsq.sources.files.file_table import FileFormat
from sumsq.sources.files.formats.sheet_cells import SEPARATOR, rendered, uncalculated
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
        text = self.text or rendered(*_cells(self.file, self.sheet), self.options)
        for start in range(0, len(text), length):
            piece = text[start : start + length]
            yield piece, self.size * (start + len(piece)) // len(text)

    def place(self, line: int) -> str:
        return f"row {line} of sheet {self.sheet!r} in {self.file.shown}"


class SheetTable(TextTable):
    def __init__(self, file: File, options: ReadOptions, notes: ReadingNotes) -> None:
        import python_calamine as calamine

        with reading(file.shown, calamine.CalamineError):
            found = [
                each
                for each in _workbook(file).sheets_metadata
                if each.typ == calamine.SheetTypeEnum.WorkSheet
            ]
        self._sheets = [
            each.name for each in found if each.visible == calamine.SheetVisibleEnum.Visible
        ]
        chosen = (
            self._sheets
            if options.sheet is None
            else [_named(options.sheet, [each.name for each in found], file)]
        )
        sheet, rows, merges = _first_table(file, chosen)
        if sheet != options.sheet and (
            others := [each.name for each in found if each.name != sheet]
        ):
            after = f"; {options.spelled('sheet')} chooses among the others: {listed(others, 5)}."
            notes.add(f"Read the sheet {sheet!r} of", file.typed, after)
        with reading(file.shown, KeyError, StopIteration, SyntaxError):
            self._uncalculated = uncalculated(file.path, sheet)
        for row, column in self._uncalculated:  # so that it counts as a column of numbers
            rows += [[""] * len(rows[0]) for _ in range(row + 1 - len(rows))]
            rows[row][column : column + 1] = [0.0] * (column < len(rows[0]))
        stream = _SheetStream(
            file, file.size(), options, sheet=sheet, text=rendered(rows, merges, options)
        )
        # A "1,5" typed as text must not turn the true number 1.234 into a thousand.
        has_fractions = any(type(cell) is float and cell % 1 for row in rows for cell in row)
        super().__init__(stream, notes, SEPARATOR, Decimals() if has_fractions else None)

    def other_readings(self, name: str) -> Iterator[dict[str, Any]]:
        yield from ({"sheet": sheet} for sheet in self._sheets[:20])
        yield from super().other_readings(name)

    def samples(self, name: str, use: Use = Use.AUTO, exact: bool = False) -> Iterator[Cells]:
        if rows := [row + 1 for row, column in self._uncalculated if column == self._places[name]]:
            top, last = self._stream.line_at(self._parser.layout.top), self._options.lines[1]
            for row in (row for row in rows if top <= row <= (last or row)):
                raise SumsqError(
                    f"The formula in column {name!r} on {self._stream.place(row)} was never "
                    "calculated. Open the workbook in a spreadsheet, recalculate it and save it."
                )
        return super().samples(name, use, exact)


WORKBOOK = FileFormat(
    suffixes=(".xlsx",),
    recognises=lambda start, file: start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")),
    open=SheetTable,
    unused_options=("separator",),
)


def _first_table(file: File, sheets: list[str]) -> tuple[str, list[list[Any]], Any]:
    """The first sheet with more numbers than a cover page has, or else with anything."""
    filled = None
    for sheet in sheets:
        rows, merges = _cells(file, sheet)
        numbers = (cell for row in rows for cell in row if not isinstance(cell, str))
        if len(list(islice(numbers, _NUMBERS_ON_A_COVER + 1))) > _NUMBERS_ON_A_COVER:
            return sheet, rows, merges
        filled = filled or ((sheet, rows, merges) if rows else None)
    if filled is None:
        raise SumsqError(f"{file.shown} is empty: there is nothing on {listed(sheets)}.")
    return filled


def _workbook(file: File) -> Any:
    import python_calamine as calamine

    # As a stream, the format is told by the contents rather than by the name.
    with open(file.path, "rb") as stream:
        return calamine.load_workbook(stream)


def _cells(file: File, name: str) -> tuple[list[list[Any]], Any]:
    """The rows of a sheet, and its merged ranges."""
    import python_calamine as calamine

    with reading(f"the sheet {name!r} of {file.shown}", calamine.CalamineError):
        sheet = _workbook(file).get_sheet_by_name(name, load_merged_cells=True)
        return sheet.to_python(skip_empty_area=False), sheet.merged_cell_ranges or ()


def _named(sheet: str | int, names: list[str], file: File) -> str:
    by_position = {str(position): name for position, name in enumerate(names)}
    spellings = by_position | {name.casefold(): name for name in names if isinstance(sheet, str)}
    if name := spellings.get(str(sheet).casefold()):
        return name
    raise SumsqError(f"In {file.shown}: {unknown_name(sheet, names, 'sheet')}")
