"""The command line, against a script that does the same. Each is a whole process."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
from effects import mixed, panel
from measure import Task, unchecked
from penalties import sparse_problem
from samples import data, formula_for, frame_of, shape

HEIGHTS = Path(__file__).parent.parent / "examples" / "heights.csv"

STATSMODELS = """
import sys, pandas, statsmodels.formula.api as smf
print(smf.ols(sys.argv[2], pandas.read_csv(sys.argv[1])).fit().summary())
"""
PYFIXEST = """
import sys, pandas, pyfixest
fit = pyfixest.feols(sys.argv[2], pandas.read_csv(sys.argv[1]), vcov={"CRV1": "worker"}, lean=True)
print(fit.coef().rename("coef").to_csv())
"""
SCIKIT_LEARN = """
import sys, polars
from sklearn.linear_model import Lasso
table = polars.read_csv(sys.argv[1])
fit = Lasso(0.05, precompute=True, tol=1e-6).fit(table.drop("y").to_numpy(), table["y"].to_numpy())
print("coef", fit.intercept_, *fit.coef_, sep="\\n")
"""


def _python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, check=True, capture_output=True, env=os.environ | environment
    ).stdout


def _printing(*arguments):
    return unchecked(partial(_python, *arguments))


def _coefficients(*arguments):
    return lambda: pl.read_csv(_python(*arguments).strip())["coef"]


def _first_run(*arguments):
    def job():
        with tempfile.TemporaryDirectory() as cache:
            _python(*arguments, NUMBA_CACHE_DIR=cache)

    return job


FIT = ("-m", "sumsq", "fit")


def command():
    # A slow peer is called only once, so its libraries' bytecode must be on disk by then.
    _python("-c", "import polars, pyfixest, sklearn.linear_model, statsmodels.formula.api")
    peer = {"pandas and statsmodels": _printing("-c", STATSMODELS, HEIGHTS, "son ~ father")}
    yield Task("command, 6 rows", _printing(*FIT, HEIGHTS), peer)
    yield Task("command, 6 rows, first run", _first_run(*FIT, HEIGHTS), peer)
    yield Task("command, --help", _printing("-m", "sumsq", "--help"), peer)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/a.csv"
        yield from _plain(path)
        for rows in (2300, 370_000):
            yield _effects(path, rows)
            yield _lasso(path, rows)


def _plain(path):
    frame = frame_of(*data(10**6, 10))
    write = partial(frame.write_csv, path)
    peer = {"pandas and statsmodels": _printing("-c", STATSMODELS, path, formula_for(frame))}
    name = "command, 1,000,000 × 11"
    yield Task(name, _printing(*FIT, path, "y ~ ."), peer, prepare=write)
    yield Task(f"{name}, first run", _first_run(*FIT, path, "y ~ ."), peer, 1 / 4, prepare=write)


def _effects(path, rows):
    formula, frame = panel(mixed, rows, 3, False)
    return Task(
        f"command, 3 effects, clustered, {rows:,} rows",
        _coefficients(*FIT, path, formula, "--cluster", "worker", "--format", "csv"),
        {"pandas and pyfixest": _coefficients("-c", PYFIXEST, path, formula)},
        prepare=partial(pl.from_pandas(frame).write_csv, path, float_precision=5),
    )


def _lasso(path, rows):
    frame = frame_of(*sparse_problem(rows, 17))
    return Task(
        f"command, lasso {shape(rows, 17)}",
        _coefficients(*FIT, path, "y ~ .", "--lasso", 0.05, "--format", "csv"),
        {"polars and scikit-learn": _coefficients("-c", SCIKIT_LEARN, path)},
        prepare=partial(frame.write_csv, path, float_precision=5),
    )
