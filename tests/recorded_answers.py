"""R's answers to questions about a fit: those of questions/record.R, and the shared cases."""

import json

import numpy as np
import polars as pl
from oracles import ROOT, SHARED, shared_json

TRIAL_FILE = ROOT / "tests" / "questions" / "trial.csv"
TRIAL = pl.read_csv(TRIAL_FILE)
ANSWERS = json.loads(TRIAL_FILE.with_name("answers.json").read_text())

_CASES = {case["id"]: case for case in shared_json("models/cases.json", {"cases": []})["cases"]}


def shared_case(name):
    """Its table and its expected answers."""
    return pl.read_csv(SHARED / "models" / _CASES[name]["file"]), _CASES[name]["expected"]


def same(got, right, rtol=1e-9):
    np.testing.assert_allclose(np.asarray(got, float), np.asarray(right, float), rtol=rtol)
