"""Fits from files and databases."""

import tempfile
from functools import partial

import duckdb
import ours
import pandas as pd
import peers
import polars as pl
import pyreadstat
from effects import demeaning, mixed, panel
from measure import Task
from penalties import sparse_problem
from samples import data, frame_of, predictors, shape

import sumsq


def files():
    with tempfile.TemporaryDirectory() as folder:
        yield from _against_reading(folder)
        for rows in (2300, 730_000):
            yield _effects(f"{folder}/effects.parquet", rows)
            yield _lasso(f"{folder}/lasso.csv", rows // 3)


def _against_reading(folder):
    frame = frame_of(*data(10**6, 10))
    for name, file, write, read, most in [
        ("CSV, 17 digits", "a.csv", frame.write_csv, pl.read_csv, 1.15),
        (
            "CSV, 5 decimals",
            "b.csv",
            partial(frame.write_csv, float_precision=5),
            pl.read_csv,
            1.15,
        ),
        ("Parquet", "a.parquet", frame.write_parquet, pl.read_parquet, 1.5),
    ]:
        path = f"{folder}/{file}"
        yield Task(
            f"{name} 1,000,000 × 11",
            ours.coefficients("y ~ .", path),
            {"polars, reading only": partial(read, path)},
            1 / most,
            is_baseline=True,
            prepare=partial(write, path),
        )


def _effects(path, rows):
    formula, frame = panel(mixed, rows, 3, False)

    def read():
        return pl.read_parquet(path).to_pandas()

    others = {
        "polars and within": lambda: demeaning(read())["within"](),
        "polars and pyfixest": lambda: peers.pyfixest_errors(formula, read())(),
    }
    name, write = f"3 effects from Parquet, {rows:,} rows", pl.from_pandas(frame).write_parquet
    return Task(name, ours.errors(formula, path), others, prepare=partial(write, path))


def _lasso(path, rows):
    frame = frame_of(*sparse_problem(rows, 17))
    names = predictors(frame)
    return Task(
        f"lasso from CSV {shape(rows, 17)}",
        lambda: sumsq.fit("y ~ .", path, lasso=0.05).coef,
        {"polars-ds": lambda: peers.polars_ds_fit(pl.read_csv(path), names, l1_reg=0.05)},
        prepare=partial(frame.write_csv, path, float_precision=5),
    )


def _by_pandas(read, **options):
    return lambda path: pl.from_pandas(read(path, **options))


def _by_pyreadstat(read):
    return lambda path: read(path, output_format="polars")[0]


def _pandas_csv(frame, path):
    frame.to_pandas().to_csv(path, index=False)


def _stata(frame, path):
    frame.to_pandas().to_stata(path, write_index=False)


# Each format's file name, the rows of its large case, its writer, and its quickest reader.
FORMATS = {
    "CSV": ("a.csv", 370_000, pl.DataFrame.write_csv, pl.read_csv),
    "Parquet": ("a.parquet", 370_000, pl.DataFrame.write_parquet, pl.read_parquet),
    "Stata": ("a.dta", 170_000, _stata, _by_pandas(pd.read_stata)),
    "SPSS": ("a.sav", 53_000, pyreadstat.write_sav, _by_pyreadstat(pyreadstat.read_sav)),
    "SAS": ("a.xpt", 53_000, pyreadstat.write_xport, _by_pyreadstat(pyreadstat.read_xport)),
    "JSON Lines": ("a.jsonl", 170_000, pl.DataFrame.write_ndjson, pl.read_ndjson),
    "Excel": (
        "a.xlsx",
        13_000,
        pl.DataFrame.write_excel,
        _by_pandas(pd.read_excel, engine="calamine"),
    ),
    "gzipped CSV": (
        "a.csv.gz",
        170_000,
        partial(pl.DataFrame.write_csv, compression="gzip"),
        pl.read_csv,
    ),
    "zstd CSV": (
        "a.csv.zst",
        170_000,
        partial(pl.DataFrame.write_csv, compression="zstd"),
        pl.read_csv,
    ),
    "zipped CSV": ("a.zip", 53_000, _pandas_csv, _by_pandas(pd.read_csv, engine="pyarrow")),
    "Delta Lake": ("delta", 370_000, pl.DataFrame.write_delta, pl.read_delta),
}


def formats():
    """The peer is the format's quickest reader, and then polars-ds."""
    for name, (file, large, write, read) in FORMATS.items():
        for rows in (130, large):
            with tempfile.TemporaryDirectory() as folder:
                yield _format(name, f"{folder}/{file}", rows, write, read)
    for rows in (130, 1_300_000):
        yield _relation(rows)


def _format(name, path, rows, write, read):
    frame = frame_of(*data(rows, 7)).select(pl.all().round(5))
    names = predictors(frame)
    return Task(
        f"{name} {shape(rows, 8)}",
        ours.coefficients("y ~ .", path),
        {"a reader and polars-ds": lambda: peers.polars_ds_fit(read(path), names)},
        prepare=partial(write, frame, path),
    )


def _relation(rows):
    frame, database = frame_of(*data(rows, 7)), duckdb.connect()
    database.from_arrow(frame.to_arrow()).create("sample")
    names, relation = predictors(frame), database.table("sample")
    return Task(
        f"DuckDB {shape(rows, 8)}",
        ours.coefficients("y ~ .", relation),
        {"DuckDB and polars-ds": lambda: peers.polars_ds_fit(relation.pl(), names)},
    )
