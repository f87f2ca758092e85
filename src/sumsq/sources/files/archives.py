"""Compressed files, and zip archives of one table."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO

from sumsq.errors import SumsqError, listed
from sumsq.limits import UNPACKED_BYTES, UNPACKED_RATIO
from sumsq.sources.files.failures import reading
from sumsq.sources.files.paths import File, Spool
from sumsq.sources.files.table_names import is_marker, tables_among, without_codec
from sumsq.sources.reading_notes import ReadingNotes

_CODECS = {  # by a pattern for the first bytes
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9](1AY&SY|\x17rE8P)": "bzip2",
    rb"\xfd7zXZ\0": "xz",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zstd",
}
_ZIP = (b"PK\3\4", b"PK\5\6")
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_MARK_BYTES = 10
_PIECE_BYTES = 1 << 20
_READ_AHEAD = 1 << 18  # more than a decompressor reads before it has need


def is_compressed(file: File) -> bool:
    return file.member is not None or _codec(file.read(0, _MARK_BYTES)) is not None


def is_packed(start: bytes) -> bool:
    """Whether these are the first bytes of a compressed file, a zip archive or a workbook."""
    return start.startswith(_ZIP) or _codec(start) is not None


def _codec(start: bytes) -> str | None:
    return next((codec for mark, codec in _CODECS.items() if re.match(mark, start)), None)


def unpacked(file: File, is_compressed: bool, length: int) -> Iterator[tuple[bytes, int]]:
    """The contents in pieces, each with the bytes of the file that are used up so far."""
    failures = _failures() if is_compressed else ()
    with reading(file.shown, *failures), open(file.path, "rb") as raw:
        stream, done = _unpacking(file, raw) if is_compressed else raw, 0
        while True:
            with reading(f"{file.shown} past byte {raw.tell():,}", *failures):
                piece = stream.read(length)
            done += len(piece)
            _require_within_limit(file, done, raw.tell())
            yield piece, raw.tell()
            if not piece:
                return


def _failures() -> tuple[type[Exception], ...]:
    from sumsq.sources.files.decompression import FAILURES

    return (*FAILURES, zipfile.BadZipFile)


def _unpacking(file: File, raw: IO[bytes]) -> IO[bytes]:
    from sumsq.sources.files.decompression import OPENERS

    if file.member is None:
        codec = _codec(file.read(0, _MARK_BYTES))
        return OPENERS[codec](raw) if codec else raw
    try:
        return zipfile.ZipFile(raw).open(file.member)
    except (RuntimeError, KeyError) as error:  # a password, a rare method, or a changed archive
        raise SumsqError(f"Cannot open {file.shown} ({error}). Unpack it first.") from error


def _require_within_limit(file: File, size: int, packed_size: int) -> None:
    if size > max(UNPACKED_BYTES, UNPACKED_RATIO * packed_size / file.expansion):
        raise SumsqError(
            f"{file.shown} unpacks to over {UNPACKED_BYTES >> 20} MB and over {UNPACKED_RATIO} "
            "times its size, which is the limit. If you trust it, unpack it yourself, or save its "
            "table as CSV."
        )


def check_unpacked_size(file: File) -> None:
    """Refuse a file past the limit now, which takes far less time than parsing up to there."""
    if file.member is None and is_compressed(file):
        done = 0
        for piece, used in unpacked(file, True, _PIECE_BYTES):
            done += len(piece)
            if (used - _READ_AHEAD) * UNPACKED_RATIO > done * file.expansion:
                break  # it starts as ordinary data does
    # A zip archive, as a workbook is too, declares its sizes.
    members = [each for each in _members(file) if file.member in (None, each.filename)]
    packed_size = sum(each.compress_size for each in members)
    _require_within_limit(file, sum(each.file_size for each in members), packed_size)


def _members(file: File) -> list[zipfile.ZipInfo]:
    if not file.read(0, 4).startswith(_ZIP):
        return []
    with (
        reading(file.shown, *_failures(), ValueError, NotImplementedError),
        zipfile.ZipFile(file.path) as archive,
    ):
        return archive.infolist()


def member_names(file: File) -> list[str]:
    return [member.filename for member in _members(file) if not member.is_dir()]


def table_inside(file: File, suffixes: tuple[str, ...], notes: ReadingNotes) -> File:
    """For a zip archive that is not a workbook, its one table. Any other file is left as it is."""
    members = member_names(file)
    if not file.read(0, 4).startswith(_ZIP) or _WORKBOOK_PARTS.intersection(members):
        return file
    names = [name for name in members if not any(map(is_marker, name.split("/")))]
    tables = tables_among(names, suffixes, is_archive=True) if len(names) > 1 else names
    if len(tables) != 1:
        found = f"several tables: {listed(tables)}" if tables else f"no table: {listed(names)}"
        raise SumsqError(
            f"The archive {file.shown} holds {found if names else 'nothing'}. Unpack it, and give "
            "one file, or a folder of files with the same columns."
        )
    for name in set(names) - set(tables):
        if without_codec(name).endswith(suffixes):
            notes.add(f"Read {tables[0]!r} in {file.shown}, and left out", name)
    return file._replace(member=tables[0], inner_name=tables[0])


def spooled(file: File) -> File:
    """The contents in a temporary file, for formats that are not read from start to end."""
    with reading(file.shown):
        spool = Spool(piece for piece, _ in unpacked(file, True, _PIECE_BYTES))
    copy = file._replace(path=spool.path, spool=spool, member=None)
    return copy._replace(expansion=file.expansion * max(copy.size() / file.size(), 1))
