"""Which format a file has, by its first bytes. A new format is one entry in `FORMATS`."""

from sumsq.errors import SumsqError
from sumsq.sources.files.file_table import FileTable
from sumsq.sources.files.formats import arrow, sheets
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import ReadOptions, option
from sumsq.sources.files.text.delimited import TextTable
from sumsq.sources.files.text.streams import open_stream
from sumsq.sources.reading_notes import ReadingNotes

# A file that none of them recognises is read as text.
FORMATS = [arrow.PARQUET, arrow.IPC_FILE, arrow.IPC_STREAM, sheets.WORKBOOK]

# Programs often save text under the name of a workbook.
_MAY_BE_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".gz")
_MAY_BE_TEXT_OR_WORKBOOK = (".xls", ".xlsm", ".xlsb", ".ods")
_GZIP = b"\x1f\x8b"
_OTHER_ARCHIVES = (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh91AY", b"7z\xbc\xaf")
_FIRST_BYTES = 64


def table_suffixes() -> tuple[str, ...]:
    """The endings of the files that are taken from a folder."""
    return _format_suffixes() + _MAY_BE_TEXT + _MAY_BE_TEXT_OR_WORKBOOK


def _format_suffixes() -> tuple[str, ...]:
    return tuple(suffix for each in FORMATS for suffix in each.suffixes)


def open_table(file: File, options: ReadOptions, notes: ReadingNotes) -> FileTable:
    start = file.read(0, _FIRST_BYTES)
    if not start:
        raise SumsqError(f"{file.shown} is empty. Give a file with a table in it.")
    name = file.typed.lower()
    if start.startswith(_OTHER_ARCHIVES) or name.endswith(".zip"):
        raise SumsqError(f"{file.shown} is an archive, and only gzip is read. Unpack it first.")
    for file_format in FORMATS:
        if file_format.recognises(start, file):
            _refuse(file, options, file_format.unused_options)
            return file_format.open(file, options, notes)
    if name.endswith(_format_suffixes()):
        suffix = file.typed[file.typed.rindex(".") :]
        raise SumsqError(
            f"{file.shown} does not start as {suffix} files do, so it is corrupt or misnamed. "
            "Copy or export it again."
        )
    _refuse(file, options, ("sheet",))
    stream = open_stream(file, file.size(), start.startswith(_GZIP), options.encoding)
    return TextTable(stream, options, notes)


def _refuse(file: File, options: ReadOptions, names: tuple[str, ...]) -> None:
    for name, value in options._asdict().items():
        if name in names and value is not None:
            raise SumsqError(f"{option(name)} does not apply to {file.shown}. Leave it out.")
