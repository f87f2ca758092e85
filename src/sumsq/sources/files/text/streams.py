"""A file's text as UTF-8 bytes, in blocks that end where records do."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sumsq.errors import SumsqError
from sumsq.sources.file_place import FilePlace
from sumsq.sources.files.archives import unpacked
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import ReadOptions
from sumsq.sources.files.text.text_records import last_boundary

BLOCK_BYTES = 8 << 20
# The last block has at least this much, for the footer. It is also the longest quoted cell.
MARGIN_BYTES = 1 << 17

Span = tuple[int, int]  # offsets of a record's start and stop


class TextBlock(NamedTuple):
    start: int  # offsets into the UTF-8 text
    stop: int
    size: int  # its share of the file on disk
    data: bytes = b""  # once loaded, and where the text cannot be entered at an offset
    is_last: bool = False
    skipped: tuple[Span, ...] = ()  # records in it that are no rows of the table

    def cut(self, stop: int) -> "TextBlock":
        return self._replace(stop=stop, data=self.data[: stop - self.start])

    def rows(self) -> bytes:
        """The loaded text, without the records that are skipped."""
        cuts = [offset - self.start for span in self.skipped for offset in span]
        kept = zip([0, *cuts[1::2]], [*cuts[::2], len(self.data)], strict=True)
        return b"".join(self.data[start:stop] for start, stop in kept)


@dataclass(frozen=True)
class Stream:
    """Text that is read from its start: compressed, or in need of decoding."""

    file: File
    size: int
    options: ReadOptions
    compressed: bool = False
    encoding: str | None = None

    def pieces(self, length: int) -> Iterator[tuple[bytes, int]]:
        """The text, each piece with the bytes of the file that are used up so far."""
        lines, decoder = 0, None
        if self.encoding:
            characters = codecs.getincrementaldecoder(self.encoding)()
            decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        for piece, used in unpacked(self.file, self.compressed, length):
            if decoder:
                try:
                    piece = decoder.decode(piece, final=not piece).encode()
                except UnicodeError as error:
                    lines += piece.count(b"\n", 0, getattr(error, "start", 0))
                    raise self.undecodable(lines + 1, piece) from None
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
            is_enough = len(data) > 2 * MARGIN_BYTES
            if is_enough and (end := self._boundary(data[:-MARGIN_BYTES], start, separator)):
                yield TextBlock(start, start + end, used - counted, data[:end])
                data, start, counted = data[end:], start + end, used
        yield TextBlock(start, start + len(data), self.size - counted, data, is_last=True)

    def loaded(self, block: TextBlock) -> TextBlock:
        data = block.data or self.read(block.start, block.stop)
        if len(data) != block.stop - block.start:
            raise SumsqError(f"{self.file.shown} changed while it was being read. Try again.")
        return block._replace(data=data)

    def line_at(self, offset: int) -> int:
        """Counting from 1, as editors do."""
        line = 1
        for piece, _ in self.pieces(MARGIN_BYTES):
            line += piece.count(b"\n", 0, offset)
            offset -= len(piece)
            if offset <= 0:
                break
        return line

    def offset_of(self, line: int) -> int:
        """Where a line starts, counting from 0; the end of the text if there are too few."""
        offset = 0
        for piece, _ in self.pieces(MARGIN_BYTES) if line else ():
            if (count := piece.count(b"\n")) >= line:
                return offset + len(piece) - len(piece.split(b"\n", line)[-1])
            offset, line = offset + len(piece), line - count
        return offset

    def place(self, line: int) -> str:
        return FilePlace.of("line", line, self.file.shown)

    def at(self, offset: int) -> str:
        return self.place(self.line_at(offset))

    def check_decodes(self, data: bytes, start: int) -> None:
        """Refuse bytes that are not UTF-8, or that no text holds."""
        try:
            data.decode()
        except UnicodeDecodeError as error:
            raise self.undecodable(self.line_at(start + error.start), data) from None
        if (zero := data.find(b"\0")) >= 0:
            raise SumsqError(
                f"There is a zero byte on {self.at(start + zero)}, so it is corrupt or not text. "
                f"If it is UTF-16, use {self.options.remedy(encoding=self._utf_16())}."
            )

    def undecodable(self, line: int, data: bytes) -> SumsqError:
        kind, likely = "a Western file", "cp1252"
        if b"\0" in data:
            kind, likely = "Unicode text", self._utf_16()
        elif "\ufffd" in data.decode("cp1252", errors="replace"):
            likely = "latin-1"  # which has a letter for every byte
        return SumsqError(
            f"The text on {self.place(line)} is not {self.encoding or 'UTF-8'}. Name its encoding: "
            f"for {kind} from Windows, use {self.options.remedy(encoding=likely)}."
        )

    def _utf_16(self) -> str:
        """The name to suggest. Python's "utf-16" reads only text that has a byte order mark."""
        start, _ = next(unpacked(self.file, self.compressed, 2))
        if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return "utf-16"
        return "utf-16-be" if start.startswith(b"\0") else "utf-16-le"

    def _boundary(self, data: bytes, start: int, separator: str) -> int:
        end = last_boundary(data, separator)
        if not end and len(data) >= BLOCK_BYTES:
            raise SumsqError(
                f"The row on {self.at(start)} runs on for over "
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


def open_stream(file: File, size: int, compressed: bool, options: ReadOptions) -> Stream:
    if options.other_encoding:
        return Stream(file, size, options, compressed, options.encoding)
    stream = (Stream if compressed else PlainStream)(file, size, options, compressed)
    head = stream.read(0, MARGIN_BYTES)
    if head.count(b"\r") > 2 * head.count(b"\n") + 1:  # lines end in CR, which decoding makes LF
        return Stream(file, size, options, compressed, "UTF-8")
    return stream
