"""The decorators that compile this package's kernels."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from sumsq.errors import SumsqError
from sumsq.kernels.cache import KernelCache
from sumsq.kernels.layout import CHECK_BOUNDS
from sumsq.kernels.linking import LinkingPipeline

# fastmath stays off: it would erase the rounding errors that the kernels collect.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "boundscheck": CHECK_BOUNDS,
}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": LinkingPipeline}

# Numba watches only a function's own file, but a kernel holds code from its neighbours.
_HERE = Path(__file__).parent
_VERSION = zlib.crc32(b"".join(path.read_bytes() for path in sorted(_HERE.glob("*.py"))))


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It is cached on disk if any folder is writable."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return _refuse_to_interpret
    function.__qualname__ += f"_{_VERSION:08x}" + ("_checked" if CHECK_BOUNDS else "")
    compiled: Any = numba.njit(**_OPTIONS)(function)
    compiled._cache = KernelCache(function)
    return compiled


def _refuse_to_interpret(*_: Any) -> None:
    raise SumsqError(
        "NUMBA_DISABLE_JIT is set, but sumsq's kernels run only when Numba compiles them. "
        "Unset NUMBA_DISABLE_JIT, or set it to 0, and start again."
    )


def inner(function: Callable[..., Any]) -> Any:
    """A function that only kernels call."""
    return numba.njit(**_INNER)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """An inner function so short, and so often called, that the call would cost more."""
    return numba.njit(**_INNER, forceinline=True)(function)
