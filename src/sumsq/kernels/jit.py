"""The decorators that compile this package's kernels."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from sumsq import progress

# fastmath stays off: it would erase the rounding errors that the kernels collect.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}

# Numba watches only a function's own file, but a kernel holds code from its neighbours.
_HERE = Path(__file__).parent
_VERSION = zlib.crc32(b"".join(path.read_bytes() for path in sorted(_HERE.glob("*.py"))))


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It is cached on disk if any folder is writable."""
    function.__qualname__ += f"_{_VERSION:08x}"
    compiled = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """A function that only kernels call."""
    return numba.njit(**_INNER)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """An inner function so short, and so often called, that the call would cost more."""
    return numba.njit(**_INNER, forceinline=True)(function)


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(__package__):
            progress.announce_compiling()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
