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
