"""What the files of Stata, SPSS and SAS share. ReadStat, which R's haven uses too, parses them.

polars-readstat is ten times as fast, but six times as large. It also takes Stata's months for days,
and loses SPSS's fractions of a second, its times past 24 hours and the labels of portable files.
"""

import codecs
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.files.failures import reading
from sumsq.sources.files.file_table import FileFormat
from sumsq.sources.files.formats.typed import Decoder, RowRange, TypedTable, share
from sumsq.sources.files.formats.value_labels import ValueLabels
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import LAYOUT_OPTIONS, ReadOptions
from sumsq.sources.reading_notes import ReadingNotes

ToTime = Callable[[pl.Series], pl.Series]  # from the numbers that are stored
_DTYPES = {"string": pl.String, "float": pl.Float32, "double": pl.Float64}  # or else integers
_CELL_WEIGHT = 4  # cells arrive as Python objects, of four times the size
_LABEL_PASS_ROWS = 1_000_000
_MOST_REREADINGS = 16


class Package(NamedTuple):
    """What sets the files of one statistics package apart."""

    reader: str  # pyreadstat's function
    to_time: Callable[[str], ToTime | None]  # for a column with this display format
    can_seek: bool = False
    takes_encoding: bool = True


class ReadStatTable(TypedTable):
    options: ReadOptions
    most_rows = 250_000  # in a slice

    def __init__(
        self, package: Package, file: File, options: ReadOptions, notes: ReadingNotes
    ) -> None:
        self.file, self._package, self.options = file, package, options
        _, self.header = self.parse(file.path, metadataonly=True)
        self.rows = self.header.number_rows
        self._to_time = {
            name: to_time
            for name, display in self.header.original_variable_types.items()
            if self._stored_type(name) != pl.String and (to_time := package.to_time(display or ""))
        }
        self._decoders: dict[str, Decoder] = {}
        schema = {name: self._series(name, []).dtype for name in self.header.column_names}
        super().__init__(file, schema, notes)

    def parse(self, source: Any, **choices: Any) -> tuple[dict[str, list[Any]], Any]:
        """The cells and the header. Every kind of missing value comes as None."""
        import pyreadstat

        read = getattr(pyreadstat, self._package.reader)
        if self.options.encoding and self._package.takes_encoding:
            choices["encoding"] = _iconv_name(self.options.encoding)
        with reading(self.file.shown, pyreadstat.ReadstatError, pyreadstat.PyreadstatError):
            try:
                return read(
                    source, output_format="dict", disable_datetime_conversion=True, **choices
                )
            except (UnicodeError, pyreadstat.ReadstatError) as error:
                if "character set" in str(error):
                    raise SumsqError(
                        f"The encoding of {self.file.shown} is not one that this system converts. "
                        f"Name a near one, as in {self.options.remedy(encoding='cp1252')}."
                    ) from error
                if not isinstance(error, UnicodeError) and "encoding" not in str(error):
                    raise
                raise SumsqError(
                    f"The text in {self.file.shown} is not in the encoding that was expected. "
                    f"Name the right one, as in {self.options.remedy(encoding='cp1252')}."
                ) from error

    def cells(self, names: Sequence[str], start: int, rows: int) -> dict[str, list[Any]]:
        return self.parse(self.file.path, usecols=list(names), row_offset=start, row_limit=rows)[0]

    def ranges(self, names: Sequence[str], step: int) -> Iterator[RowRange]:
        """Loaded here, and not by the parts: ReadStat holds Python's lock."""
        start, size = 0, self.file.size()
        while self.rows is None or start < self.rows:
            rows = max(min(step // _CELL_WEIGHT, self.most_rows), 1)
            if not self._package.can_seek:
                # Earlier rows are read to be skipped. Longer slices keep that cost linear.
                rows = max(rows, start // _MOST_REREADINGS)
            cells = self.cells(names, start, rows)
            frame = pl.DataFrame([self._series(name, cells.pop(name)) for name in names])
            stop = start + frame.height
            if frame.height:
                yield RowRange(start, share(size, self.rows or 0, start, stop), frame.clone)
            if frame.height < rows and stop < (self.rows or 0):
                raise SumsqError(f"{self.file.shown} is cut off or corrupt. Copy it again.")
            if frame.height < rows:
                return
            start = stop

    def decoder(self, name: str) -> Decoder | None:
        if name in self._to_time:
            return None
        if name not in self._decoders and (labels := self._labels(name)):
            column = (rows.load().to_series() for rows in self.ranges([name], _LABEL_PASS_ROWS))
            self._decoders[name] = ValueLabels.of(labels, column, self.options)
        return self._decoders.get(name)

    def has_type(self, name: str) -> bool:
        return super().has_type(name) and self.decoder(name) is None  # labels replace their codes

    def _labels(self, name: str) -> dict[Any, str]:
        """By code. Those of Stata's missing values, whose codes are letters, are left out."""
        is_text = self._stored_type(name) == pl.String
        labels = self.header.variable_value_labels.get(name, {})
        return {
            code: label.strip()
            for code, label in labels.items()
            if isinstance(code, str) == is_text and label and label.strip()
        }

    def _stored_type(self, name: str) -> type[pl.DataType]:
        return _DTYPES.get(self.header.readstat_variable_types[name], pl.Int64)

    def _series(self, name: str, cells: list[Any]) -> pl.Series:
        series = pl.Series(cells, dtype=self._stored_type(name))
        na = self.options.missing_in(name)
        missing = [code for code, label in self._labels(name).items() if label in na]
        if series.dtype == pl.String:  # these packages have no missing text but the empty one
            series = series.replace([*{"", *na, *missing}], None)
        elif na:
            missing += pl.Series(na).cast(pl.Float64, strict=False).drop_nulls().to_list()
            codes = pl.Series(missing, dtype=pl.Float64).implode()
            series = series.set(series.cast(pl.Float64).is_in(codes).fill_null(False), None)
        if name in self._to_time:
            series = self._times(name, series.cast(pl.Float64))
        return series.alias(name)

    def _times(self, name: str, numbers: pl.Series) -> pl.Series:
        # Past the range of its times, polars either fails or gives null.
        with suppress(pl.exceptions.InvalidOperationError):
            times = self._to_time[name](numbers)
            if times.null_count() == numbers.null_count():
                return times
        display = self.header.original_variable_types[name]
        raise SumsqError(
            f"Column {name!r} of {self.file.shown} has the format {display}, but its numbers are "
            "too large for such times. Correct the format, and save the file again."
        )


def _iconv_name(encoding: str) -> str:
    """ReadStat converts with iconv, which spells some of Python's names otherwise."""
    name = codecs.lookup(encoding).name
    return "macintosh" if name == "mac-roman" else name.replace("_", "-")


def package_format(
    package: Package,
    suffixes: tuple[str, ...],
    recognises: Callable[[bytes], bool],
    table: type[ReadStatTable] = ReadStatTable,
) -> FileFormat:
    return FileFormat(
        suffixes=suffixes,
        recognises=lambda start, file: recognises(start),
        open=partial(table, package),
        unused_options=LAYOUT_OPTIONS,
    )


def dates_from(epoch: date, days: pl.Series) -> pl.Series:
    return (days.floor() + _days_since_1970(epoch)).cast(pl.Int32).cast(pl.Date)


def times_from(epoch: date, seconds: pl.Series) -> pl.Series:
    return _microseconds(seconds + 86_400 * _days_since_1970(epoch)).cast(pl.Datetime("us"))


def durations(seconds: pl.Series) -> pl.Series:
    return _microseconds(seconds).cast(pl.Duration("us"))


def _microseconds(seconds: pl.Series) -> pl.Series:
    return (seconds * 1e6).round().cast(pl.Int64)


def _days_since_1970(epoch: date) -> int:
    return (epoch - date(1970, 1, 1)).days
