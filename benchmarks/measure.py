"""Timing, memory and digits, with every tool taking turns in one process."""

import contextlib
import ctypes
import gc
import math
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

_SETTLE = 0.25  # seconds for another tool's threads to stop spinning


class Task(NamedTuple):
    name: str
    ours: Callable
    peers: dict[str, Callable]
    target: float = 2.0  # the least ratio of the fastest peer's time to ours
    right: np.ndarray | None = None  # the true coefficients, where each tool returns its own


class Reading(NamedTuple):
    seconds: float
    megabytes: float
    digits: float


def _resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _with_peak(job):
    """A job's result, and how far it raises the resident memory. Only Linux can tell."""
    with contextlib.suppress(OSError, AttributeError):
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # or the job would reuse freed memory unseen
        Path("/proc/self/clear_refs").write_text("5")
        before = _resident("VmRSS")
        return job(), max(_resident("VmHWM") - before, 0)
    return job(), math.nan


def _turn(job):
    """The median time of as many calls as fit in a tenth of a second."""
    time.sleep(_SETTLE)
    times = []
    while sum(times) < 0.1:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def correct_digits(got, right):
    error = np.max(np.abs(np.ravel(got) - right) / np.abs(right))
    return max(0.0, -math.log10(max(error, 1e-16))) if error == error else 0.0


def measure(task, rounds):
    jobs = {"sumsq": task.ours, **task.peers}
    for job in jobs.values():
        job()
    turns = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            if sum(turns[name]) < 3:
                turns[name].append(_turn(job))
    readings = {}
    for name, job in jobs.items():
        result, megabytes = _with_peak(job)
        digits = math.nan if task.right is None else correct_digits(result, task.right)
        readings[name] = Reading(statistics.median(turns[name]), megabytes, digits)
    return readings
