"""Everything that Numba compiles.

Numba is slow to start, so a module here is imported on its first use as `kernels.name`.
Only `layout` needs no Numba.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sumsq.kernels import (
        active_set,
        bands,
        combine,
        float_tile,
        gram,
        hashing,
        incidence,
        lags,
        lanes,
        laplacian,
        ldl,
        level_sums,
        panel,
        pivots,
        recentring,
        residuals,
        robust_errors,
        rolling,
        schur,
        simd,
    )  # fmt: skip

__all__ = [
    "active_set", "bands", "combine", "float_tile", "gram", "hashing", "incidence",
    "lags", "lanes", "laplacian", "ldl", "level_sums", "panel", "pivots", "recentring", "residuals",
    "robust_errors", "rolling", "schur", "simd",
]  # fmt: skip


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
