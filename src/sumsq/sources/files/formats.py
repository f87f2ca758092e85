"""Which kind of file this is, by its first bytes."""

import re

from sumsq.errors import SumsqError
from sumsq.sources.files.notes import Notes
from sumsq.sources.files.options import Options, option
from sumsq.sources.files.paths import File
from sumsq.sources.files.sheets import open_sheet
from sumsq.sources.files.streams import open_stream
from sumsq.sources.files.table import Table
from sumsq.sources.files.text import TextTable
from sumsq.sources.files.typed import TypedTable, scan_ipc, scan_ipc_stream, scan_parquet

_SCANS = {b"PAR1\x15": scan_parquet, b"ARROW1\0": scan_ipc, b"\xff\xff\xff\xff": scan_ipc_stream}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_GZIP = b"\x1f\x8b"
_OTHER_ARCHIVES = (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh91AY", b"7z\xbc\xaf")
_NOT_TEXT = re.compile(r"\.(parquet|parq|pq|arrows?|ipc|feather|xlsx)$", re.I)
_TEXT_OPTIONS = [name for name in Options._fields if name not in ("encoding", "keep_empty_rows")]


def open_table(file: File, options: Options, notes: Notes) -> Table:
    start = file.read(0, 8)
    if not start:
        raise SumsqError(f"{file.shown} is empty. Give a file with a table in it.")
    size = (file.stamp() or (0, 0))[0]
    suffix = _NOT_TEXT.search(file.typed)
    for magic, scan in _SCANS.items():
        if start.startswith(magic) or (scan is scan_parquet and suffix and start[:4] == b"PAR1"):
            _refuse(file, options, _TEXT_OPTIONS)
            return TypedTable(file, size, scan)
    if start.startswith(_OTHER_ARCHIVES) or file.typed.lower().endswith(".zip"):
        raise SumsqError(f"{file.shown} is an archive, and only gzip is read. Unpack it first.")
    if start.startswith(_WORKBOOKS):
        _refuse(file, options, ["separator"])
        return open_sheet(file, size, options, notes)
    if suffix:
        raise SumsqError(
            f"{file.shown} does not start as {suffix[0]} files do, so it is corrupt or misnamed. "
            "Copy or export it again."
        )
    _refuse(file, options, ["sheet"])
    stream = open_stream(file, size, start.startswith(_GZIP), options.encoding)
    return TextTable(stream, options, notes)


def _refuse(file: File, options: Options, names: list[str]) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise SumsqError(f"{option(name)} does not apply to {file.shown}. Leave it out.")
