"""From what the user typed to files: globs, folders, Hive partitions and pipes."""

import glob
import os
import re
import signal
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

from sumsq.errors import SumsqError
from sumsq.sources.files.delta_folders import with_whole_tables
from sumsq.sources.files.failures import reading
from sumsq.sources.files.table_names import (
    is_hidden_folder,
    is_hidden_from,
    is_marker,
    tables_among,
    without_codec,
)
from sumsq.sources.reading_notes import ReadingNotes

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_NEVER_TABLES = {"_temporary", "_delta_log"}


class Spool:
    """What a pipe or an archive gives, in a temporary file, which lasts as long as this object."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="sumsq-")
        weakref.finalize(self, _remove, self.path, os.getpid())
        if hasattr(signal, "siginterrupt"):
            # polars' handler would resume a read that Ctrl-C stops, and a pipe may wait for ever.
            signal.siginterrupt(signal.SIGINT, True)
        with open(descriptor, "wb") as copy:
            copy.writelines(pieces)


class File(NamedTuple):
    path: str  # absolute
    typed: str  # as the user would write it
    partitions: tuple[tuple[str, str], ...] = ()
    spool: Spool | None = None
    member: str | None = None  # what to read of a zip archive
    inner_name: str | None = None  # in the archive that it came from
    expansion: float = 1.0  # its size over that archive's

    @property
    def name(self) -> str:
        """In lower case and without .gz or the like, for what its suffix tells."""
        return without_codec(self.inner_name or self.typed)

    @property
    def shown(self) -> str:
        return "standard input" if self.typed == "-" else repr(self.typed)

    def stamp(self) -> tuple[int, int] | None:
        """Size and time of change, or None once the file is gone."""
        with suppress(OSError):
            inner = _files_in(self.path) if os.path.isdir(self.path) else []
            changed = os.stat(os.path.join(self.path, "_delta_log") if inner else self.path)
            return sum(map(os.path.getsize, inner)) or changed.st_size, changed.st_mtime_ns
        return None

    def size(self) -> int:
        stamp = self.stamp()
        return stamp[0] if stamp else 0

    def read(self, start: int, stop: int) -> bytes:
        with reading(self.shown), open(self.path, "rb") as stream:
            stream.seek(start)
            return stream.read(stop - start)


def find_files(paths: Any, suffixes: tuple[str, ...], notes: ReadingNotes) -> list[File]:
    """Folders give the files whose names end in one of the `suffixes`."""
    is_list = isinstance(paths, Iterable) and not isinstance(paths, str | bytes | os.PathLike)
    typed = [_as_text(path) for path in (paths if is_list else [paths])]
    if not typed:
        raise SumsqError("The list of files is empty. Give at least one path.")
    # Several paths may be a glob that the shell expanded, into these folders too.
    kept = [path for path in typed if _NEVER_TABLES.isdisjoint(path.split(os.sep))] or typed
    found = [match for path in kept for match in _matches(path, suffixes, notes)]
    is_one_file = len(typed) == 1 and found == typed
    return [_file(path, not is_one_file) for path in with_whole_tables(found, _files_in)]


def _as_text(path: Any) -> str:
    if not isinstance(path, str | bytes | os.PathLike) or "\0" in os.fsdecode(path):
        raise SumsqError(f"{path!r:.60} is not a path. Give a file, glob or folder, or a list.")
    text = os.fsdecode(path)
    return text if os.path.exists(text) else os.path.expanduser(text)


def _file(path: str, partitioned: bool) -> File:
    if path == "-" and sys.stdin is None:
        raise SumsqError("There is no standard input to read. Give a file's path in place of '-'.")
    with reading(File(path, path).shown):
        if path == "-":
            spool = Spool(_pieces(getattr(sys.stdin, "buffer", sys.stdin)))
        elif os.path.isfile(path) or os.path.isdir(path):
            return File(os.path.realpath(path), path, _partitions(path) if partitioned else ())
        else:
            with open(path, "rb") as pipe:
                spool = Spool(_pieces(pipe))
    return File(spool.path, path, spool=spool)


def _pieces(pipe: Any) -> Iterator[bytes]:
    while piece := pipe.read(1 << 16):
        yield piece.encode() if isinstance(piece, str) else piece


def _partitions(path: str) -> tuple[tuple[str, str], ...]:
    folders = os.path.normpath(path).split(os.sep)[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    values = {unquote(key): unquote(value).replace(_NULL_PARTITION, "") for key, value in pairs}
    return tuple(values.items())


def _matches(path: str, suffixes: tuple[str, ...], notes: ReadingNotes) -> list[str]:
    is_folder = os.path.isdir(path)
    if path == "-" or (os.path.exists(path) and not is_folder):
        return [path]
    found: set[str] = set()
    for match in [path] if is_folder else glob.glob(path, recursive=True):
        if is_hidden_from(path, match if os.path.isdir(match) else os.path.dirname(match)):
            continue
        if os.path.isdir(match):
            found.update(_tables_in(match, suffixes, notes))
        elif not is_marker(match) or tables_among([match], suffixes):
            found.add(match)
    if found:
        return sorted(found, key=_natural_order)
    if is_folder:
        raise SumsqError(f"The folder {path!r} has no CSV, Parquet or other table file in it.")
    if re.search(r"[*?[]", path):
        raise SumsqError(f"No file matches {path!r:.200}. Check the pattern and the folder.")
    raise SumsqError(f"There is no file {path!r:.200}. {_hint(path)}")


def _hint(path: str) -> str:
    import difflib

    if "://" in path:
        return "Download it first: only local files are read."
    folder, name = os.path.split(path)
    with suppress(OSError):
        for close in difflib.get_close_matches(name[:255], os.listdir(folder or "."), 1, 0.75):
            return f"Did you mean {os.path.join(folder, close)!r}?"
    return "Check the name and the folder."


def _tables_in(root: str, suffixes: tuple[str, ...], notes: ReadingNotes) -> list[str]:
    paths = _files_in(root, whole_tables=True)
    tables = {*tables_among(paths, suffixes), *filter(os.path.isdir, paths)}
    for path in set(paths) - tables:
        notes.add("Left out", path, ": not named as a table, or not as the others are.")
    return list(tables)


def _files_in(root: str, whole_tables: bool = False) -> list[str]:
    """At any depth. With `whole_tables`, the folder of a Delta Lake table counts as a file."""

    def refuse(error: OSError) -> None:
        with reading(repr(error.filename)):
            raise error

    paths = []
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        if whole_tables and "_delta_log" in folders:
            paths.append(folder)
            folders.clear()
            continue
        folders[:] = [name for name in folders if not is_hidden_folder(name)]
        paths += [os.path.join(folder, name) for name in names if not is_marker(name)]
    return paths


def _natural_order(path: str) -> tuple[list[Any], str]:
    """Puts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], path


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's file alone
        with suppress(OSError):
            os.remove(path)
