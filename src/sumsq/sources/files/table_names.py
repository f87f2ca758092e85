"""Which files of a folder or an archive hold its table, as far as their names tell."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatch

_CODEC = re.compile(r"\.(gz|bz2|xz|zstd?)$")
_DESCRIPTION = re.compile(
    r"read.?me|licen[cs]e|meta.?data|codebook|dictionary|manifest|datapackage|citation|changelog"
    r"|backup.*"
)
# Beside other tables, these are likelier logs, settings and backups; and more so in this order.
_OFTEN_STRAY = {".jsonl": 1, ".ndjson": 1, ".json": 2, ".zip": 3}
_SURELY_STRAY = 4  # a file that describes the data
# Conversions and backups, where a file of the same stem lies beside them.
_OFTEN_COPY = (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt", ".bz2", ".xz", ".zst", ".zstd")


def is_marker(path: str) -> bool:
    """Hidden files, _SUCCESS, _temporary, __MACOSX and the like, and Excel's lock files."""
    name = os.path.basename(path)
    return name.startswith((".", "_", "~$")) and name not in (".", "..")


def is_hidden_folder(name: str) -> bool:
    return is_marker(name) and "=" not in name  # a partition's key may start with anything


def is_hidden_from(pattern: str, folder: str) -> bool:
    """Whether a glob's wildcards have led into a hidden folder that it does not ask for."""
    asked = list(filter(is_marker, pattern.split(os.sep)))
    hidden = filter(is_hidden_folder, folder.split(os.sep))
    return any(not any(name == each or fnmatch(name, each) for each in asked) for name in hidden)


def without_codec(name: str) -> str:
    return _CODEC.sub("", name.lower())


def tables_among(
    paths: Sequence[str], suffixes: tuple[str, ...], is_archive: bool = False
) -> list[str]:
    named = [p for p in paths if without_codec(p).endswith(suffixes) or p.lower().endswith(".gz")]
    ranks = {path: _stray_rank(path, is_archive) for path in named}
    least = min(ranks.values(), default=0)
    tables = [path for path in named if ranks[path] == least]
    originals = {_stem(path) for path in tables if not path.lower().endswith(_OFTEN_COPY)}
    return [p for p in tables if not (p.lower().endswith(_OFTEN_COPY) and _stem(p) in originals)]


def _stray_rank(path: str, is_archive: bool) -> int:
    """The higher, the less likely that the file is one of the tables."""
    stem, suffix = os.path.splitext(os.path.basename(without_codec(path)))
    # A folder's metadata.csv may be one of its tables, whereas an archive has only one.
    if _DESCRIPTION.search(stem) if is_archive else _is_description(stem, suffix):
        return _SURELY_STRAY
    return _OFTEN_STRAY.get(suffix, 0)


def _is_description(stem: str, suffix: str) -> bool:
    return suffix in (".txt", ".json", *_OFTEN_COPY) and bool(_DESCRIPTION.fullmatch(stem))


def _stem(path: str) -> str:
    return os.path.splitext(without_codec(path))[0]
