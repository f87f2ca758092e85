"""Functions in a formula, and `where=`.

The quickest peer is polars-ds, on columns that polars' expressions compute. It has no splines.
"""

from functools import partial

import ours
import peers
import polars as pl
from measure import Task
from r_process import R
from samples import firms

x1, x2, age, day, g = map(pl.col, ["x1", "x2", "age", "day", "g"])

# The right side of a formula, sumsq's options, and the same columns as expressions.
BY_EXPRESSIONS = {
    "scale": ("scale(x1) + center(x2)", {}, [(x1 - x1.mean()) / x1.std(), x2 - x2.mean()]),
    "cut": (
        "x1 + cut(age, c(0, 18, 65, Inf))",
        {},
        [x1, age.is_between(18, 65, closed="right"), age > 65],
    ),
    "conditions": (
        "I(x1 > 0 & g == 'b') + ifelse(x2 > 0, x2, 0) + pmin(age, 65)",
        {},
        [(x1 > 0) & (g == "b"), pl.when(x2 > 0).then(x2).otherwise(0), age.clip(upper_bound=65)],
    ),
    "dates": (
        "days(day, since='2022-01-01') + I(month(day) == 12)",
        {},
        [(day - pl.date(2022, 1, 1)).dt.total_days(), day.dt.month() == 12],
    ),
    "lags": (
        "lag(x1, 1:2) + diff(x2)",
        {"order": "year", "panel": "firm"},
        [each.over("firm", order_by="year") for each in (x1.shift(1), x1.shift(2), x2.diff())],
    ),
    "where": ("x1 + x2", {"where": "age >= 18 & g != 'b'"}, [x1, x2]),
}
SPLINES = {"ns": "x1 + ns(age, df=4)", "bs": "x1 + bs(age, df=7)"}


def _by_polars(frame, columns, options):
    named = {f"term{j}": column.cast(float) for j, column in enumerate(columns)}
    query = frame.lazy().filter(age >= 18, g != "b") if "where" in options else frame.lazy()
    query = query.select("y", **named)
    query = query.drop_nulls() if "order" in options else query
    return lambda: peers.polars_ds_fit(query, list(named))


def formulas():
    r = R("fixest", "splines")
    for library, rows in [("polars", 130), ("pandas", 26_000), ("polars", 26 * 33_000)]:
        frame = firms(rows)
        table = frame.to_pandas()
        source, size = table if library == "pandas" else frame, f"{library}, {rows:,} rows"
        for name, (terms, options, columns) in BY_EXPRESSIONS.items():
            yield Task(
                f"{name}, {size}",
                ours.coefficients(f"y ~ {terms}", source, **options),
                {"polars-ds": _by_polars(frame, columns, options)},
            )
        for name, terms in SPLINES.items():
            yield Task(
                f"{name}, {size}",
                ours.errors(f"y ~ {terms}", source),
                {"fixest": peers.fixest_errors(r, f"y ~ {terms}")},
                prepare=partial(r.send_frame, table[["y", "x1", "age"]]),
            )
