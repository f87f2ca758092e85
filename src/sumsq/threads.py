"""One shared pool of threads, used so that results never depend on timing."""

import functools
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from typing import Any, TypeVar

from sumsq.cpu_limits import cpu_quotas, environment_limits, threadpoolctl_limits

T = TypeVar("T")
S = TypeVar("S")


@functools.cache
def _pool() -> Executor:
    from concurrent.futures import ThreadPoolExecutor  # which fails once the main thread has ended

    return ThreadPoolExecutor(256, "sumsq")  # threads start only as they are needed


if hasattr(os, "register_at_fork"):
    # A child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def usable_cores() -> int:
    """How many threads to use when the caller does not say."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min([cores, *cpu_quotas(), *environment_limits(), *threadpoolctl_limits()])


def _start(work: Callable[[T], S], item: T) -> Future[S]:
    """Work in the pool, or in this thread if Python is exiting or can start no more threads."""
    future: Future[S] = Future()
    claim = threading.Lock()  # a pool that fails to start a thread has still queued the work

    def run() -> None:
        if claim.acquire(blocking=False):
            try:
                future.set_result(work(item))
            except BaseException as error:
                future.set_exception(error)

    try:
        _pool().submit(run)
    except RuntimeError:
        run()
    return future


def ordered_map(work: Callable[[T], S], items: Iterable[T], threads: int) -> Iterator[S]:
    """Results in order. Item k starts only after item k - threads has ended."""
    items = iter(items)
    head = list(itertools.islice(items, threads + 1 if threads > 1 else 0))
    if len(head) < 2:
        yield from map(work, itertools.chain(head, items))
        return
    # Where there is a thread for each item, the caller is one of them: one fewer to wake.
    own = [head.pop()] if len(head) <= threads else []
    running: deque[Future[S]] = deque()
    items = itertools.chain(iter(head), items)
    del head  # so that these items are freed once they have all been started
    try:
        for item in items:
            ended = [running.popleft().result()] if len(running) == threads else []
            running.append(_start(work, item))
            yield from ended
        try:
            last = list(map(work, own))
        except Exception:
            for earlier in running:  # the first error in row order is the one to report
                earlier.result()
            raise
        while running:
            yield running.popleft().result()
        yield from last
    finally:
        # After an error nothing may go on reading the caller's data.
        if running:
            wait(running)


def together(one: Callable[[], T], other: Callable[[], S], in_parallel: bool) -> tuple[T, S]:
    """Both results. `other` runs in this thread."""
    tasks: list[Callable[[], Any]] = [one, other]
    first, second = ordered_map(lambda task: task(), tasks, 2 if in_parallel else 1)
    return first, second


def fold(step: Callable[[Any, T], S], items: Iterable[T], threads: int) -> list[S]:
    """Deal the items in turn to at most `threads` states, each of which starts as None."""
    if threads == 1:
        return [functools.reduce(step, items, None)]  # type: ignore[list-item,arg-type]
    states: dict[int, S] = {}

    def advance(numbered: tuple[int, T]) -> None:
        number, item = numbered
        turn = number % threads
        states[turn] = step(states.get(turn), item)

    for _ in ordered_map(advance, enumerate(items), threads):
        pass
    return [states[turn] for turn in sorted(states)]


def spans(count: int, pieces: int) -> list[tuple[int, int]]:
    """Cut range(count) into even pieces, at least one."""
    pieces = max(1, min(pieces, count))
    return list(itertools.pairwise(count * piece // pieces for piece in range(pieces + 1)))
