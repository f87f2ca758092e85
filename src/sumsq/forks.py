"""polars in a forked process.

A fork copies polars' pool of threads but not the threads, so once the parent has started that pool,
work that the child gives it waits for ever. Only Linux forks by default, and only there can we see.
"""

import contextlib
import functools
import os
import re
import sys
import threading
import time

from sumsq.errors import SumsqError

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags in /proc/self/stat
_POOL_THREAD = re.compile(rb"polars-\d")
_locks: dict[int, threading.Lock] = {}  # by process: a lock that was held at a fork stays held
_forked_with_reader: set[int] = set()  # processes in which polars' file threads ran at a fork


def require_polars() -> None:
    """Call this before work that runs on polars' threads."""
    if not polars_can_run():
        raise SumsqError(
            "This needs polars, which would hang here: this process was forked from one that had "
            "already used polars, as reading a file does. Start the workers by 'spawn', as in "
            "multiprocessing.get_context('spawn').Pool()."
        )


def polars_can_run() -> bool:
    process = os.getpid()
    with _locks.setdefault(process, threading.Lock()):
        return _pool_is_alive(process)


@functools.cache
def _pool_is_alive(process: int) -> bool:
    if "polars" not in sys.modules or not _was_forked():
        return True
    if _forked_with_reader - {process}:
        return False
    before = _thread_names()
    sys.modules["polars"].thread_pool_size()  # starts the pool, unless it counts as started
    if _thread_names().keys() - before.keys() or any(map(_POOL_THREAD.match, before.values())):
        return True
    time.sleep(0.1)  # a thread that has only just started has not yet taken its name
    return any(map(_POOL_THREAD.match, _thread_names().values()))


def _was_forked() -> bool:
    try:
        with open("/proc/self/stat", "rb") as file:
            status = file.read()
    except OSError:
        return False
    flags = status.rpartition(b")")[2].split()[6]
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


def _thread_names() -> dict[str, bytes]:
    names = {}
    with contextlib.suppress(OSError):  # there is no /proc
        for thread in os.listdir("/proc/self/task"):
            path = f"/proc/self/task/{thread}/comm"
            with contextlib.suppress(OSError), open(path, "rb") as file:  # it may have ended
                names[thread] = file.read()
    return names


def _note_reader_threads() -> None:
    """Reading a Parquet schema starts only tokio's threads, and a child has no way to tell."""
    if "polars" in sys.modules and any(n.startswith(b"tokio") for n in _thread_names().values()):
        _forked_with_reader.add(os.getpid())


if sys.platform == "linux":
    os.register_at_fork(before=_note_reader_threads)
