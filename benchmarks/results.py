"""Printing, comparing, saving and loading fits that are already made."""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import pyfixest
import statsmodels.formula.api as smf
from measure import Task, unchecked
from samples import data, formula_for, frame_of
from statsmodels.iolib.summary2 import summary_col

import sumsq


def results():
    for rows, columns in [(130, 4), (26_000, 70)]:
        with tempfile.TemporaryDirectory() as folder:
            yield from _results(frame_of(*data(rows, columns)).to_pandas(), Path(folder))


def _results(table, folder):
    size = f"{table.shape[1]} coefficients"
    formulas = ["y ~ x1", "y ~ x1 + x2", formula_for(table)]
    fits = [sumsq.fit(formula, table) for formula in formulas]
    by_statsmodels = [smf.ols(formula, table).fit() for formula in formulas]
    by_pyfixest = [pyfixest.feols(formula, table) for formula in formulas]
    fit, result = fits[-1], by_statsmodels[-1]

    peer = {"statsmodels": lambda: str(result.summary(slim=True))}
    yield Task(f"summary, {size}", unchecked(partial(str, fit)), peer)
    side_by_side = partial(summary_col, by_statsmodels, stars=True)
    yield Task(
        f"3 fits side by side, text, {size}",
        unchecked(lambda: str(sumsq.compare(fits, stars=True))),
        {"statsmodels": lambda: side_by_side().as_text()},
    )
    yield Task(
        f"3 fits side by side, LaTeX, {size}",
        unchecked(lambda: sumsq.compare(fits, stars=True).to_latex()),
        {
            "statsmodels": lambda: side_by_side().as_latex(),
            "pyfixest": lambda: pyfixest.etable(by_pyfixest, type="tex"),
        },
    )

    saved, pickled = folder / "fit.json", folder / "fit.pickle"
    result.remove_data()
    fit.save(saved)
    result.save(pickled)
    yield Task(
        f"save, {size}",
        unchecked(partial(fit.save, saved)),
        {"statsmodels' pickle": partial(result.save, pickled)},
    )
    yield Task(
        f"load, {size}",
        lambda: sumsq.load(saved).se,
        {"statsmodels' pickle": lambda: pickle.loads(pickled.read_bytes()).bse},
    )
