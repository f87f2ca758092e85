"""Files as people save them: text, gzip, workbooks, Parquet and Arrow IPC."""

import os
from collections.abc import Iterable

from sumsq.forks import require_polars
from sumsq.sources.files.read_options import checked_options
from sumsq.sources.files.source import Files

Path = str | os.PathLike[str]


def read(
    path: Path | Iterable[Path],
    *,
    encoding: str | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    na: str | float | Iterable[str | float] | None = None,
    keep_empty_rows: bool = False,
) -> Files:
    """Open files as one table. But for `encoding`, options left out are worked out from them.

    path: a file, glob or folder, a list of those, or "-" for standard input.
    encoding: of text files; UTF-8 by default.
    sheet: a workbook's sheet, by name or by position from 0.
    separator: one character, "tab", or "whitespace" for aligned columns.
    decimal: "." or ",".
    date_format: a strftime pattern, such as "%d/%m/%Y".
    header: whether the table starts with a row of names.
    skip_rows: the number of lines above the table.
    skip_footer: the number of lines below it.
    na: cells that mean a missing value.
    keep_empty_rows: read a row of empty cells as missing values, rather than skip it.
    """
    require_polars()
    options = checked_options(
        encoding, sheet, separator, decimal, date_format, header, skip_rows, skip_footer, na
    )
    return Files(path, options._replace(keep_empty_rows=bool(keep_empty_rows)))
