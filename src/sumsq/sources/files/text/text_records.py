"""Records of delimited text: where they end, and their cells where polars cannot be trusted."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sumsq.sources.files.read_options import ALIGNED, GAPS

_QUOTE, _NEWLINE, _RETURN, _SPACE = b'"\n\r '
_BYTES_AT_ONCE = 2048
ALIGNED_CELL = {
    ALIGNED: re.compile(r'"((?:[^"]|"")*+)"(?![^ \t\r\n])|([^ \t\r\n]+)'),
    GAPS: re.compile(r'"((?:[^"]|"")*+)"(?![^ \t\r\n])|([^ \t\r\n]++(?: [^ \t\r\n]++)*+)'),
}


class TextRecord(NamedTuple):
    start: int  # in bytes
    stop: int
    text: str
    cells: list[str]
    broken: bool = False  # its quotes do not pair up; it is then one line, and one cell

    @property
    def is_empty(self) -> bool:
        return not any(map(str.strip, self.cells))


def split(data: bytes, separator: str, start: int = 0) -> Iterator[TextRecord]:
    """The records from an offset on. Lines are read only as they are needed."""
    taken: list[bytes] = []

    def lines(offset: int) -> Iterator[str]:
        while offset < len(data):
            stop = data.find(b"\n", offset + _BYTES_AT_ONCE) + 1 or len(data)
            for line in data[offset:stop].splitlines(keepends=True):
                taken.append(line)
                yield line.decode(errors="replace")
            offset = stop

    def record(cells: list[str] | None) -> TextRecord:
        nonlocal start
        raw = taken[0] if cells is None else b"".join(taken)
        taken.clear()
        text, first = raw.decode(errors="replace"), start
        start += len(raw)
        return TextRecord(first, start, text, [text] if cells is None else cells, cells is None)

    if pattern := ALIGNED_CELL.get(separator):
        for found in map(pattern.findall, lines(start)):
            yield record([quoted.replace('""', '"') or bare for quoted, bare in found])
    while start < len(data):  # after broken quotes, a new reader starts on the next line
        rows = csv.reader(lines(start), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            yield from map(record, rows)
        except csv.Error:
            yield record(None)


def last_boundary(data: bytes, separator: str) -> int:
    """Where the last whole record ends, in text that starts with a record; 0 if none does."""
    end = data.rfind(b"\n") + 1
    if separator in ALIGNED_CELL or b'"' not in data:
        return end
    quotes = orderly_quotes(data, separator)
    if quotes is None:
        # A broken first record is no artefact of the cut, and is reported when it is read.
        broken = (record.start for record in split(data[:end], separator) if record.broken)
        return next(broken, end) or end
    while (before := int(np.searchsorted(quotes, end))) % 2:
        end = data.rfind(b"\n", 0, quotes[before - 1]) + 1
    return end


def orderly_quotes(data: bytes, separator: str) -> np.ndarray | None:
    """The places of the quotes, if they only ever open and close cells."""
    if b'"' not in data:
        return np.empty(0, np.intp)
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == _QUOTE)
    outer = quotes.copy()
    outer[::2] -= 1
    outer[1::2] += 1
    is_edge = _among(text.take(outer, mode="clip"), [ord(separator), _QUOTE, _NEWLINE, _RETURN])
    return quotes if is_edge.all() else None


def count_separators(data: bytes, separator: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(separator)))


def is_rectangular(data: bytes, separator: str, quotes: np.ndarray, width: int) -> bool:
    """Whether every record has `width` fields and, in a table of several columns, some content."""
    text = np.frombuffer(data, np.uint8)
    is_separator, is_end = text == ord(separator), text == _NEWLINE
    if len(quotes):
        runs = np.diff(quotes, prepend=0, append=len(text))
        outside = np.repeat(np.arange(len(runs)) % 2 == 0, runs)
        is_separator &= outside
        is_end &= outside
    starts = np.append(0, np.flatnonzero(is_end[:-1]) + 1)
    if np.count_nonzero(is_separator) != len(starts) * (width - 1):
        return False
    # Sums of bytes are much the fastest. They wrap round, but not while the total above holds.
    dtype = np.uint8 if width <= 256 else np.uint32
    if (np.add.reduceat(is_separator.view(np.uint8), starts, dtype=dtype) != width - 1).any():
        return False
    padding = separator.encode() + b' \t"\r'
    if width == 1 or not _among(text[starts], padding).any():
        return True
    return not re.search(rb"\n[%s]++(?:\n|\Z)" % re.escape(padding), b"\n" + data)


def single_spaced(data: bytes) -> bytes:
    """Aligned text without quotes, with one space between cells and none at the ends of lines."""
    text = np.frombuffer(data.replace(b"\t", b" ").replace(b"\r\n", b"\n"), np.uint8)
    is_space = text == _SPACE
    text = text[~(is_space & np.append((is_space | (text == _NEWLINE))[1:], True))]
    return text.tobytes().replace(b"\n ", b"\n").removeprefix(b" ")


def _among(values: np.ndarray, chosen: Sequence[int]) -> np.ndarray:
    table = np.zeros(256, bool)
    table[list(chosen)] = True
    return table[values]
