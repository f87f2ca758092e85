"""From what the user typed to files: globs, folders, Hive partitions and pipes."""

import difflib
import glob
import os
import re
import shutil
import signal
import stat
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

from sumsq.errors import SumsqError
from sumsq.sources.files.failures import reading
from sumsq.sources.reading_notes import ReadingNotes

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Spool:
    """A pipe's contents in a temporary file, which lasts as long as this object."""

    def __init__(self, pipe: IO[Any]) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="sumsq-")
        weakref.finalize(self, _remove, self.path, os.getpid())
        if hasattr(signal, "siginterrupt"):
            # polars' handler would resume a read that Ctrl-C stops, and a pipe may wait for ever.
            signal.siginterrupt(signal.SIGINT, True)
        with open(descriptor, "wb") as copy:
            if isinstance(pipe.read(0), str):
                copy.writelines(line.encode() for line in pipe)
            else:
                shutil.copyfileobj(pipe, copy)


class File(NamedTuple):
    path: str  # absolute
    typed: str  # as the user would write it
    partitions: tuple[tuple[str, str], ...] = ()
    spool: Spool | None = None

    @property
    def shown(self) -> str:
        return "standard input" if self.typed == "-" else repr(self.typed)

    def stamp(self) -> tuple[int, int] | None:
        """Size and time of change, or None once the file is gone."""
        with suppress(OSError):
            status = os.stat(self.path)
            return status.st_size, status.st_mtime_ns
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
    files = []
    for path in typed:
        if path == "-":
            files.append(_standard_input())
        elif os.path.isdir(path) or not os.path.exists(path):
            files += [_file(match, partitioned=True) for match in _matches(path, suffixes, notes)]
        else:
            # Several paths may be a glob that the shell expanded.
            files.append(_file(path, partitioned=len(typed) > 1))
    return files


def _as_text(path: Any) -> str:
    if not isinstance(path, str | bytes | os.PathLike) or "\0" in os.fsdecode(path):
        raise SumsqError(f"{path!r:.60} is not a path. Give a file, glob or folder, or a list.")
    text = os.fsdecode(path)
    return text if os.path.exists(text) else os.path.expanduser(text)


def _standard_input() -> File:
    if sys.stdin is None:
        raise SumsqError("There is no standard input to read. Give a file's path in place of '-'.")
    with reading("standard input"):
        spool = Spool(getattr(sys.stdin, "buffer", sys.stdin))
    return File(spool.path, "-", spool=spool)


def _file(path: str, partitioned: bool) -> File:
    with reading(repr(path)):
        if stat.S_ISREG(os.stat(path).st_mode):
            return File(os.path.realpath(path), path, _partitions(path) if partitioned else ())
        with open(path, "rb") as pipe:
            spool = Spool(pipe)
    return File(spool.path, path, spool=spool)


def _partitions(path: str) -> tuple[tuple[str, str], ...]:
    folders = os.path.normpath(path).split(os.sep)[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    values = {unquote(key): unquote(value).replace(_NULL_PARTITION, "") for key, value in pairs}
    return tuple(values.items())


def _matches(path: str, suffixes: tuple[str, ...], notes: ReadingNotes) -> list[str]:
    is_folder = os.path.isdir(path)
    found: set[str] = set()
    for match in [path] if is_folder else glob.glob(path, recursive=True):
        if os.path.isdir(match):
            found.update(_tables_in(match, suffixes, notes))
        elif not _is_marker(match) or match.lower().endswith(suffixes):
            found.add(match)
    if found:
        return sorted(found, key=_natural_order)
    if is_folder:
        raise SumsqError(f"The folder {path!r} has no CSV, Parquet, Arrow or xlsx file in it.")
    if re.search(r"[*?[]", path):
        raise SumsqError(f"No file matches {path!r:.200}. Check the pattern and the folder.")
    raise SumsqError(f"There is no file {path!r:.200}. {_hint(path)}")


def _hint(path: str) -> str:
    if "://" in path:
        return "Download it first: only local files are read."
    folder, name = os.path.split(path)
    with suppress(OSError):
        for close in difflib.get_close_matches(name[:255], os.listdir(folder or "."), 1, 0.75):
            return f"Did you mean {os.path.join(folder, close)!r}?"
    return "Check the name and the folder."


def _tables_in(root: str, suffixes: tuple[str, ...], notes: ReadingNotes) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        with reading(repr(error.filename)):
            raise error

    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if "=" in name or not _is_marker(name)]
        for path in (os.path.join(folder, name) for name in names if not _is_marker(name)):
            if path.lower().endswith(suffixes):
                yield path
            else:
                notes.add("Left out", path, ": not named as a table.")


def _is_marker(path: str) -> bool:
    """Hidden files, _SUCCESS and the like, and Excel's lock files."""
    return os.path.basename(path).startswith((".", "_", "~$"))


def _natural_order(path: str) -> tuple[list[Any], str]:
    """Puts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], path


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's file alone
        with suppress(OSError):
            os.remove(path)
