"""Save models with the installed sumsq, and record its answers beside them.

Run it once for each new format, with the release that writes it: python record.py format-2
"""

import datetime
import json
import sys
import warnings
from pathlib import Path

import numpy as np

import sumsq

DAYS = [datetime.date(2020, 1 + d % 3, d * d % 28 + 1) for d in range(12)]
DATA = {
    "y": [2, 3, 5, 4, 7, 9, 8, 12, 11, 15, 13, 19.5],
    "x": [1.5, 2, 3, 4, 5, 6, 7, 8.25, 9, 10, 11, 12],
    "b": [d % 5 < 2 for d in range(12)],
    "c": [d % 2 == 0 for d in range(12)],
    "g": list("abc" * 4),
    "w": [1, 2, 3, 4] * 3,
    "lone": [0] * 11 + [1],
    "day": DAYS,
    "shift": [datetime.date(2020, 1, 1 + d // 6) for d in range(12)],
    "day_text": ["2021-03-01", "2021-03-02", "2021-04-07"] * 4,
    "truth_text": ["TRUE", "FALSE"] * 6,
    "half": ["1.5", "a", "a", "1.5"] * 3,
}
SECOND_BATCH = DATA | {"w": ["1", "2", "3A"] * 4}
MODELS = {
    "boolean-slopes": ("y ~ b + b:x", {}),
    "boolean-cells": ("y ~ 0 + b + b:c + g:c", {}),
    "boolean-crossed": ("y ~ x * b + C(c)", {"cov": "HC1"}),
    "pinv": ("y ~ x + I(2 * x) + g", {"aliased": "pinv"}),
    "ridge": ("y ~ x + b", {"ridge": 3}),
    "clusters": ("y ~ x", {"cluster": ["g", "w"]}),
    "leverage-1": ("y ~ x + lone", {"cov": "HC3"}),
    "hac": ("y ~ x + day", {"cov": "HAC", "lags": 2, "order": "x"}),
    "exact": ("y ~ poly(x, 2) + x:b", {"exact": True}),
    "y-err": ("y ~ x", {"y_err": "w"}),
    "dates": ("y ~ I(day - 2022 - 1 - 1) + C(shift)", {}),
    "categories": ('log(y) ~ C(g, ref="b") * x + offset(w)', {"weights": "w"}),
    "text": ("y ~ day_text + truth_text + half", {}),
}


def answers(fit):
    """All that is recorded of a loaded model, as arrays."""
    found = {"coef": fit.coef, "predict": fit.predict(DATA), "fit": [fit.nobs, fit.r2, fit.rss]}
    if fit.nobs == len(DATA["y"]):
        found["residuals"] = fit.residuals(data=DATA)
    else:
        found["second batch"] = fit.predict(SECOND_BATCH)
    if fit.cov_type != "none":
        found |= {"se": fit.se, "p": fit.p}
        found |= {kind: fit.predict(DATA, kind).to_numpy() for kind in ("confidence", "prediction")}
    return {name: np.array(values, float) for name, values in found.items()}


def fits():
    for name, (formula, options) in MODELS.items():
        yield name, sumsq.fit(formula, DATA, **options)
    batches = sumsq.Accumulator("y ~ x + C(w)").update(DATA)
    yield "mixed-levels", batches.update(SECOND_BATCH).fit()


if __name__ == "__main__":
    warnings.simplefilter("ignore", sumsq.SumsqWarning)
    folder = Path(__file__).parent / sys.argv[1]
    for name, fit in fits():
        fit.save(folder / f"{name}.json")
        loaded = sumsq.load(folder / f"{name}.json")
        recorded = {key: values.tolist() for key, values in answers(loaded).items()}
        text = json.dumps({"names": loaded.names, **recorded})
        (folder / f"{name}.answers").write_text(text + "\n")
