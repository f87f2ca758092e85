"""JSON Lines: a record on each line. A first pass finds every key and its type."""

import codecs
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.files.archives import is_compressed, unpacked
from sumsq.sources.files.failures import POLARS_FAILURES
from sumsq.sources.files.formats.json_columns import (
    columns_of,
    common_dtype,
    parse_json,
    with_fields,
)
from sumsq.sources.files.formats.typed import RowRange, TypedTable, as_text
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import ReadOptions
from sumsq.sources.reading_notes import ReadingNotes

BLOCK_BYTES = 4 << 20


class _Lines(NamedTuple):
    file: File
    options: ReadOptions
    text: bytes
    lines_before: int
    size: int  # their share of the bytes on disk

    def parse(self, schema: pl.Schema | None = None) -> pl.DataFrame:
        """A `schema` saves time, and must have come from all of these lines."""
        if not self.options.other_encoding:
            with suppress(*POLARS_FAILURES):
                return pl.read_ndjson(self.text, schema=schema, infer_schema_length=None)
        # Python's parser is slower, but takes NaN and any mix of types, and names a faulty line.
        records = []
        for before, line in enumerate(self.text.splitlines(), self.lines_before):
            if line.strip():
                records.append(parse_json(line, self.file, self.options, before))
                if not isinstance(records[-1], dict):
                    raise SumsqError(
                        f"Line {before + 1} of {self.file.shown} is not a record such as "
                        '{"x": 1}. Correct or remove it.'
                    )
        return pl.DataFrame(columns_of(records))

    def load(self, own: pl.Schema, wanted: Mapping[str, pl.DataType]) -> pl.DataFrame:
        frame = self.parse(own)
        found = {column.name: column for column in with_fields(frame)}
        absent = pl.repeat(None, frame.height, eager=True)
        return pl.DataFrame(
            {name: _converted(found.get(name, absent), dtype) for name, dtype in wanted.items()}
        )


class JsonLinesTable(TypedTable):
    options: ReadOptions

    def __init__(self, file: File, options: ReadOptions, notes: ReadingNotes) -> None:
        self.file, self.options = file, options
        self._shapes: list[tuple[int, pl.Schema]] = []  # of each block
        own = pl.Schema()
        dtypes = defaultdict[str, set[pl.DataType]](set)
        for block in self._blocks():
            frame = block.parse()
            own = own if frame.schema == own else frame.schema  # blocks that agree share one
            self._shapes.append((frame.height, own))
            for column in with_fields(frame):
                dtypes[column.name].add(column.dtype)
        schema = {name: common_dtype(each) for name, each in dtypes.items()}
        super().__init__(
            file, {n: dtype for n, dtype in schema.items() if dtype != pl.Struct}, notes
        )
        self.rows = sum(height for height, _ in self._shapes)

    def ranges(self, names: Sequence[str], step: int) -> Iterator[RowRange]:
        schema, start = {name: self.schema[name] for name in names}, 0
        for block, (height, own) in zip(self._blocks(), self._shapes, strict=False):
            if height:
                yield RowRange(start, block.size, partial(block.load, own, schema))
            start += height

    def _blocks(self) -> Iterator[_Lines]:
        rest, lines, counted = b"", 0, 0
        for piece, used in unpacked(self.file, is_compressed(self.file), BLOCK_BYTES):
            text = (rest + piece).removeprefix(codecs.BOM_UTF8)
            end = text.rfind(b"\n") + 1 if len(piece) == BLOCK_BYTES else len(text)
            text, rest = text[:end], text[end:]
            if text.strip():
                yield _Lines(self.file, self.options, text, lines, used - counted)
                counted = used
            lines += text.count(b"\n")


def has_lines(file: File) -> bool:
    """Whether the first line is a whole record, with more to follow."""
    start, _ = next(unpacked(file, is_compressed(file), BLOCK_BYTES))
    first, _, rest = start.strip().partition(b"\n")
    with suppress(ValueError, RecursionError):
        return bool(rest) and isinstance(json.loads(first.decode("utf-8-sig", "replace")), dict)
    return False


def _converted(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    column = column.alias("")
    if dtype == pl.String:
        return as_text(column)
    return column if column.dtype.is_nested() else column.cast(dtype)
