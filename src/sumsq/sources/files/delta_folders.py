"""Telling where a folder, a glob or a list of files reaches into a Delta Lake table."""

import functools
import glob
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from sumsq.errors import SumsqError

_OWN_FILES = (".parquet", ".bin")  # rows, and deletion vectors


def with_whole_tables(paths: Sequence[str], files_in: Callable[[str], Iterable[str]]) -> list[str]:
    """The paths, with each table's folder in place of its files, of which none may be lacking."""

    @functools.cache
    def table_of(folder: str) -> str | None:
        if os.path.isdir(os.path.join(folder, "_delta_log")):
            return folder
        _refuse_other_versioned(folder)
        parent = os.path.dirname(folder)
        return None if parent == folder else table_of(parent)

    kept, taken = [], defaultdict[str, set[str]](set)
    for path in paths:
        absolute = os.path.abspath(path)
        start = os.path.dirname(absolute) if path.endswith(_OWN_FILES) else absolute
        table = table_of(start) if os.path.isdir(start) else None
        if table is None:
            kept.append(path)
            continue
        if table not in taken:
            kept.append(table if os.path.isabs(path) else os.path.relpath(table))
        taken[table].add(absolute)
    for table, files in taken.items():
        if table not in files and any(p.endswith(".parquet") for p in {*files_in(table)} - files):
            raise SumsqError(
                f"{min(files)!r} is part of a Delta Lake table, whose files may hold rows that "
                f"were deleted. Give its whole folder, {table!r}, or for some of its rows "
                f"polars.scan_delta({table!r}).filter(...)."
            )
    return kept


def _refuse_other_versioned(folder: str) -> None:
    """Iceberg and Hudi also keep the files of earlier versions."""
    if glob.glob("metadata/*.metadata.json", root_dir=folder):
        raise SumsqError(f"{folder!r} is an Iceberg table. Read it with polars.scan_iceberg().")
    if os.path.isdir(os.path.join(folder, ".hoodie")):
        raise SumsqError(f"{folder!r} is a Hudi table. Read it with Spark, and pass that frame.")
