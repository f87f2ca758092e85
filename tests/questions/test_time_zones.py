"""hour(d) reads a chosen time on the clock of the column's zone."""

import numpy as np
import pytest

import sumsq

pd = pytest.importorskip("pandas")

TIMES = pd.date_range("2022-01-31 10:00", periods=9, freq="h", tz="Asia/Tokyo")
X = np.array([1.0, 4, 2, 8, 5, 7, 3, 9, 6])
ROWS = pd.DataFrame({"d": TIMES, "x": X, "y": TIMES.hour.to_numpy() * X})
NOON = [TIMES[2], "2022-01-31T03:00Z", "2022-01-31T12:00+09:00", "2022-01-31 12:00"]


@pytest.mark.parametrize("noon", NOON)
def test_a_chosen_time(noon):
    fit = sumsq.fit("y ~ hour(d):x", ROWS)
    assert list(fit.means("x", at={"x": 1, "d": noon})["coef"]) == pytest.approx([12])
    assert list(fit.slopes("x", at={"d": noon})["coef"]) == pytest.approx([12])


def test_the_mean_time():
    fit = sumsq.fit("y ~ hour(d):x", ROWS)
    assert list(fit.means("x", at={"x": 1})["coef"]) == pytest.approx([14])


def test_times_with_and_without_a_zone_are_not_mixed():
    with pytest.raises(sumsq.SumsqError, match="only some times"):
        sumsq.fit("y ~ hour(d):x", ROWS).means("d", at={"d": NOON})


@pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")
def test_a_moment_has_one_prediction_in_whichever_zone_it_is_given(tmp_path):
    fit = sumsq.fit("y ~ hour(d):x + I(d >= '2022-01-31 14:00')", ROWS)
    fit.save(tmp_path / "m.json")
    ROWS.to_csv(tmp_path / "rows.csv")
    spellings = [
        TIMES.tz_convert("UTC"),
        TIMES.tz_convert("America/Lima"),
        TIMES.tz_localize(None),  # which is taken as on the same clock
        list(TIMES.to_pydatetime()),
        [each.isoformat() for each in TIMES],
    ]
    for model in (fit, sumsq.load(tmp_path / "m.json")):
        for new in (*({**ROWS, "d": each} for each in spellings), tmp_path / "rows.csv"):
            assert model.predict(new) == pytest.approx(ROWS["y"])
            assert model.fitted(data=new) == pytest.approx(ROWS["y"])
