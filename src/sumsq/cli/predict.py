import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from sumsq.cli.common import check_outputs, file_options, open_files
from sumsq.errors import SumsqError, unknown_name

if TYPE_CHECKING:
    import polars as pl

_RISKY = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$"


@click.command()
@click.argument("model", metavar="MODEL.json")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--interval", type=click.Choice(["confidence", "prediction"]), help="Add low and high."
)
@click.option(
    "--level", type=float, default=0.95, metavar="L", help="Of the interval; 0.95 by default."
)
@click.option(
    "--unseen", type=click.Choice(["raise", "nan"]), default="raise", help="For a new level."
)
@click.option(
    "--weights", "--y-err", metavar="COL", help="Of the new rows, for a prediction interval."
)
@click.option("--keep", multiple=True, metavar="COL", help="A column to copy; repeatable.")
@click.option("-o", "--output", metavar="OUT.csv|parquet", help="Standard output by default.")
@file_options
def predict(
    model: str, files: tuple[str, ...], keep: tuple[str, ...], output: str | None, **options: Any
) -> None:
    """Predict with a model that `sumsq fit --save` wrote, a row out for each row in."""
    import polars as pl

    from sumsq import api
    from sumsq.inference.prediction import Asked, Predictor
    from sumsq.intake.inputs import pass_on
    from sumsq.sources.base import Use
    from sumsq.sources.tables import make_table
    from sumsq.writing import replacing

    output = None if output == "-" else output
    suffix = os.path.splitext(output or "")[1].lower()
    if suffix not in ("", ".csv", ".txt", ".parquet"):
        raise SumsqError(f"Cannot write {suffix} files. End the name in .csv or .parquet.")
    fit, source = api.load(model), open_files(files, options)
    check_outputs([output], [model, *source.paths()])
    for name in keep:
        if source.find(name) is None:
            raise unknown_name(name, source.names)
        if name == "fit" or (options["interval"] and name in ("low", "high")):
            raise SumsqError(
                f"--keep {name} clashes with a column of the output. Rename it in the file."
            )
    kept = [(name, Use.TEXT) for name in dict.fromkeys(keep)]
    frames = (
        make_table({name: batch.columns[name, use] for name, use in kept} | columns, "polars").cast(
            dict.fromkeys(keep, pl.String)
        )
        for columns, batch in Predictor(fit, Asked(**options)).of_source(source, kept)
    )
    with replacing(output) if output else contextlib.nullcontext(sys.stdout.buffer) as stream:
        (_write_parquet if suffix == ".parquet" else _write_csv)(frames, stream)
    pass_on(source.notes())


def _as_text(cells: "pl.Expr") -> "pl.Expr":
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    import polars as pl

    risky = cells.str.contains(_RISKY) & ~cells.str.contains(_NUMBER)
    return pl.when(risky).then("'" + cells).otherwise(cells)


def _write_csv(frames: Iterator["pl.DataFrame"], stream: BinaryIO) -> None:
    import polars as pl

    for number, frame in enumerate(frames):
        header = pl.DataFrame([frame.columns], orient="row") if number == 0 else pl.DataFrame()
        for rows in (header, frame):
            texts = [k for k, dtype in enumerate(rows.dtypes) if dtype == pl.String]
            rows = rows.with_columns(
                rows.select(_as_text(pl.nth(k))).to_series().alias(rows.columns[k]) for k in texts
            )
            stream.write(rows.write_csv(include_header=False).encode())
    stream.flush()


def _write_parquet(frames: Iterator["pl.DataFrame"], stream: BinaryIO) -> None:
    """polars cannot append to a Parquet file, so the batches wait on disk and stream from there."""
    import polars as pl

    with tempfile.TemporaryDirectory() as folder:
        paths: list[str] = []
        for frame in frames:
            paths.append(os.path.join(folder, f"{len(paths)}.parquet"))
            frame.write_parquet(paths[-1], compression="lz4", statistics=False)
        pl.scan_parquet(paths, glob=False).sink_parquet(stream)
