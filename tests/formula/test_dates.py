import re
from datetime import date, timedelta
from fractions import Fraction

import pytest
from oracles import BASE

import sumsq

DATA = {"y": BASE["y"], "d": [date(2022, 1, 1) + timedelta(int(x)) for x in BASE["x"]]}
DATA |= {"x": BASE["x"], "wait": [timedelta(int(x)) for x in BASE["x"]]}


@pytest.mark.parametrize("mark", ["", '"', "'"])
@pytest.mark.parametrize(
    "spelling",
    ["2022-01-01", "2022/1/1", "1/2/2022", "01.01.2022", "1/1/22", "2022 - 01 - 01", "1 Jan 2022"],
)
def test_a_bare_date_is_refused_with_a_remedy_that_works(spelling, mark):
    check_remedy(f"y ~ I(d - {mark}{spelling}{mark})")


@pytest.mark.parametrize("constant", ["2022", "20220101", "202201", "2022 - 1 - 1", "(2022)"])
def test_a_year_is_not_taken_for_a_count_of_days(constant):
    check_remedy(f"y ~ I(d - {constant})")


def check_remedy(formula):
    with pytest.raises(sumsq.SumsqError) as caught:
        sumsq.fit(formula, DATA)
    remedy = re.search(r"days\(.*?\)", str(caught.value))[0]
    fit = sumsq.fit(f"y ~ {remedy}", DATA, exact=True)
    assert fit.names[1] == 'days(d, since="2022-01-01")'
    assert list(fit.exact_coef) == [Fraction(2, 5), Fraction(46, 35)]


def test_days_work_wherever_arithmetic_does(tmp_path):
    days = 'days(d, since="2021-12-31T18:00-06:00")'
    fit = sumsq.fit(f"y ~ poly({days}, 2) + log({days} / 7)", DATA)
    expected = sumsq.fit("y ~ poly(x, 2) + log(x / 7)", DATA)
    assert fit.coef == pytest.approx(expected.coef, rel=1e-12)
    fit.save(tmp_path / "m.json")
    loaded = sumsq.load(tmp_path / "m.json")
    assert loaded.predict({"d": "2022-01-04"}) == pytest.approx(expected.predict({"x": 3}))
    assert "46/35" in str(sumsq.derive(f"y = a + b * {days}", DATA))


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ('days(x, since="2022-01-01")', "needs dates"),
        ('days(wait, since="2022-01-01")', "needs dates"),
        ('days(d, since="1/2/2022")', "year first"),
        ("days(d)", "year first"),
        ("days(d, since=2022-01-01)", 'Write since="2022-01-01"'),
        ("C(d, ref=2022-1-2)", 'Write ref="2022-01-02"'),
    ],
)
def test_mistakes_are_named(term, message):
    with pytest.raises(sumsq.SumsqError, match=message):
        sumsq.fit(f"y ~ {term}", DATA)


@pytest.mark.parametrize(
    ("term", "shift"),
    [("I(d - 18993)", 0), ("I(x - 2022 - 1 - 1)", 2024), ("I(wait - 2000)", 2000)],
)
def test_other_arithmetic_stands(term, shift):
    intercept = sumsq.fit(f"y ~ {term}", DATA, exact=True).exact_coef[0]
    assert intercept == Fraction(2, 5) + shift * Fraction(46, 35)


@pytest.mark.parametrize(
    "arithmetic",
    [
        "x/12/30/24",
        "x*1000/12/30",
        "x/2000/12/30",
        "x/2/12/30/24",
        "x/-12/30/24",
        "x*(1/12/30)",
        "(x + 1)/12/30/24",
        "x/12/30/24 - 1",
        "x**2-10-20",
        "x*2-10-20",
        "1/12/30*x",
        "-1/12/30*(x + 1)",
        "1 + (1/12/30)*x",
        "x-20-20-20",
        "x - 1/2/22e3",
    ],
)
def test_numbers_that_cannot_be_a_date_are_arithmetic(arithmetic):
    in_fractions = re.sub(r"[\de]+", r'Fraction("\g<0>")', arithmetic)
    column = [eval(in_fractions, {"Fraction": Fraction, "x": Fraction(x)}) for x in DATA["x"]]
    expected = sumsq.fit("y ~ z", {"y": DATA["y"], "z": column}, exact=True).exact_coef
    assert list(sumsq.fit(f"y ~ I({arithmetic})", DATA, exact=True).exact_coef) == list(expected)
    assert str(abs(expected[1])) in str(sumsq.derive(f"y = a + b * ({arithmetic})", DATA))


@pytest.mark.parametrize(
    "arithmetic",
    [
        "d - 1/2/22/365",
        "d - (1/2/22)/365",
        "d - 1/2/2022*x",
        "(d - 1/2/22)*x",
        "x*(1/2/22 - d)",
        "x/12/30/24 + d - 13/2/22",
        "24*d - 24*(2/13/22)",
        "x*d - x*2022-01-01",
        "d - I(1/2/22)",
        "x - 2022-10-15",
    ],
)
def test_numbers_that_may_be_a_date_are_refused(arithmetic):
    with pytest.raises(sumsq.SumsqError, match="looks like a date"):
        sumsq.fit(f"y ~ I({arithmetic})", DATA)
