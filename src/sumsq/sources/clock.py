"""Text as times of day and durations, in integer ticks since midnight."""

from collections.abc import Sequence

import polars as pl

from sumsq.sources.cell_patterns import CLOCK

# What 12:30 means. With three parts, or am and pm, it is always hours; with decimals, minutes.
HOURS_FIRST, MINUTES_FIRST = ORDERS = "%H:%M", "%M:%S"
_FIRST_WAKING_HOUR, _LAST_HOUR = 5, 23


def hour_of_day(hour: pl.Expr) -> pl.Expr:
    """From 0 to 23, where the column "half" says am or pm."""
    half = pl.col("half").str.to_lowercase()
    return pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))


def ticks_of_fraction(places: int) -> pl.Expr:
    """The column "fraction", which has a second's decimals, in units of 10^-places seconds."""
    return pl.col("fraction").fill_null("").str.pad_end(9, "0").str.head(places).cast(pl.Int64)


def clock_ticks(text: pl.Series, order: str, places: int) -> pl.Series:
    """Null where a stripped cell is no time. A tick is 10^-places seconds."""
    first, second, third = (pl.col(part).cast(pl.Int128) for part in ("first", "second", "third"))
    is_stopwatch = pl.col("fraction").is_not_null() | (order == MINUTES_FIRST)
    has_minutes_first = is_stopwatch & third.is_null() & pl.col("half").is_null()
    seconds = (
        pl.when(has_minutes_first)
        .then(first * 60 + second)
        .otherwise((hour_of_day(first) * 60 + second) * 60 + third.fill_null(0))
    )
    fraction = ticks_of_fraction(places)
    sign = pl.when(pl.col("minus").is_null()).then(1).otherwise(-1)
    ticks = ((seconds * 10**places + fraction) * sign).cast(pl.Int64, strict=False)
    return text.str.extract_groups(CLOCK).struct.unnest().select(ticks).to_series()


def clock_orders(text: pl.Series) -> tuple[Sequence[str], pl.Series]:
    """The orders that could be meant, and the cells where they disagree."""
    parts = text.str.extract_groups(CLOCK).struct.unnest()
    has_two_parts = (
        parts["first"].is_not_null() & parts["third"].is_null() & parts["half"].is_null()
    )
    disagree = has_two_parts & parts["fraction"].is_null()
    if (has_two_parts & ~disagree).any():
        return [MINUTES_FIRST], disagree
    if not disagree.any():
        return [HOURS_FIRST], disagree
    # A timetable keeps to round minutes, and to waking hours or whole days. A stopwatch does not.
    first = parts["first"].cast(pl.Int64).drop_nulls().to_numpy()
    is_round = (parts["second"].cast(pl.Int64) % 5 == 0).all()
    is_daytime = first.min() >= _FIRST_WAKING_HOUR or first.max() >= _LAST_HOUR
    is_timetable = is_round and is_daytime and first.max() <= _LAST_HOUR + 1
    return [HOURS_FIRST] if is_timetable else ORDERS, disagree
