"""A file's cells as dates and times, with the options and the notes that go with them."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources import clock, dates
from sumsq.sources.base import Durations, Numbers
from sumsq.sources.cell_patterns import is_clock
from sumsq.sources.dates import DateStyle
from sumsq.sources.files.columns.numbers import as_numbers
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.files.failures import POLARS_FAILURES
from sumsq.sources.text_rule import category_of
from sumsq.sources.times import TICKS_PER_DAY

# Dates that are all digits, by their length.
_COMPACT = {
    6: ["%Y%m"],
    8: ["%Y%m%d", "%d%m%Y", "%m%d%Y"],
    10: ["%Y%m%d%H"],
    12: ["%Y%m%d%H%M"],
    14: ["%Y%m%d%H%M%S"],
}
# Patterns of rarer forms, by the shape of a cell.
_RARE_FORMS = {
    r"[A-Za-z]{3}-\d\d": "%b-%y",  # a spreadsheet's month
    r"[01]\d/[12]\d{3}": "%m/%Y",
    r"\d{8}:\d{4}": "%Y%m%d:%H%M",
    r"\d{8}T\d{4}": "%Y%m%dT%H%M",
    r"\d{8}T\d{6}": "%Y%m%dT%H%M%S",
    r"\w{3} \w{3} [ \d]\d [\d:]{8} \d{4}": "%a %b %d %H:%M:%S %Y",
    r"\d{4}年\d+月\d+日": "%Y年%m月%d日",
}
_ORDERS = (*dates.SHAPES, *clock.ORDERS)  # of parts that are otherwise read without a pattern
_COMPACT_YEARS = 1800, 2099


def given_style(cells: Cells) -> DateStyle | None:
    """The first pattern of date_format= that fits the column."""
    for pattern in cells.options.date_format or ():
        if pattern in _ORDERS:
            continue
        text = cells.present()
        style = DateStyle(pattern, dates.unit_of(text))
        parsed = _ticks(cells, text, style).count()
        # Numbers are dates only if all of them are, and written out in full.
        is_even = parsed == text.count() and text.str.len_bytes().drop_nulls().n_unique() == 1
        has_numbers = text.cast(pl.Float64, strict=False).count() > 0
        if parsed and (is_even or not has_numbers):
            return style
    return None


def compact_style(cells: Cells) -> DateStyle | None:
    """For numbers such as 20220131. One in 27 numbers of eight digits is a date, but never all."""
    first = str(cells.text.first(ignore_nulls=True)).strip()
    if len(first) not in _COMPACT or not first.isdecimal():
        return None
    text = cells.present().drop_nulls()
    if not text.str.contains(rf"^[0-9]{{{len(first)}}}$").all():
        return None
    # Six digits prove less: they must pass from one year to another.
    if len(first) == 6 and (text.n_unique() < 4 or text.str.head(4).n_unique() < 2):
        return None
    patterns = [
        pattern
        for pattern in _COMPACT[len(first)]
        if _times(text, pattern, "us").dt.year().fill_null(0).is_between(*_COMPACT_YEARS).all()
    ]
    if len(patterns) > 1 and not patterns[0].startswith("%Y"):
        raise _ambiguous(cells, cells.text.is_not_null(), patterns)
    return DateStyle(patterns[0]) if patterns else None


def rare_style(cells: Cells) -> DateStyle | None:
    """For rarer forms, where all cells have one and most are distinct, unlike a category's."""
    first = str(cells.text.first(ignore_nulls=True)).strip()
    for shape, pattern in _RARE_FORMS.items():
        if re.fullmatch(shape, first):
            text = cells.present().drop_nulls()
            times = _times(text, pattern, "us")
            # Jan-01, Jan-02, … are days of one year.
            years, months = times.dt.year(), times.dt.month()
            counts_days = pattern == "%b-%y" and _changes(years) > _changes(months)
            if not (times.null_count() or counts_days) and 2 * text.n_unique() > len(text):
                return DateStyle(pattern)
    return None


def _changes(values: pl.Series) -> int:
    return len(values.rle()) - 1


def _refuse_year_first(cells: Cells) -> None:
    """In a daily series such as 23/01/03, 23/01/04, …, the last part moves fastest."""
    parts = cells.text.str.extract_groups(
        r"^\s*(\d\d)([-/.])(\d\d)[-/.]([0-3]\d)\b"
    ).struct.unnest()
    first, mark, middle, last = parts.drop_nulls()
    is_daily = len(last) > 0 and _changes(last) > 5 * (_changes(first) + _changes(middle))
    # 31/12/03, 31/12/04, … are the ends of years.
    if is_daily and int(first[0]) < 30 and len(first) == cells.present().count():
        _, where = cells.first(cells.text.is_not_null())
        year_first = mark[0].join(["%y", "%m", "%d"])
        raise SumsqError(
            f"Column {cells.name!r} is ambiguous: {where}. If it has the year first, use "
            f"{cells.options.remedy(date_format=(year_first,))}. If it has the day first, use "
            f"{cells.options.remedy(date_format=(dates.DAY_FIRST,))}."
        )


def evident_style(samples: Iterable[Cells]) -> DateStyle:
    """Read until some cell shows which part is the day."""
    unit: dates.Unit | None = None
    doubt = None
    for cells in samples:
        unit = unit or dates.unit_of(cells.text)
        orders, disagree = dates.orders_that_fit(cells.present())
        possible = clock.ORDERS if orders[0] in clock.ORDERS else dates.SHAPES
        given = [order for order in cells.options.date_format or () if order in possible]
        if not given and orders == [dates.DAY_FIRST]:
            _refuse_year_first(cells)
        if given or len(orders) == 1:
            return DateStyle((given or orders)[-1], unit)
        if doubt is None and disagree.any():
            doubt = cells, disagree
        if doubt is None and not cells.text.str.contains(r"^\s*\d\d?[-/.]\d").any():
            break  # ISO dates and month names have no order to find
    if doubt:
        raise _ambiguous(*doubt)
    return DateStyle(dates.DAY_FIRST, unit or "us", is_known=False)


def read_dates(cells: Cells, style: DateStyle) -> Numbers:
    ticks = dates.iso_ticks(cells.text, style.unit) if style.order in dates.SHAPES else None
    if ticks is None or ticks.null_count() > cells.text.null_count() or cells.na:
        ticks = _checked_ticks(cells, style)
    numbers, kind = as_numbers(ticks), Durations if style.is_clock else Numbers
    per_day, date_format = TICKS_PER_DAY[style.unit], style.order if style.is_known else None
    zone = dates.zone_of(cells.text)
    return kind(numbers.values, numbers.missing, per_day, zone=zone, date_format=date_format)


def _checked_ticks(cells: Cells, style: DateStyle) -> pl.Series:
    text = cells.present()
    if not style.is_known and (disagree := dates.orders_that_fit(text)[1]).any():
        raise _ambiguous(cells, disagree)
    ticks = _ticks(cells, text, style)
    is_given = style.order in (cells.options.date_format or ())
    is_compact = not is_given and style.order not in (*_ORDERS, *_RARE_FORMS.values())
    literal = f"if they are plain numbers, use {cells.options.remedy(numbers=(cells.name,))}"
    if (is_stray := ticks.is_null() & text.is_not_null()).any():
        if text.filter(is_stray & text.str.contains(r"\d{4}")).n_unique() > 3 and not is_compact:
            raise SumsqError(
                f"Column {cells.name!r} holds dates, but many are in a form or a language that is "
                f"not read: {cells.first(is_stray)[1]}. Write them as in 2021-03-24, or write "
                f"{category_of(cells.name)} to make the column a category."
            )
        raise cells.stray(is_stray, f"holds dates ({literal})" if is_compact else "holds dates")
    if style.unit == "us" and (is_finer := text.str.contains(dates.NANOSECONDS)).any():
        raise SumsqError(
            f"Column {cells.name!r} starts with times in whole microseconds, but "
            f"{cells.first(is_finer)[1]}. Round the times, or save the table as Parquet."
        )
    if is_compact:
        cells.note(f"Read digits as dates ({style.order}) in", f"; {literal}.")
    elif not is_given and style.order not in _ORDERS:
        cells.note(f"Read dates as {style.order} in")
    elif not is_given:
        for convention in dates.conventions_used(text, style):
            cells.note(convention)
    cells.note_missing(text)
    return ticks


def _ticks(cells: Cells, text: pl.Series, style: DateStyle) -> pl.Series:
    """Null where a stripped cell is no date in this style."""
    if style.order in _ORDERS:
        return dates.ticks_of(text, style)
    try:
        return _times(text, style.order, style.unit).to_physical()
    except POLARS_FAILURES:
        raise SumsqError(
            f"In {cells.options.spelled('date_format')}, {style.order!r} is not a pattern that "
            "gives a whole date. Write one such as '%d/%m/%Y' or '%m/%d/%Y %H:%M'."
        ) from None


def _times(text: pl.Series, pattern: str, unit: dates.Unit) -> pl.Series:
    if pattern.endswith("%H"):  # polars takes no hour without its minutes
        text, pattern = text + ":00", pattern + ":%M"
    times = text.str.to_datetime(pattern.replace(".%f", "%.f"), time_unit=unit, strict=False)
    if "%Y" in pattern:  # which would take "21" for the year 21
        times = times.set(~text.str.contains(r"\d{4}").fill_null(False), None)
    elif "%y" in pattern:
        times = pl.select(dates.in_usual_century(pl.lit(times))).to_series()
    return times


def _ambiguous(cells: Cells, disagree: pl.Series, patterns: Sequence[str] = ()) -> SumsqError:
    cell, where = cells.first(disagree)
    meanings = ("hours", "minutes") if is_clock(cell) else ("day", "month")
    patterns = patterns or (clock.ORDERS if is_clock(cell) else tuple(dates.SHAPES))
    choices = (
        f"If it has the {meaning} first, use {cells.options.remedy(date_format=(pattern,))}."
        for meaning, pattern in zip(meanings, patterns, strict=True)
    )
    ratios = f" If it is no time, write {category_of(cells.name)}." if is_clock(cell) else ""
    return SumsqError(f"Column {cells.name!r} is ambiguous: {where}. {' '.join(choices)}{ratios}")
