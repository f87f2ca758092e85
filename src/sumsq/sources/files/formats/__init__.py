"""Which format a file has, by its first bytes. A new format is one entry in `FORMATS`."""

import os
import re

from sumsq.errors import SumsqError
from sumsq.sources.files import archives
from sumsq.sources.files.file_table import FileTable
from sumsq.sources.files.formats import arrow, json_document, sas, sheets, spss, stata
from sumsq.sources.files.formats.delta import DeltaLakeTable
from sumsq.sources.files.formats.unread import refuse_unread
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import TEXT_OPTIONS, ReadOptions
from sumsq.sources.files.text.delimited import TextTable
from sumsq.sources.files.text.streams import open_stream
from sumsq.sources.reading_notes import ReadingNotes

# A file that none of them recognises is read as text.
FORMATS = [
    arrow.PARQUET,
    arrow.IPC_FILE,
    arrow.IPC_STREAM,
    sheets.WORKBOOK,
    stata.DTA,
    spss.SAV,
    spss.POR,
    sas.SAS7BDAT,
    sas.XPT,
    json_document.JSON,
]

# Programs often save text under the name of a workbook.
_MAY_BE_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".zip")
_MAY_BE_TEXT_OR_WORKBOOK = (".xls", ".xlsm", ".xlsb", ".ods")
_ALSO_OF_TEXT = (".dta", ".sav", ".por", ".xpt", ".json")  # as programs misname their output
_FIRST_BYTES = 512
_MOST_LAYERS = 2  # as of a gzipped file in a zip archive


def table_suffixes() -> tuple[str, ...]:
    """The endings of the files that are taken from a folder, also when they are compressed."""
    return _format_suffixes() + _MAY_BE_TEXT + _MAY_BE_TEXT_OR_WORKBOOK


def _format_suffixes() -> tuple[str, ...]:
    return tuple(suffix for each in FORMATS for suffix in each.suffixes)


def open_table(file: File, options: ReadOptions, notes: ReadingNotes) -> FileTable:
    if os.path.isdir(file.path):
        _refuse(file, options, TEXT_OPTIONS)
        return DeltaLakeTable(file, notes)
    file, start = _innermost(file, notes)
    is_compressed = archives.is_compressed(file)
    for file_format in FORMATS:
        if file_format.recognises(start, file):
            _refuse(file, options, file_format.unused_options)
            if is_compressed and not file_format.streams:
                file = archives.spooled(file)
            return file_format.open(file, options, notes)
    may_be_text = file.name.endswith(_ALSO_OF_TEXT) and b"\0" not in start
    if file.name.endswith(_format_suffixes()) and not may_be_text:
        raise SumsqError(
            f"{file.shown} does not start as {os.path.splitext(file.name)[1]} files do, so it is "
            "corrupt or misnamed. Copy or export it again."
        )
    _refuse(file, options, ("sheet",))
    if options.columns != slice(None):
        lines = re.sub("[A-Z]", "", options.range or "")
        raise SumsqError(
            f"{file.shown} is text, so a range has only lines. Use {options.remedy(range=lines)}."
        )
    return TextTable(open_stream(file, file.size(), is_compressed, options), notes)


def _innermost(file: File, notes: ReadingNotes) -> tuple[File, bytes]:
    """The file, or the one within it that holds the table, and the first bytes of that."""
    for _ in range(_MOST_LAYERS):
        refuse_unread(file, file.read(0, _FIRST_BYTES), archives.member_names(file))
        file = archives.table_inside(file, table_suffixes(), notes)
        archives.check_unpacked_size(file)
        is_compressed = archives.is_compressed(file)
        start, _used = next(archives.unpacked(file, is_compressed, _FIRST_BYTES))
        if not start:
            raise SumsqError(f"{file.shown} is empty. Give a file with a table in it.")
        if not is_compressed:
            return file, start
        refuse_unread(file, start)
        if not archives.is_packed(start):
            return file, start
        file = archives.spooled(file)
    raise SumsqError(f"{file.shown} holds archives within archives. Unpack it first.")


def _refuse(file: File, options: ReadOptions, names: tuple[str, ...]) -> None:
    for name, value in options._asdict().items():
        if name in names and value is not None:
            raise SumsqError(
                f"{options.spelled(name)} does not apply to {file.shown}. Leave it out."
            )
