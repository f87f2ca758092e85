"""Sums over windows of consecutive rows, in time order, without holding the rows."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from sumsq.design.time_order import RowsInTime
from sumsq.linalg import Block, WhitenedRows, Whitener


class _Summable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


T = TypeVar("T", bound=_Summable)


@dataclass(slots=True)
class _Segment(Generic[T]):
    """Consecutive rows, reduced to what joining them to their neighbours needs."""

    inside: T  # the sum over the windows that lie wholly in these rows
    head: np.ndarray  # the first `lags` rows
    tail: np.ndarray  # the last `lags` rows


def sum_over_windows(
    series: RowsInTime,
    whitener: Whitener,
    values: Callable[[WhitenedRows], np.ndarray],
    lags: int,
    measure: Callable[[np.ndarray], T],
    padded: bool = False,
) -> T:
    """Add up `measure`, which sums over each window of lags + 1 rows of `values`.

    With `padded`, the series has `lags` rows of zeros before it and after it. It must itself
    be longer than that.
    """

    def last(rows: np.ndarray) -> np.ndarray:
        return rows[:, max(rows.shape[1] - lags, 0) :].copy()

    def segment(rows: np.ndarray) -> _Segment[T]:
        return _Segment(measure(rows), rows[:, :lags].copy(), last(rows))

    def link(a: _Segment[T], b: _Segment[T]) -> _Segment[T]:
        across = measure(np.hstack([a.tail, b.head]))
        head, tail = np.hstack([a.head, b.head])[:, :lags], last(np.hstack([a.tail, b.tail]))
        return _Segment(a.inside + across + b.inside, head, tail)

    def chain(segments: Iterable[_Segment[T]]) -> _Segment[T]:
        return functools.reduce(link, segments)

    def of_block(block: Block) -> _Segment[T]:
        return chain(segment(rows.used_only(values(rows))) for rows in whitener(block))

    whole = chain(series.map(of_block))
    if not padded:
        return whole.inside
    # No window reaches across `lags` zeros, so the same ones can follow the end and lead the start.
    zeros = np.zeros((len(whole.head), lags))
    return whole.inside + measure(np.concatenate([whole.tail, zeros, whole.head], axis=1))


def moving_sums(rows: np.ndarray, span: int) -> np.ndarray:
    """The sum of every `span` consecutive rows, which lie along the last axis.

    Each binary digit of `span` doubles the rows in a sum, and a 1 adds one more.
    """
    sums, summed = rows, 1
    for digit in f"{span:b}"[1:]:
        sums, summed = sums[:, :-summed] + sums[:, summed:], 2 * summed
        if digit == "1":
            sums, summed = sums[:, :-1] + rows[:, summed:], summed + 1
    return sums
