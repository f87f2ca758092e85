"""Files as people save them: text, workbooks, and the formats of other programs."""

import os
from collections.abc import Iterable, Mapping

from sumsq.sources.files.read_options import ReadOptions
from sumsq.sources.files.source import Files

Path = str | os.PathLike[str]
Missing = str | float | Iterable[str | float]


def read(
    path: Path | Iterable[Path],
    *,
    encoding: str | None = None,
    sheet: str | int | None = None,
    range: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    percent: str | None = None,
    date_format: str | Iterable[str] | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    totals: str | None = None,
    fill: bool | None = None,
    na: Missing | None = None,
    na_in: Mapping[str, Missing] | None = None,
    numbers: str | Iterable[str] | None = None,
    keep_empty_rows: bool = False,
) -> Files:
    """Open files as one table. But for `encoding`, options left out are worked out from them.

    path: a file, glob or folder, a list of those, or "-" for standard input.
    encoding: of text files; UTF-8 by default.
    sheet: a workbook's sheet, by name or by position from 0.
    range: the table with its header, as lines ("9:1150" or "9:") or a sheet's cells ("B3:F40").
    separator: one character, "tab", or "whitespace" for aligned columns.
    decimal: "." or ",".
    percent: "points" reads 5% as 5, and "fraction" as 0.05.
    date_format: a strftime pattern, such as "%d/%m/%Y", or a list of them.
    header: whether the table starts with a row of names.
    skip_rows, skip_footer: the number of lines above the table, and below it.
    totals: "drop" or "keep" the rows that are labelled as totals, whatever they add up to.
    fill: whether short rows end in empty cells, and long ones lose their last.
    na, na_in: cells that mean a missing value, in any column or by column.
    numbers: columns whose figures are taken as they stand, and never as dates, codes or units.
    keep_empty_rows: read a row of empty cells as missing values, rather than skip it.
    """
    given = dict(locals())
    return Files.open_with(given.pop("path"), ReadOptions(**given))
