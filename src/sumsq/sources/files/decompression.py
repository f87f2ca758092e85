"""The decompressors, which are imported only once a file turns out to be compressed."""

import bz2
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable
from typing import IO, Any

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FAILURES = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)


class _JoinedStreams(io.RawIOBase):
    """Compressed streams one after another, as `cat` and parallel compressors write them.

    bz2.open and lzma.open would take a damaged stream after the first, or the zeros that xz allows
    between two, for the end of the file. The later rows would be lost in silence.
    """

    def __init__(self, raw: IO[bytes], new_decompressor: Callable[[], Any]) -> None:
        self._raw, self._new_decompressor = raw, new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._decompressor.eof:
                packed = self._start_of_next_stream()
                if not packed:
                    return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input:
                packed = self._raw.read(io.DEFAULT_BUFFER_SIZE)
                if not packed:
                    raise EOFError("it ends inside a compressed stream")
            if contents := self._decompressor.decompress(packed, len(buffer)):
                buffer[: len(contents)] = contents
                return len(contents)

    def _start_of_next_stream(self) -> bytes:
        start = self._decompressor.unused_data.lstrip(b"\0")
        while not start and (more := self._raw.read(io.DEFAULT_BUFFER_SIZE)):
            start = more.lstrip(b"\0")
        return start


OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "bzip2": lambda raw: io.BufferedReader(_JoinedStreams(raw, bz2.BZ2Decompressor)),
    "xz": lambda raw: io.BufferedReader(_JoinedStreams(raw, lzma.LZMADecompressor)),
    "zstd": zstd.open,
}
