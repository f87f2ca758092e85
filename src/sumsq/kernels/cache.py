"""Numba's cache on disk, made so that no damage to it and no failure to write it stops a fit."""

import contextlib
import io
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from numba.core import caching

from sumsq import progress


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def _is_intact(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return _checksum(content[:-4]) == content[-4:]


class _CheckedFiles(caching.IndexDataCacheFile):
    """Each file ends with a checksum, which pickle ignores. Damaged machine code would crash."""

    @contextlib.contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        content = io.BytesIO()
        yield content
        with super()._open_for_write(path) as stream:
            stream.write(content.getvalue() + _checksum(content.getvalue()))

    def _load_index(self) -> Any:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None

    def save(self, key: Any, code: Any) -> None:
        super().save(key, (key, code))

    def load(self, key: Any) -> Any:
        # The index is written first, so after a failed write it may point to another key's code.
        saved_key, code = super().load(key) or (None, None)
        return code if saved_key == key else None


class KernelCache(caching.NullCache):
    """One kernel's cache. It is empty where no folder is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._disk: Any = caching.NullCache()
        with contextlib.suppress(RuntimeError, OSError):
            disk = caching.FunctionCache(function)
            stamp = disk._impl.locator.get_source_stamp()
            disk._cache_file = _CheckedFiles(disk.cache_path, disk._impl.filename_base, stamp)
            self._disk = disk

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = self._disk.load_overload(signature, context)
        if compiled is None:
            progress.announce_compiling()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            self._disk.save_overload(signature, compiled)
