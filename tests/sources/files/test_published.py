"""Whole files, in the habits of those who publish them."""

import json
from pathlib import Path

import numpy as np
import pytest
from oracles import SHARED, needs_shared, shared_json
from sources.files.loading import fitted, pasted, remedies

import sumsq

PUBLISHED = Path(__file__).parent / "published"
CASES = json.loads((PUBLISHED / "cases.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_imitations(case):
    def is_right(source):
        return np.allclose(fitted(case["formula"], source)[0].coef, case["coef"], 1e-7, 1e-9)

    source = sumsq.read(PUBLISHED / case["file"], encoding=case.get("encoding"))
    if case["must"] == "stop":
        with pytest.raises(sumsq.SumsqError, match=r"sumsq\.read"):
            fitted(case["formula"], source)
        return
    try:
        assert is_right(source)
    except sumsq.SumsqError as error:
        assert case["must"] == "read or stop", error
        assert any(is_right(pasted(call)) for call in remedies(error))


@needs_shared
@pytest.mark.parametrize("case", shared_json("wild/wild.json", []), ids=lambda case: case["file"])
def test_real_files(case):
    names = [f"x{n + 1}" if isinstance(n, int) else f"`{n}`" for n in [case["y"], *case["x"]]]
    source = sumsq.read(SHARED / "wild" / case["file"], encoding=case.get("encoding"))
    fit, _ = fitted(f"{names[0]} ~ {' + '.join(names[1:])}", source)
    assert fit.nobs == case["n"]
    np.testing.assert_allclose(fit.coef, case["coef"], rtol=1e-11)
