"""What one period of a lag is, and each row's number of periods."""

import numpy as np

from sumsq.design.columns import numbers_in
from sumsq.design.design import cores_for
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


def find_time_step(source: Source, order: str, threads: int | None) -> TimeStep:
    request = Request(((order, Use.NUMBER),))

    def periods_of(batch: Batch) -> Periods:
        if np.any(gaps := absent(numbers_in(batch, order))):
            batch = take(batch, np.flatnonzero(np.logical_not(gaps)))
        return periods_in(batch, order)[0]

    def merge(one: Periods, other: Periods) -> Periods:
        both = united([one, other])[0]
        return both.take(np.arange(min(len(both.keys), _MOST_TIMES)))

    def step(known: Periods | None, batch: Batch) -> Periods:
        return merge(known, periods_of(batch)) if known else periods_of(batch)

    first = next(source.map(request._replace(rows=_FIRST_ROWS), periods_of, 1)).times
    if source.rows and _counts_periods(first) and 1 in np.diff(first.values):
        return TimeStep(1)  # a column of integers can have no smaller step
    return _step_of(
        source.fold(request, step, merge, cores_for(source.rows, 2, threads)).times, order
    )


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


def _uneven(order: str, size: float, times: Numbers) -> SumsqError:
    unit = " days" if times.ticks_per_day else ""
    return SumsqError(
        f"Lags need evenly spaced times, but those in {described(order)} do not keep to periods "
        f"of {size:.6g}{unit}. Number the periods in a column of their own, or sort the rows and "
        "leave order= out."
    )


def _step_of(times: Numbers, order: str) -> TimeStep:
    """The usual least gap. For whole numbers, or uneven whole days, it divides all the gaps."""
    gaps = _gaps(times)
    if not (len(gaps) and np.isfinite(gaps).all()):
        return TimeStep(1)
    size = float(gaps[gaps < 1.5 * gaps.min()].mean())
    if not (gaps % 1).any() and not (times.ticks_per_day and _are_even(gaps, size)):
        size = float(np.gcd.reduce(gaps.clip(max=2**62).astype(np.int64)))
    elif np.quantile(gaps, 0.5, method="lower") > (_FEW_STEPS + 0.5) * size:
        raise _uneven(order, size, times)  # the least gap is an accident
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
    if step.skips_weekends and not times.ticks_per_day:
        raise SumsqError(f"The model counts weekdays, so {described(order)} must hold dates.")
    ticks = step.size * (times.ticks_per_day or 1)
    is_whole = times.values.dtype == np.int64 and ticks < 2**63 and ticks % 1 == 0
    if is_whole and not step.skips_weekends and batch.rows:
        elapsed = times.values - times.values[0]
        whole_periods = elapsed // int(ticks)
        if np.array_equal(whole_periods * int(ticks), elapsed):  # which saves sorting the times
            return whole_periods
    periods, places = periods_in(batch, order)
    gaps = _gaps(periods.times, step.skips_weekends)
    if not (np.isfinite(gaps).all() and _are_even(gaps, step.size)):
        raise _uneven(order, step.size, times)
    steps = np.rint(gaps / step.size).clip(max=1 << 30).astype(np.int64)
    return np.append(0, np.cumsum(steps))[places]
