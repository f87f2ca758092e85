"""The meat Σ (1 - |t - u| / (L + 1))·sₜ·sᵤᵀ over |t - u| ≤ L, for a series that may have gaps.

Two scores share L + 1 - |t - u| windows of L + 1 steps. So the meat is the Gram matrix of the
windows' sums, over L + 1. A sum changes only where a score enters or leaves, so n scores have at
most 2n distinct sums, whatever the lags and the gaps.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sumsq.linalg import CrossProducts

_CACHED_CELLS = 1 << 16  # entries of the scores that are summed at once


class TimedScores(NamedTuple):
    steps: np.ndarray  # whole numbers from 0, strictly ascending
    scores: np.ndarray  # a column for each


def bartlett_root(series: Iterable[TimedScores], width: int, lags: int) -> np.ndarray:
    """A root of the meat, for a series that comes in consecutive pieces."""
    meat, most = CrossProducts(width), max(_CACHED_CELLS // width, 1024, lags)
    # The windows that end before `start` are done. Later ones still need the `held` scores.
    held, start = TimedScores(np.empty(0, np.int64), np.empty((width, 0))), 0
    for steps, scores in series:
        for first in range(0, len(steps), most):
            held = TimedScores(
                np.concatenate([held.steps, steps[first : first + most]]),
                np.hstack([held.scores, scores[:, first : first + most]]),
            )
            stop = int(held.steps[-1]) + 1
            meat.add(_window_sums(held, lags, start, stop))
            expired = np.searchsorted(held.steps, stop - lags)
            held, start = TimedScores(held.steps[expired:], held.scores[:, expired:]), stop
    meat.add(_window_sums(held, lags, start, start + lags))
    return meat.root() / math.sqrt(lags + 1)


def _window_sums(series: TimedScores, lags: int, start: int, stop: int) -> np.ndarray:
    """The sums of the windows that end at start ≤ step < stop. One that repeats r times is given
    once, times √r.
    """
    steps, scores = series
    events = np.concatenate([steps, steps + lags + 1])  # each score enters, and leaves
    order = np.argsort(events, kind="stable")  # a merge of two sorted runs
    entered = np.cumsum(order < len(steps))
    left = np.arange(1, len(events) + 1) - entered
    repeats = np.diff(np.clip(events[order], start, stop), append=stop)
    distinct = np.flatnonzero((repeats > 0) & (entered > left))

    running = np.zeros((len(scores), len(steps) + 1))
    np.cumsum(scores, axis=1, out=running[:, 1:])
    sums = running.take(entered[distinct], axis=1)
    sums -= running.take(left[distinct], axis=1)
    sums *= np.sqrt(repeats[distinct])
    return sums
