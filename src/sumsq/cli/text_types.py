"""The type that a column of a text file takes in Parquet, where taking it loses nothing."""

import polars as pl

from sumsq.sources.cell_patterns import PLAINLY_MISSING

# No leading zero or plus sign: 007 and +4420 are names.
_INTEGER = r"^(0|-?[1-9][0-9]*)$"
# A float holds every whole number of 15 digits. Longer ones may be IDs.
_FLOAT = r"^-?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?$"
_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$"
_TIME = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?$"


def with_plain_type(table: pl.LazyFrame, name: str) -> pl.Expr:
    """The column in the first type that all its cells plainly spell, or else as it is."""
    text = pl.col(name)
    cells = pl.when(~text.is_in(["", *PLAINLY_MISSING])).then(text)
    times = cells.str.replace("T", " ", literal=True)
    readings = {
        _INTEGER: cells.cast(pl.Int64, strict=False),
        _FLOAT: cells.cast(pl.Float64, strict=False),
        "^(?i:true|false)$": cells.str.to_lowercase() == "true",
        _DATE: cells.str.to_date("%Y-%m-%d", strict=False),
        _TIME: times.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False),
    }

    def suits(pattern: str, rows: pl.LazyFrame) -> bool:
        is_read = cells.str.contains(pattern) & readings[pattern].is_not_null()
        return bool(
            rows.select((is_read | cells.is_null()).all()).collect(engine="streaming").item()
        )

    # The first cells rule out most types, which saves a pass for each.
    first = table.select(text).filter(cells.is_not_null()).head(100).collect(engine="streaming")
    for pattern, values in readings.items():
        if first.height and suits(pattern, first.lazy()) and suits(pattern, table):
            return values
    return text
