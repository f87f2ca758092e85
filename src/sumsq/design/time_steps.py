"""What one period of a lag is, and each row's number of periods."""

import numpy as np

from sumsq.design.columns import numbers_in
from sumsq.design.periods import Periods, periods_in, united
from sumsq.design.roles import TimeStep, described
from sumsq.errors import SumsqError
from sumsq.sources.base import Batch, Durations, Numbers, Request, Source, Use
from sumsq.sources.batches import absent, take
from sumsq.sources.times import on_the_clock

_MOST_TIMES = 1 << 20  # the earliest, which the step is found from
_FIRST_ROWS = 1024
_UNEVENNESS = 0.2  # of a step. Months differ by up to this, and days by less where clocks change
_FEW_STEPS = 3  # a longer gap need not be a whole number of them


def find_time_step(source: Source, order: str) -> TimeStep:
    request = Request(((order, Use.NUMBER),))

    def periods_of(batch: Batch) -> Periods:
        present = np.flatnonzero(~np.broadcast_to(absent(numbers_in(batch, order)), batch.rows))
        return periods_in(take(batch, present), order)[0]

    def merge(one: Periods, other: Periods) -> Periods:
        both = united([one, other])[0]
        return both.take(np.arange(min(len(both.keys), _MOST_TIMES)))

    def step(known: Periods | None, batch: Batch) -> Periods:
        return merge(known, periods_of(batch)) if known else periods_of(batch)

    first = next(source.map(request._replace(rows=_FIRST_ROWS), periods_of, 1)).times
    if source.rows and _counts_periods(first) and 1 in np.diff(first.values):
        return TimeStep(1)  # a column of integers can have no smaller step
    return _step_of(source.fold(request, step, merge, 1).times)


def _counts_periods(times: Numbers) -> bool:
    return times.values.dtype.kind in "iu" and not times.ticks_per_day


def _gaps(times: Numbers, skips_weekends: bool = False) -> np.ndarray:
    """Between distinct times in order: in their own units, or in days."""
    if skips_weekends:
        days = on_the_clock(times).astype("M8[D]")
        return np.busday_count(days[:-1], days[1:])
    values = times.values.view(np.uint8) if times.values.dtype == bool else times.values
    return np.diff(values) / (times.ticks_per_day or 1)


def _are_even(gaps: np.ndarray, size: float) -> bool:
    steps = gaps[gaps < (_FEW_STEPS + 0.5) * size] / size
    return bool(np.all(np.abs(steps - np.rint(steps).clip(1)) <= _UNEVENNESS))


def _step_of(times: Numbers) -> TimeStep:
    """The usual least gap. For whole numbers, or uneven whole days, it divides all the gaps."""
    gaps = _gaps(times)
    if not (len(gaps) and np.isfinite(gaps).all()):
        return TimeStep(1)
    size = float(gaps[gaps < 1.5 * gaps.min()].mean())
    if not (gaps % 1).any() and not (times.ticks_per_day and _are_even(gaps, size)):
        size = float(np.gcd.reduce(gaps.clip(max=2**62).astype(np.int64)))
    if times.ticks_per_day and not isinstance(times, Durations) and abs(size - 1) < _UNEVENNESS:
        days = on_the_clock(times).astype("M8[D]")
        if np.is_busday(days).all() and days[-1] - days[0] >= 7:
            return TimeStep(1, skips_weekends=True)
    return TimeStep(size)


def period_numbers(batch: Batch, order: str, step: TimeStep) -> np.ndarray:
    """Whole numbers that differ by 1 from a period to the next. No time may be missing."""
    times = numbers_in(batch, order)
    if step.size == 1 and _counts_periods(times):
        return times.values
    periods, places = periods_in(batch, order)
    gaps = _gaps(periods.times, step.skips_weekends)
    if not (np.isfinite(gaps).all() and _are_even(gaps, step.size)):
        unit = " days" if times.ticks_per_day else ""
        raise SumsqError(
            f"Lags need evenly spaced times, but some in {described(order)} are not a whole number "
            f"of periods of {step.size:.6g}{unit} apart. Number the periods in a column of their "
            "own, or sort the rows and leave order= out."
        )
    steps = np.rint(gaps / step.size).clip(max=1 << 30).astype(np.int64)
    return np.append(0, np.cumsum(steps))[places]
