"""JSON values as typed columns. A type is chosen from every cell, never from the first few."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import ReadOptions


def parse_json(text: bytes, file: File, options: ReadOptions, lines_before: int = 0) -> Any:
    encoding = options.other_encoding
    try:
        return json.loads(text.decode(encoding) if encoding else text)
    except UnicodeError:
        raise SumsqError(
            f"The text in {file.shown} is not {encoding or 'UTF-8'}. Name its encoding, as in "
            f"{options.remedy(encoding='cp1252')}."
        ) from None
    except json.JSONDecodeError as error:
        raise SumsqError(
            f"Line {lines_before + error.lineno} of {file.shown} is not valid JSON ({error.msg}, "
            f"at character {error.colno}). Correct it, or export the file again."
        ) from None
    except (RecursionError, ValueError):
        raise SumsqError(
            f"{file.shown} has values nested too deep, or a number too long, to be a table."
        ) from None


def columns_of(records: Sequence[Mapping[str, Any]]) -> list[pl.Series]:
    names = dict.fromkeys(chain.from_iterable(records))
    return [series_of(name, [record.get(name) for record in records]) for name in names]


def series_of(name: str, cells: Sequence[Any]) -> pl.Series:
    types = set(map(type, cells)) - {type(None)}
    if types == {dict}:
        fields = columns_of([cell or {} for cell in cells])
        return (
            pl.DataFrame(fields).to_struct(name) if fields else pl.Series(name, [None] * len(cells))
        )
    if types == {list}:  # of no use in a model, but as text
        return pl.Series(
            name, [cell and list(map(str, cell)) for cell in cells], pl.List(pl.String)
        )
    if len(types) < 2 and int not in types:
        return pl.Series(name, cells)
    if types <= {bool, int, float}:
        largest = max((abs(cell) for cell in cells if type(cell) is int), default=0)
        if largest < 2**127:
            integers = pl.Int64 if largest < 2**63 else pl.Int128
            return pl.Series(name, cells, pl.Float64 if float in types else integers)
    return pl.Series(name, list(map(_as_text, cells)), pl.String)


def _as_text(cell: Any) -> str | None:
    if cell is None or cell != cell:  # NaN is how Python writes pandas' gaps among words
        return None
    return cell if isinstance(cell, str) else json.dumps(cell)


def with_fields(columns: Iterable[pl.Series]) -> Iterator[pl.Series]:
    """Each column, and after one of records their fields, under names such as "address.city"."""
    for column in columns:
        yield column
        if column.dtype == pl.Struct:
            fields = column.alias("").struct.unnest()
            yield from with_fields(field.alias(f"{column.name}.{field.name}") for field in fields)


def common_dtype(dtypes: Collection[pl.DataType]) -> pl.DataType:
    """The type that holds the cells of all these without loss."""
    known = [dtype for dtype in dtypes if dtype != pl.Null]
    if len({dtype.base_type() for dtype in known}) < 2:
        return known[0] if known else pl.Null()
    if not all(dtype.is_numeric() or dtype == pl.Boolean for dtype in known):
        return pl.String()
    return pl.Float64() if pl.Float64 in known else pl.Int128()
