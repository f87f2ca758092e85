"""Functions that take another way for long columns, against plain Python."""

import bisect
import datetime
from fractions import Fraction

import numpy as np
import pytest

import sumsq
from sumsq.design.summaries import PowerSums

PARTS = {
    "year": lambda day: day.year,
    "quarter": lambda day: (day.month + 2) // 3,
    "month": lambda day: day.month,
    "day": lambda day: day.day,
    "yday": lambda day: day.timetuple().tm_yday,
}


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("rows", [40, 3000], ids=["days are sparse", "days repeat"])
def test_parts_of_dates(part, rows):
    hours = np.random.default_rng(rows).integers(0, 900 * 24, rows).tolist()
    times = [datetime.datetime(1967, 12, 30) + datetime.timedelta(hours=h) for h in hours]
    data = {"d": np.array(times, "M8[us]"), "y": list(map(PARTS[part], times))}
    assert sumsq.fit(f"y ~ 0 + {part}(d)", data).fitted().tolist() == data["y"]


@pytest.mark.parametrize("count", [3, 64, 65, 130])
@pytest.mark.parametrize("right", [True, False])
def test_cut_on_and_beside_its_breaks(count, right):
    x = np.r_[np.arange(-2, 2 * count + 1) / 2, np.nan].repeat(2)
    find = bisect.bisect_left if right else bisect.bisect_right
    passed = np.array([find(range(count), each) for each in x])
    formula = f"y ~ 0 + cut(x, c({', '.join(map(str, range(count)))}), right={right})"
    with pytest.warns(sumsq.SumsqWarning, match="rows"):
        fit = sumsq.fit(formula, {"x": x, "y": passed})
    assert fit.coef.tolist() == list(range(1, count))
    assert fit.nobs == 4 * (count - 1)
    assert fit.r2 == 1


@pytest.mark.parametrize("size", [5e-324, 1e-310, 1.0, 1e308])
def test_power_sums_are_exact_at_any_size(size):
    values = np.random.default_rng(0).uniform(-1.7, 1.7, 300) * size
    sums = PowerSums.of_floats(values, with_squares=True)
    assert sums.total == sum(map(Fraction, values))
    assert sums.squares == sum(Fraction(each) ** 2 for each in values)


def test_an_interaction_orders_negative_levels_by_value():
    data = {"t": [-1, 10, -2, 2] * 2, "g": ["a"] * 8, "y": np.arange(8.0)}
    (levels,) = sumsq.fit("y ~ interaction(t, g)", data).spec.levels.values()
    assert levels == ["-2.a", "-1.a", "2.a", "10.a"]
