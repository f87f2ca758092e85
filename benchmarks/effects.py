"""Absorbed effects and instruments, against fixest, pyfixest and within.

fixest needs an Rscript that has it, on the path or in the variable RSCRIPT.
"""

import os
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyfixest
import within
from measure import Task
from r_process import R

import sumsq

ROWS = 10**6


def workers(rows, random):
    """Each is seen for ten years."""
    worker, year = np.divmod(np.arange(rows), 10)
    return {"worker": worker, "year": year}


def attrition(rows, random):
    """Each enters in some year, and stays for 2 to 18."""
    spells = random.integers(2, 19, rows // 9)
    worker = np.repeat(np.arange(len(spells)), spells)[:rows]
    tenure = np.arange(rows) - (np.cumsum(spells) - spells)[worker]
    return {"worker": worker, "year": random.integers(0, 12, len(spells))[worker] + tenure}


def mixed(rows, random):
    return workers(rows, random) | {"firm": random.integers(0, rows // 230, rows)}


def chain(rows, random):
    """Each worker passes through ten neighbouring firms of a ring."""
    return workers(rows, random) | {"firm": np.arange(rows) % (rows // 230)}


def labour(rows, random):
    """Firms of skewed size in 200 regions. One in twenty moves each year, and seldom far."""
    levels = workers(rows, random)
    new_job = (levels["year"] == 0) | (random.random(rows) < 0.05)
    new_region = (levels["year"] == 0) | (new_job & (random.random(rows) < 0.02))

    def held_since(changes, draws):
        return draws[np.cumsum(changes) - 1]

    place = held_since(new_region, random.integers(0, 200, rows)) + held_since(
        new_job, random.random(rows)
    )
    sizes = np.cumsum(1 + random.pareto(1.2, rows // 58))
    return levels | {"firm": np.searchsorted(sizes, place / 200 * sizes[-1])}


def movers(rows, random):
    """The same, with no years."""
    return {name: codes for name, codes in labour(rows, random).items() if name != "year"}


def crossed(rows, random):
    """Few levels, each of which meets most others."""
    sizes = {"worker": 10_000, "firm": 1_000, "year": 100}
    return {name: random.integers(0, count, rows) for name, count in sizes.items()}


def trade(rows, random):
    """A gravity model: pairs of 220 countries, and each one's exports and imports by year."""
    pair, year = np.divmod(np.sort(random.permutation(220**2 * 25)[:rows]), 25)
    return {"worker": pair, "firm": pair // 220 * 25 + year, "year": pair % 220 * 25 + year}


def one_effect(rows, random):
    return {"worker": np.arange(rows) // 10}


def panel(graph, rows, predictors, is_shuffled):
    random = np.random.default_rng([rows, predictors])
    levels = {k: np.unique(v, return_inverse=True)[1] for k, v in graph(rows, random).items()}
    effects = sum(random.normal(size=codes.max() + 1)[codes] for codes in levels.values())
    columns = {f"x{j}": random.normal(size=rows) + effects / 2 for j in range(predictors)}
    y = (
        sum(random.uniform(0.2, 2) * x for x in columns.values())
        + effects
        + random.normal(size=rows)
    )
    frame = pd.DataFrame(columns | {"y": y} | levels)
    frame = frame.sample(frac=1, random_state=0, ignore_index=True) if is_shuffled else frame
    return f"y ~ {' + '.join(columns)} | {' + '.join(levels)}", frame


class Fixest(R):
    def __init__(self):
        super().__init__(f"library(fixest); setFixest_nthreads({len(os.sched_getaffinity(0))})")

    def fit(self, formula, frame, vcov):
        self.send("cells", frame.to_numpy(float))
        self.run("d <- as.data.frame(cells)")
        self.run(f"names(d) <- c({', '.join(map(repr, frame.columns))})")
        for name in frame.select_dtypes(int):
            self.run(f"d${name} <- as.integer(d${name})")
        return lambda: self.run(f"se(feols({formula}, d, vcov = {vcov}, notes = FALSE))")


def ours(formula, frame, **options):
    return lambda: sumsq.fit(formula, frame, **options).se


def pyfixests(formula, frame, is_hard=False):
    """Its default solver takes minutes on a hard graph."""

    def job(**options):
        lean = {"vcov": "iid", "lean": True, "copy_data": False, "store_data": False}
        return lambda: pyfixest.feols(formula, frame, **lean, **options)

    lsmr = {"pyfixest, LSMR": job(demeaner=pyfixest.LsmrDemeaner())}
    return lsmr if is_hard else lsmr | {"pyfixest": job()}


def demeaning(frame):
    """within only demeans, and is given its codes and columns ready made."""
    codes = np.asfortranarray(frame.select_dtypes(int), np.uint32)
    columns = np.asfortranarray(frame.select_dtypes(float))
    return {"within": lambda: within.solve_batch(codes, columns)}


def _cases(graphs):
    for graph in graphs:
        for predictors in (2, 10):
            for is_shuffled in (False, True):
                name = (
                    f"{graph.__name__.replace('_', ' ')} × {predictors}{', shuffled' * is_shuffled}"
                )
                yield name, *panel(graph, ROWS, predictors, is_shuffled)


def effects():
    fixest = Fixest()
    for name, formula, frame in _cases([one_effect]):
        yield Task(name, ours(formula, frame), {"fixest": fixest.fit(formula, frame, "'iid'")}, 5)
    for name, formula, frame in _cases(
        [workers, attrition, movers, mixed, chain, labour, crossed, trade]
    ):
        peers = {"fixest": fixest.fit(formula, frame, "'iid'")}
        peers |= pyfixests(formula, frame, is_hard=name.startswith(("movers", "chain", "labour")))
        yield Task(name, ours(formula, frame), peers | demeaning(frame))
    formula, frame = panel(workers, 2000, 2, False)
    yield Task("2,000 rows, two effects", ours(formula, frame), pyfixests(formula, frame), 5)


def clustered_effects():
    fixest = Fixest()
    for name, formula, frame in _cases([workers, mixed, chain, labour]):
        peer = {"fixest": fixest.fit(formula, frame, "~worker")}
        yield Task(f"{name}, clustered", ours(formula, frame, cluster="worker"), peer, 4)

    _, frame = panel(one_effect, ROWS, 12, False)
    frame["x0"] += frame["x10"] + frame["x11"]
    formula = f"y ~ {' + '.join(frame.columns[1:10])} | x0 ~ x10 + x11"
    peer = {"fixest": fixest.fit(formula, frame, "'hetero'")}
    yield Task("2 instruments, 10 regressors, HC1", ours(formula, frame, cov="HC1"), peer, 20)


_STREAMED = """
import re, sys, time, sumsq
sumsq.fit("y ~ x | a + b", {"y": [1, 2, 4, 3, 7], "x": [1, 3, 2, 5, 9], "a": [1] * 5, "b": [1] * 5})
start = time.perf_counter()
sumsq.fit("y ~ x0 + x1 | worker + year", sys.argv[1], cluster="worker").se
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(f"{peak // 1024:,} MB, {time.perf_counter() - start:.1f} s", end="")
"""


def streamed_table():
    """Five rows for each worker and year, on average. Clustered errors take the most passes."""
    yield "| Parquet | 10⁷ rows, 10⁵ workers | 10⁸ rows, 10⁶ workers |\n|---|--:|--:|"
    for order in ("sorted", "shuffled"):
        cells = []
        for files in (10, 100):
            with tempfile.TemporaryDirectory() as folder:
                for number in range(files):
                    _part(number, files, order == "sorted").write_parquet(
                        f"{folder}/{number:03}.parquet"
                    )
                command = [sys.executable, "-c", _STREAMED, folder]
                cells.append(
                    subprocess.run(command, check=True, capture_output=True, text=True).stdout
                )
        yield f"| {order} | {' | '.join(cells)} |"


def _part(number, files, is_sorted):
    random = np.random.default_rng(number)
    worker = (number * ROWS + np.arange(ROWS)) // 100
    worker = worker if is_sorted else random.integers(0, files * ROWS // 100, ROWS)
    year = random.integers(2000, 2020, ROWS)
    x0, x1, noise = random.normal(size=(3, ROWS)) + np.sin(worker) + np.cos(year)
    return pl.DataFrame({"worker": worker, "year": year, "x0": x0, "x1": x1, "y": x0 - x1 + noise})
