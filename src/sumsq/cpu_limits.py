"""The limits that the system and the user have set on threads for numerical work."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# joblib and Dask set these in their workers.
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)


def environment_limits() -> Iterator[int]:
    for name in THREAD_VARIABLES:
        outermost = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP allows "4,2"
        if outermost.isdecimal() and int(outermost) > 0:
            yield int(outermost)


def threadpoolctl_limits() -> list[int]:
    """threadpoolctl keeps no record of its limits, so ask the libraries that it has set."""
    if sys.modules.get("threadpoolctl") is None:
        return []
    return [max(pool.num_threads or sys.maxsize, 1) for pool in _native_pools(len(sys.modules))]


@functools.lru_cache(maxsize=1)
def _native_pools(_modules: int) -> list[Any]:
    """The search takes milliseconds, so it is repeated only after an import."""
    import threadpoolctl

    pools = threadpoolctl.ThreadpoolController().lib_controllers
    # A BLAS that was built without threads reports 1, which is nobody's limit.
    serial = ("disabled", "sequential")
    return [pool for pool in pools if getattr(pool, "threading_layer", None) not in serial]


@functools.cache
def cpu_quotas(root: Path = Path("/")) -> list[int]:
    """The quotas, in cores, of this process's Linux control groups and of those above them.

    joblib's cpu_count reads the topmost, but importing it takes longer than most large fits.
    """
    mount, quotas = root / "sys/fs/cgroup", []
    groups = {Path()}
    with contextlib.suppress(OSError):
        for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                groups.update([own, *own.parents])
    for group in groups:
        version_2 = [mount / group / "cpu.max"]
        version_1 = [mount / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for files in (version_2, version_1):
            with contextlib.suppress(OSError, ValueError):  # no quota is spelled "max" or -1
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas
