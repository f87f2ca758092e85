"""Compressed files."""

import gzip
import zlib
from collections.abc import Iterator

from sumsq.sources.files.failures import reading
from sumsq.sources.files.paths import File


def unpacked(file: File, is_compressed: bool, length: int) -> Iterator[tuple[bytes, int]]:
    """The contents in pieces, each with the bytes of the file that are used up so far."""
    with reading(file.shown), open(file.path, "rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if is_compressed else raw
        while True:
            with reading(f"{file.shown} past byte {raw.tell():,}", EOFError, zlib.error):
                piece = stream.read(length)
            yield piece, raw.tell()
            if not piece:
                return
