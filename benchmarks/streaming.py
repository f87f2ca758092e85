"""Peak memory and time of a whole process that fits more than it holds. Linux only."""

import os
import subprocess
import sys
import tempfile

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from samples import data, frame_of

ROWS = 10**6  # in a row group, or in a file of a folder

# A process's first fit of a kind also imports the reader and loads or compiles kernels, which takes
# longer than 10⁷ rows of Parquet do. So the same call is made once before it is timed.
_REPORT = """
import re, sys, time, numpy as np, polars, sumsq

def report(*arguments, rows, **options):
    start = time.perf_counter()
    fit = sumsq.fit(*arguments, **options)
    fit.se
    seconds = time.perf_counter() - start
    assert fit.nobs == rows
    peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    print(f"{peak // 1024:,} MB, {seconds:.2f} s")
"""

_FILE = """
path, cov, threads = *sys.argv[1:], polars.thread_pool_size()
for copies in (1, 1, 10):
    report("y ~ .", [path] * copies, rows=copies * 10**7, cov=cov, threads=threads)
"""

_TWO_WAYS = """
rng = np.random.default_rng(0)
firm, year = np.divmod(np.arange(300_000), 20)
data = {"firm": firm, "year": year, "g": rng.integers(0, 400, len(firm))}
data |= {"x": rng.normal(size=len(firm)), "y": rng.normal(size=len(firm))}
report("y ~ x + C(g)", data, rows=len(firm), cluster=["firm", "year"])
"""

_EFFECTS = """
model, paths = "y ~ x0 + x1 | worker + year", sys.argv[1:]
sumsq.fit(model, paths[:2], cluster="worker").se
report(model, paths, rows=len(paths) * 10**6, cluster="worker")
"""


def _run(script, *arguments, **environment):
    """The lines that the script reports."""
    os.sync()  # or files just written would go to disk while it runs
    command = [sys.executable, "-W", "ignore", "-c", _REPORT + script, *arguments]
    return subprocess.check_output(command, env=os.environ | environment, text=True).splitlines()


def table():
    """A file of 10⁷ rows and 11 columns, in the page cache, is listed ten times to make 10⁸."""
    frame = frame_of(*data(10**7, 10))
    yield "| file | errors | threads | 10⁷ rows, first call | 10⁷ rows | 10⁸ rows |"
    yield "|---|---|--:|--:|--:|--:|"
    with tempfile.TemporaryDirectory() as folder:
        paths = {"CSV": f"{folder}/a.csv", "Parquet": f"{folder}/a.parquet"}
        frame.write_csv(paths["CSV"], float_precision=5)
        pq.write_table(frame.to_arrow(), paths["Parquet"], row_group_size=ROWS)
        for name, cov, threads in [
            ("CSV", "classical", 2),
            ("CSV", "classical", 16),
            ("Parquet", "classical", 2),
            ("Parquet", "classical", 16),
            ("Parquet", "HC3", 16),
        ]:
            cells = _run(_FILE, paths[name], cov, POLARS_MAX_THREADS=str(threads))
            yield f"| {name} | {cov} | {threads} | {' | '.join(cells)} |"


def two_way_table():
    yield "| task | peak memory and time | goal |\n|---|--:|--:|"
    _run(_TWO_WAYS)  # it may compile
    task = "300,000 rows, 400 levels, clustered by 15,000 firms and 20 years"
    yield f"| {task} | {_run(_TWO_WAYS)[0]} | 600 MB |"


def effects_table():
    """Five rows for each worker and year, on average. Clustered errors take the most passes."""
    yield "| Parquet | 10⁷ rows, 10⁵ workers | 10⁸ rows, 10⁶ workers |\n|---|--:|--:|"
    for order in ("sorted", "shuffled"):
        cells = [_effects_cell(files, order == "sorted") for files in (10, 100)]
        yield f"| {order} | {' | '.join(cells)} |"


def _effects_cell(files, is_sorted):
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{number:03}.parquet" for number in range(files)]
        for number, path in enumerate(paths):
            _part(number, files, is_sorted).write_parquet(path)
        return _run(_EFFECTS, *paths)[-1]


def _part(number, files, is_sorted):
    random = np.random.default_rng(number)
    worker = (number * ROWS + np.arange(ROWS)) // 100
    worker = worker if is_sorted else random.integers(0, files * ROWS // 100, ROWS)
    year = random.integers(2000, 2020, ROWS)
    x0, x1, noise = random.normal(size=(3, ROWS)) + np.sin(worker) + np.cos(year)
    return pl.DataFrame({"worker": worker, "year": year, "x0": x0, "x1": x1, "y": x0 - x1 + noise})
