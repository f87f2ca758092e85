"""Peak memory and time of a whole process that fits files of 11 columns. Linux only."""

import os
import subprocess
import sys
import tempfile

import peers
import pyarrow.parquet as pq
from tasks import data

_FIT = """
import re, sys, time, polars, sumsq
sumsq.fit([1, 2, 3], [1, 2, 4], cov="HC3")
start = time.perf_counter()
paths = [sys.argv[1]] * int(sys.argv[2])
sumsq.fit("y ~ .", paths, cov=sys.argv[3], threads=polars.thread_pool_size())
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(f"{peak // 1024} MB, {time.perf_counter() - start:.1f} s", end="")
"""


def _run(path, copies, cov, threads):
    command = [sys.executable, "-c", _FIT, path, str(copies), cov]
    environment = os.environ | {"POLARS_MAX_THREADS": str(threads)}
    return subprocess.run(
        command, env=environment, check=True, capture_output=True, text=True
    ).stdout


def table():
    """A file of 1e7 rows is listed ten times to make 1e8."""
    frame = peers.frame_of(*data(10**7, 10))
    yield "| file | errors | threads | 10⁷ rows | 10⁸ rows |\n|---|---|--:|--:|--:|"
    with tempfile.TemporaryDirectory() as folder:
        paths = {"CSV": f"{folder}/a.csv", "Parquet": f"{folder}/a.parquet"}
        frame.write_csv(paths["CSV"], float_precision=5)
        pq.write_table(frame.to_arrow(), paths["Parquet"], row_group_size=10**6)
        for name, path in paths.items():
            for cov, threads in [("classical", 2), ("classical", 16), ("HC3", 16)]:
                cells = (_run(path, copies, cov, threads) for copies in (1, 10))
                yield f"| {name} | {cov} | {threads} | {' | '.join(cells)} |"


_TWO_WAYS = """
import re, time, numpy as np, sumsq
rng = np.random.default_rng(0)
firm, year = np.divmod(np.arange(300_000), 20)
data = {"firm": firm, "year": year, "g": rng.integers(0, 400, len(firm))}
data |= {"x": rng.normal(size=len(firm)), "y": rng.normal(size=len(firm))}
start = time.perf_counter()
sumsq.fit("y ~ x + C(g)", data, cluster=["firm", "year"]).se
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(f"{peak // 1024} MB | {time.perf_counter() - start:.1f} s", end="")
"""


def two_way_table():
    yield "| task | peak | time | goal |\n|---|--:|--:|--:|"
    for _ in range(2):  # the first run may compile
        done = subprocess.run(
            [sys.executable, "-W", "ignore", "-c", _TWO_WAYS], check=True, capture_output=True
        )
    task = "300,000 rows, 400 levels, clustered by 15,000 firms and 20 years"
    yield f"| {task} | {done.stdout.decode()} | 600 MB |"
