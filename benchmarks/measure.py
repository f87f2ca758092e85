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

_SETTLE = 0.15  # seconds for another tool's threads to stop spinning
_TURN = 0.08  # seconds of calls in one turn
_SLOW = 1.5  # seconds after which a tool takes no more turns
_SMALL = 0.005  # seconds for sumsq, below which a peer's slow first call may be only its start-up
_BEHIND = 3  # a peer that takes this many times the fastest one's time takes no more turns


class Task(NamedTuple):
    """Each job returns the same numbers as sumsq's does, or None if it has none to compare."""

    name: str
    ours: Callable
    peers: dict[str, Callable]
    goal: float | None = 2.0  # the least ratio of the fastest peer's time to ours
    is_baseline: bool = False  # the "peer" does less, and only shows what the rest costs
    prepare: Callable = lambda: None  # untimed work that only this task needs
    right: Callable | None = None  # gives the true coefficients


class Reading(NamedTuple):
    seconds: float
    megabytes: float
    answer: object


def unchecked(job):
    """The job, for a tool whose answer is not meant to equal sumsq's."""

    def run():
        job()

    return run


def resident_megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _reset_peak():
    """The resident memory, from which the peak then starts again. Only Linux can tell."""
    with contextlib.suppress(OSError, AttributeError):
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # or a job would reuse freed memory unseen
        Path("/proc/self/clear_refs").write_text("5")
        return resident_megabytes("VmRSS")
    return None


def call_once(job):
    before = _reset_peak()
    start = time.perf_counter()
    answer = job()
    seconds = time.perf_counter() - start
    megabytes = math.nan if before is None else max(resident_megabytes("VmHWM") - before, 0)
    return Reading(seconds, megabytes, answer)


def _turn(job):
    """The median time of as many calls as fit in a turn."""
    time.sleep(_SETTLE)
    times = []
    while sum(times) < _TURN:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(task, rounds):
    """A reading for sumsq and for each peer. With no rounds, it is that of a single call."""
    task.prepare()
    jobs = {"sumsq": task.ours, **task.peers}
    if rounds:
        task.ours()  # it may compile
    readings = {name: call_once(job) for name, job in jobs.items()}
    is_small = readings["sumsq"].seconds < _SMALL
    turns = {name: [] for name in jobs}
    for name, reading in readings.items():
        if reading.seconds > _SLOW and not is_small:
            turns[name].append(reading.seconds)
    for _ in range(rounds):
        fastest = min(min(turns[name], default=math.inf) for name in task.peers)
        for name, job in jobs.items():
            is_behind = name in task.peers and min(turns[name], default=0) > _BEHIND * fastest
            if sum(turns[name]) < _SLOW and not is_behind:
                turns[name].append(_turn(job))
    for name, job in jobs.items():
        if turns[name]:
            seconds = statistics.median(turns[name])
            if seconds < _TURN:  # the first call's memory may have been mostly imports
                readings[name] = call_once(job)
            readings[name] = readings[name]._replace(seconds=seconds)
    return readings


def _digits(error):
    return 0.0 if math.isnan(error) else max(0.0, -math.log10(max(error, 1e-16)))


def correct_digits(got, right):
    """In the worst coefficient."""
    return _digits(np.max(np.abs(np.ravel(got) - right) / np.abs(right)))


def shared_digits(ours, theirs):
    """How far two answers agree, relative to the largest number in them."""
    ours, theirs = (np.asarray(each, float).ravel() for each in (ours, theirs))
    if len(ours) != len(theirs):
        return 0.0
    return _digits(np.max(np.abs(ours - theirs)) / np.max(np.abs(ours)))
