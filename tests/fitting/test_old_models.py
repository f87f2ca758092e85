"""Models saved by releases give the answers that those releases gave."""

import json
from pathlib import Path

import numpy as np
import pytest
from fitting.models.record import answers

import sumsq

MODELS = Path(__file__).parent / "models"


@pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")
@pytest.mark.parametrize("path", sorted(MODELS.glob("*/*.json")), ids=lambda path: path.stem)
def test_a_released_model_gives_its_recorded_answers(path, tmp_path):
    recorded = json.loads(path.with_suffix(".answers").read_text())
    sumsq.load(path).save(tmp_path / "again.json")
    for fit in (sumsq.load(path), sumsq.load(tmp_path / "again.json")):
        assert fit.names == recorded["names"]
        for name, values in answers(fit).items():
            np.testing.assert_allclose(values, recorded[name], rtol=1e-13, err_msg=name)


def test_a_released_model_goes_on_predicting_rows_that_are_not_estimable(tmp_path):
    sumsq.load(MODELS / "format-1-aliased.json").save(tmp_path / "again.json")
    for path in (MODELS / "format-1-aliased.json", tmp_path / "again.json"):
        with pytest.warns(sumsq.SumsqWarning, match="arbitrary for 1 row"):
            predicted = sumsq.load(path).predict({"x": [4, 4], "z": [5, 500]})
        np.testing.assert_allclose(predicted, 198 / 35, rtol=1e-14)
