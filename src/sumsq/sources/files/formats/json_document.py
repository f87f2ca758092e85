"""A table in a JSON document, which is read whole."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from sumsq.errors import SumsqError, listed
from sumsq.sources.base import array_names
from sumsq.sources.files.archives import is_compressed, unpacked
from sumsq.sources.files.failures import reading
from sumsq.sources.files.file_table import FileFormat
from sumsq.sources.files.formats.json_columns import columns_of, parse_json, series_of, with_fields
from sumsq.sources.files.formats.json_lines import BLOCK_BYTES, JsonLinesTable, has_lines
from sumsq.sources.files.formats.typed import RowRange, TypedTable, share
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import LAYOUT_OPTIONS, ReadOptions
from sumsq.sources.reading_notes import ReadingNotes

_SUFFIXES = (".json", ".jsonl", ".ndjson")
# A key and its colon, or rows as lists. A header such as [time],[mV] or {a},{b} is neither.
_START = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"([^"\\]|\\.)*"\s*:|\s*\[\s*\[\s*["\d-]')
_KEY = re.compile(rb'\{\s*"[^"]*"\s*:')  # as below a comment or a code fence
_BRACKET = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*[\[{]")  # also in UTF-16
_DEEPEST_TABLE = 4


class JsonTable(TypedTable):
    def __init__(self, file: File, options: ReadOptions, notes: ReadingNotes) -> None:
        text = b"".join(piece for piece, _ in unpacked(file, is_compressed(file), BLOCK_BYTES))
        document = parse_json(text, file, options)
        columns = with_fields(_table_in(document, file, notes))
        self._columns = {each.name: each for each in columns if each.dtype != pl.Struct}
        super().__init__(file, {name: each.dtype for name, each in self._columns.items()}, notes)
        self.options = options
        self.rows = self._height = max(map(len, self._columns.values()), default=0)
        if _has_pandas_schema(document):
            self.hide(document["schema"].get("primaryKey") or [])

    def ranges(self, names: Sequence[str], step: int) -> Iterator[RowRange]:
        frame = pl.DataFrame([self._columns[name] for name in names])
        for start in range(0, self._height, step):
            rows = frame.slice(start, step)
            size = share(self.file.size(), self._height, start, start + rows.height)
            yield RowRange(start, size, rows.clone)


def _has_pandas_schema(document: Any) -> bool:
    """As written with orient="table"."""
    schema = document.get("schema") if isinstance(document, dict) else None
    return isinstance(schema, dict) and "pandas_version" in schema


def _table_in(document: Any, file: File, notes: ReadingNotes) -> list[pl.Series]:
    if isinstance(document, dict) and {"format", "checksum", "model"} <= document.keys():
        raise SumsqError(
            f"{file.shown} is a saved sumsq model, and not data. Open it with sumsq.load(), "
            "or give it to `sumsq predict` as the model."
        )
    if _has_pandas_schema(document):
        document = document.get("data")
    tables = dict(_tables(document, ""))
    if len(tables) > 1:  # a lone record beside a table is a link, a status or the like
        tables = {path: table for path, table in tables.items() if len(table[0]) > 1} or tables
    if len(tables) > 1:
        raise SumsqError(
            f"{file.shown} has several tables, under {listed(tables)}. Load it with json.load(), "
            "and pass one of them as a data frame."
        )
    for path, table in tables.items():
        if path:
            notes.add(f"Read the table under {path!r} in", file.typed)
        return table
    if isinstance(document, dict) and document and not _has_lists(document):
        return columns_of([document])  # one record, as in JSON Lines of one line
    raise SumsqError(
        f'{file.shown} holds no table. Give a list of records, as in [{{"x": 1}}, {{"x": 2}}], '
        'or columns of one length, as in {"x": [1, 2], "y": [3, 4]}.'
    )


def _tables(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, list[pl.Series]]]:
    """The outermost tables in a value, each with the keys that lead to it."""
    if columns := _as_table(value, is_document=not depth):
        yield path, columns
    elif isinstance(value, dict | list) and depth < _DEEPEST_TABLE:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _tables(inner, f"{path}.{key}" if path else str(key), depth + 1)


def _as_table(value: Any, is_document: bool) -> list[pl.Series] | None:
    """The comments give pandas' name for each shape."""
    if isinstance(value, list):
        if _are_all(dict, value):  # records
            return columns_of(value)
        if is_document and _are_rows(value):  # values
            has_header = _are_all(str, value[0])
            names = value[0] if has_header else array_names(len(value[0]))
            return _from_rows(names, value[has_header:])
    if not isinstance(value, dict):
        return None
    names, rows, inner = value.get("columns"), value.get("data"), list(value.values())
    if isinstance(names, list) and isinstance(rows, list) and _are_rows([names, *rows]):  # split
        return _from_rows(names, rows)
    if _are_rows(inner) and not any(_are_all(dict, cells) for cells in inner):  # list
        return [series_of(name, cells) for name, cells in value.items()]
    if is_document and _are_all(dict, inner) and not any(map(_has_lists, inner)):
        return _from_keyed(value)
    return None


def _from_keyed(table: dict[str, dict[str, Any]]) -> list[pl.Series]:
    """A record under each row's key (index), or each column's cells by those keys (columns)."""
    inner_keys = dict.fromkeys(key for cells in table.values() for key in cells)
    # Rows are numbered or dated, or else they outnumber the columns.
    if (_are_numbered(table), len(table)) > (_are_numbered(inner_keys), len(inner_keys)):
        return columns_of(list(table.values()))
    return [series_of(name, list(map(cells.get, inner_keys))) for name, cells in table.items()]


def _from_rows(names: list[Any], rows: list[list[Any]]) -> list[pl.Series] | None:
    if len(set(map(str, names))) < len(names):
        return None
    return [series_of(str(name), [row[at] for row in rows]) for at, name in enumerate(names)]


def _are_all(kind: type, values: list[Any]) -> bool:
    return set(map(type, values)) == {kind}


def _are_rows(values: list[Any]) -> bool:
    return _are_all(list, values) and len(set(map(len, values))) == 1 and bool(values[0])


def _are_numbered(keys: dict[str, Any]) -> bool:
    return all(key[:1].isdigit() for key in keys)


def _has_lists(record: dict[str, Any]) -> bool:
    return any(isinstance(value, list) for value in record.values())


def _open_json(file: File, options: ReadOptions, notes: ReadingNotes) -> TypedTable:
    kind = JsonLinesTable if has_lines(file) else JsonTable
    with reading(file.shown, UnicodeError):  # an escape for half a character
        table = kind(file, options, notes)
    if not table.names:
        raise SumsqError(f"The records in {file.shown} are empty. Give a file with a table in it.")
    return table


def _is_json(start: bytes, file: File) -> bool:
    is_named = file.name.endswith(_SUFFIXES)
    return bool(_START.match(start) or (is_named and (_BRACKET.match(start) or _KEY.search(start))))


JSON = FileFormat(
    suffixes=_SUFFIXES,
    recognises=_is_json,
    open=_open_json,
    unused_options=LAYOUT_OPTIONS,
    streams=True,
)
