"""A file's text as UTF-8 bytes, in blocks that end where records do."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sumsq.errors import SumsqError
from sumsq.sources.files.archives import unpacked
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import option
from sumsq.sources.files.text.text_records import last_boundary

BLOCK_BYTES = 4 << 20
# The last block has at least this much, for the footer. It is also the longest quoted cell.
MARGIN_BYTES = 1 << 17


class TextBlock(NamedTuple):
    start: int  # offsets into the UTF-8 text
    stop: int
    size: int  # its share of the file on disk
    data: bytes | None = None  # where the text cannot be entered at an offset
    is_last: bool = False

    def cut(self, stop: int) -> "TextBlock":
        return self._replace(stop=stop, data=self.data and self.data[: stop - self.start])


@dataclass(frozen=True)
class Stream:
    """Text that is read from its start: compressed, or in need of decoding."""

    file: File
    size: int
    compressed: bool = False
    encoding: str | None = None

    def pieces(self, length: int) -> Iterator[tuple[bytes, int]]:
        """The text, each piece with the bytes of the file that are used up so far."""
        lines = 0
        decoder = self.encoding and io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(self.encoding)(), translate=True
        )
        for piece, used in unpacked(self.file, self.compressed, length):
            if decoder:
                try:
                    piece = decoder.decode(piece, not piece).encode()
                except UnicodeError as error:
                    lines += piece.count(b"\n", 0, getattr(error, "start", 0))
                    raise self.undecodable(lines) from None
                lines += piece.count(b"\n")
            yield piece, used

    def read(self, start: int, stop: int) -> bytes:
        kept, offset = [], 0
        for piece, _ in self.pieces(MARGIN_BYTES):
            kept.append(piece[max(start - offset, 0) : stop - offset])
            offset += len(piece)
            if offset >= stop:
                break
        return b"".join(kept)

    def blocks(self, start: int, separator: str) -> Iterator[TextBlock]:
        data, unwanted, counted = b"", start, 0
        for piece, used in self.pieces(BLOCK_BYTES):
            data, unwanted = data + piece[unwanted:], max(unwanted - len(piece), 0)
            if len(data) > 2 * MARGIN_BYTES and (
                end := self._boundary(data[:-MARGIN_BYTES], start, separator)
            ):
                yield TextBlock(start, start + end, used - counted, data[:end])
                data, start, counted = data[end:], start + end, used
        yield TextBlock(start, start + len(data), self.size - counted, data, is_last=True)

    def load(self, block: TextBlock) -> bytes:
        data = self.read(block.start, block.stop) if block.data is None else block.data
        if len(data) != block.stop - block.start:
            raise SumsqError(f"{self.file.shown} changed while it was being read. Try again.")
        return data

    def lines_before(self, offset: int) -> int:
        lines = 0
        for piece, _ in self.pieces(MARGIN_BYTES):
            lines += piece.count(b"\n", 0, offset)
            offset -= len(piece)
            if offset <= 0:
                break
        return lines

    def offset_of(self, line: int) -> int:
        """Where a line starts, counting from 0; the end of the text if there are too few."""
        offset = 0
        for piece, _ in self.pieces(MARGIN_BYTES):
            if (count := piece.count(b"\n")) >= line:
                return offset + len(piece) - len(piece.split(b"\n", line)[-1])
            offset, line = offset + len(piece), line - count
        return offset

    def place(self, line: int) -> str:
        """A line, counted from 0, as messages show it."""
        return f"line {line + 1} of {self.file.shown}"

    def check_decodes(self, data: bytes, start: int) -> None:
        """Refuse bytes that are not UTF-8, or that no text holds."""
        try:
            data.decode()
        except UnicodeDecodeError as error:
            raise self.undecodable(self.lines_before(start + error.start)) from None
        if (zero := data.find(b"\0")) >= 0:
            raise SumsqError(
                f"There is a zero byte on {self.place(self.lines_before(start + zero))}, so it is "
                f"corrupt or not text. If it is UTF-16, pass {option('encoding', 'utf-16')}."
            )

    def undecodable(self, line: int) -> SumsqError:
        return SumsqError(
            f"The text on {self.place(line)} is not {self.encoding or 'UTF-8'}. Name its encoding "
            f"with {option('encoding')}; files from Windows often have 'cp1252' or 'utf-16'."
        )

    def _boundary(self, data: bytes, start: int, separator: str) -> int:
        end = last_boundary(data, separator)
        if not end and len(data) >= BLOCK_BYTES:
            raise SumsqError(
                f"The row on {self.place(self.lines_before(start))} runs on for over "
                f"{BLOCK_BYTES >> 20} MB. Look there for a quote that is never closed."
            )
        return end


class PlainStream(Stream):
    """UTF-8 on disk, whose blocks are byte ranges that any process can read for itself."""

    def read(self, start: int, stop: int) -> bytes:
        return self.file.read(start, min(stop, max(start, self.size)))

    def blocks(self, start: int, separator: str) -> Iterator[TextBlock]:
        counted = 0
        while self.size - start > 2 * MARGIN_BYTES:
            target = min(start + BLOCK_BYTES, self.size - MARGIN_BYTES)
            ahead = self.read(target, target + MARGIN_BYTES)
            if b"\n" in ahead[:-1] and b'"' not in ahead:  # so no quoted cell is open here
                stop = target + ahead.index(b"\n") + 1
            else:
                stop = start + self._boundary(self.read(start, target), start, separator)
            if stop == start:
                break
            yield TextBlock(start, stop, stop - counted)
            start = counted = stop
        yield TextBlock(start, self.size, self.size - counted, is_last=True)


def open_stream(file: File, size: int, compressed: bool, encoding: str | None) -> Stream:
    if encoding:
        return Stream(file, size, compressed, encoding)
    stream = Stream(file, size, compressed) if compressed else PlainStream(file, size)
    head = stream.read(0, MARGIN_BYTES)
    if head.count(b"\r") > 2 * head.count(b"\n") + 1:  # lines end in CR, which decoding mends
        return Stream(file, size, compressed, "UTF-8")
    return stream
