"""Tables for other programs to read, as CSV or Parquet, written a batch at a time."""

import io
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from sumsq.cli.output import standard_output
from sumsq.cli.text_types import with_plain_type
from sumsq.errors import SumsqError
from sumsq.sources.output_frames import make_table
from sumsq.writing import cannot_write, replacing

_ROWS_AT_ONCE = 125_000
_RISKY = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$"


def table_format(output: str | None) -> str:
    """By the ending of the name. None is standard output."""
    suffix = os.path.splitext(output or "")[1].lower()
    if suffix not in ("", ".csv", ".txt", ".parquet"):
        raise SumsqError(f"Cannot write {suffix} files. End the name in .csv or .parquet.")
    return "parquet" if suffix == ".parquet" else "csv"


def frames_of(columns: Sequence[Any], nan_as_null: bool) -> Iterator[pl.DataFrame]:
    """Named by position, since polars takes some names for patterns.

    A column that is a polars series already stays as it is.
    """
    named = {str(place): column for place, column in enumerate(columns)}
    others = {name: each for name, each in named.items() if not isinstance(each, pl.Series)}
    made = make_table(others, "polars").cast({pl.Null: pl.String})
    if nan_as_null:
        made = made.fill_nan(None)
    frame = pl.DataFrame({name: made[name] if name in others else named[name] for name in named})
    return frame.iter_slices(_ROWS_AT_ONCE) if frame.height else iter([frame])


def write_columns(columns: Mapping[str, Any], output: str | None) -> None:
    """A table that is in memory. NaN becomes an empty cell, or null."""
    write_frames(list(columns), frames_of(list(columns.values()), nan_as_null=True), output)


def write_frames(
    names: list[str],
    frames: Iterator[pl.DataFrame],
    output: str | None,
    untyped: Collection[str] = (),
) -> None:
    """The columns named in `untyped` are the cells of a text file, which Parquet gives a type."""
    if output is None:
        with standard_output() as text:
            _write_csv(names, frames, text.buffer)
        return
    with replacing(output) as stream:
        if table_format(output) == "parquet":
            _write_parquet(names, frames, untyped, stream)
        else:
            _write_csv(names, frames, stream)


def _as_text(cells: pl.Expr) -> pl.Expr:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    risky = cells.str.contains(_RISKY) & ~cells.str.contains(_NUMBER)
    return pl.when(risky).then("'" + cells).otherwise(cells)


def _write_csv(names: list[str], frames: Iterator[pl.DataFrame], stream: BinaryIO) -> None:
    first = next(frames)  # so that an early error leaves no header behind
    for frame in chain([pl.DataFrame([names], orient="row"), first], frames):
        frame = frame.with_columns(pl.col(pl.Duration).dt.to_string("iso"))  # CSV has no such type
        texts = [name for name, dtype in frame.schema.items() if dtype == pl.String]
        safe = frame.with_columns(_as_text(pl.col(name)).alias(name) for name in texts)
        stream.write(safe.write_csv(include_header=False).encode())
    stream.flush()


def _write_parquet(
    names: list[str], frames: Iterator[pl.DataFrame], untyped: Collection[str], stream: BinaryIO
) -> None:
    """polars cannot append to a Parquet file, so the batches wait on disk and stream from there."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [
            _set_aside(frame, os.path.join(folder, f"{number}.parquet"))
            for number, frame in enumerate(frames)
        ]
        scans = [pl.scan_parquet(path, glob=False) for path in paths]
        table = pl.concat(scans, how="vertical_relaxed")  # one file's integers, another's floats
        try:
            table.collect_schema()
        except pl.exceptions.PolarsError:
            raise SumsqError(
                "A kept column has types in different files that no one Parquet column can hold. "
                "Write CSV, or predict for each file in turn."
            ) from None
        columns = [
            (with_plain_type(table, str(place)) if name in untyped else pl.nth(place)).alias(name)
            for place, name in enumerate(names)
        ]
        sink = _Sink(stream)
        table.select(columns).sink_parquet(sink)  # type: ignore[call-overload]
        if sink.failure:
            raise sink.failure


def _set_aside(frame: pl.DataFrame, path: str) -> str:
    content = io.BytesIO()
    frame.write_parquet(content, compression="lz4", statistics=False)
    try:
        Path(path).write_bytes(content.getbuffer())
    except OSError as error:
        where = f"to the temporary folder {tempfile.gettempdir()!r} (TMPDIR moves it)"
        raise cannot_write(where, error) from error
    return path


class _Sink(io.RawIOBase):
    """Keeps a failure to write from polars, which would hide its cause in an error of its own."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def write(self, content: Any) -> int:
        if self.failure is None:
            try:
                self._stream.write(content)
            except OSError as error:
                self.failure = error
        return len(content)
