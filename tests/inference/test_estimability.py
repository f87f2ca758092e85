"""With aliased columns, only what the data decides gets a number."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from oracles import BASE, Exact

import sumsq
from sumsq import SumsqError, SumsqWarning
from sumsq.cli import main

TIED = BASE | {"z": [x + 1 for x in BASE["x"]]}
NEW = {"x": [4, 4, 4], "z": [500, 5, 5.000001]}
RIGHT = [np.nan, 198 / 35, np.nan]


def quiet_fit(*args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SumsqWarning)
        return sumsq.fit(*args, **options)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("source", ["dict", "array", "pandas", "lazy", "csv"])
def test_a_row_that_breaks_the_dependency_is_nan(source, exact, tmp_path):
    frame = pl.DataFrame(NEW, strict=False)
    frame.write_csv(tmp_path / "new.csv")
    new = {
        "dict": NEW,
        "array": frame.to_numpy(),
        "pandas": pd.DataFrame(NEW),
        "lazy": frame.lazy(),
        "csv": tmp_path / "new.csv",
    }[source]
    fit = quiet_fit("y ~ x + z", TIED, exact=exact)
    fit.save(tmp_path / "model.json")
    for model in (fit, sumsq.load(tmp_path / "model.json")):
        with pytest.warns(SumsqWarning, match="2 rows, where it is not estimable") as caught:
            np.testing.assert_allclose(model.predict(new), RIGHT, rtol=1e-14)
        assert [each.filename for each in caught] == [__file__]
        with pytest.warns(SumsqWarning, match="not estimable"):
            table = model.predict(new, interval="prediction").to_numpy()
        assert np.isnan(table).sum(axis=1).tolist() == [3, 0, 3]


def test_the_command_line_warns_once(tmp_path):
    quiet_fit("y ~ x + z", TIED).save(tmp_path / "model.json")
    (tmp_path / "new.csv").write_text("x,z\n4,500\n4,5\n")
    paths = [str(tmp_path / name) for name in ("model.json", "new.csv")]
    result = CliRunner().invoke(main, ["predict", *paths])
    _, first, second = result.stdout.splitlines()
    assert first in ("", "NaN")
    assert float(second) == pytest.approx(198 / 35)
    assert result.stderr.count("not estimable") == 1


def test_many_batches_give_one_warning():
    x = np.arange(300_000.0)
    with pytest.warns(SumsqWarning, match="150,000 rows") as caught:
        values = quiet_fit("y ~ x + I(z)", TIED).predict({"x": x, "z": x + x % 2})
    assert len(caught) == 1
    assert (np.isnan(values) == (x % 2 == 0)).all()


@pytest.mark.parametrize("empty", ["au", "av", "bu", "bv"])
def test_an_empty_cell(empty):
    cells = [cell for cell in ("au", "av", "bu", "bv") if cell != empty]
    g, h = zip(*cells * 2, strict=True)
    fit = quiet_fit("y ~ g * h", {"g": list(g), "h": list(h), "y": BASE["y"]})
    g, h = zip(*cells, empty, strict=True)
    with pytest.warns(SumsqWarning, match="1 row,"):
        np.testing.assert_allclose(fit.predict({"g": list(g), "h": list(h)}), [3, 5, 7, np.nan])


def test_the_pseudo_inverse_keeps_its_points_but_not_its_intervals():
    fit = sumsq.fit("y ~ x + z", TIED, aliased="pinv")
    coef = np.linalg.pinv(np.column_stack([np.ones(6), TIED["x"], TIED["z"]])) @ TIED["y"]
    points = np.column_stack([np.ones(3), NEW["x"], NEW["z"]]) @ coef
    np.testing.assert_allclose(fit.predict(NEW), points)
    with pytest.warns(SumsqWarning, match="The interval is NaN for 2 rows"):
        table = fit.predict(NEW, interval="confidence")
    np.testing.assert_allclose(table["fit"], points)
    assert table["low"].is_finite().fill_null(False).to_list() == [False, True, False]


@pytest.mark.parametrize("seed", range(60))
def test_rows_that_keep_the_dependency_are_estimable_in_any_units(seed):
    rng = np.random.default_rng(seed)
    dtype, decades = (np.float32, 8) if seed % 3 == 0 else (np.float64, 100)
    units, n = 10.0 ** rng.uniform(-decades, decades, 4), rng.choice([5, 30, 2000])
    recipe, centre = rng.normal(size=3), rng.choice([0, 100])

    def rows(count, reach=1.0, miss=0.0):
        a, b, other = centre + reach * rng.normal(size=(3, count))
        tied = recipe[0] + recipe[1] * a + recipe[2] * b + miss
        return (np.column_stack([a, other, b, tied]) * units).astype(dtype)

    X, weights = rows(n), 10.0 ** rng.uniform(-3, 3, n) * units[0] if seed % 2 else None
    fit = quiet_fit(X, rng.normal(size=n), weights=weights, exact=seed % 5 == 4)
    assert fit.aliased == ["x4"]
    for new in (X, X.astype(float), rows(50), rows(50, reach=1e9)):
        assert np.isfinite(fit.predict(new)).all()
    with pytest.warns(SumsqWarning, match="50 rows"):
        fit.predict(rows(50, miss=1.0 if dtype == np.float32 else 1e-5))


@pytest.mark.parametrize("miss", 10.0 ** np.arange(-15, -9, 0.5))
@pytest.mark.parametrize("weight", [1, 1e-12])
def test_a_fitted_row_that_holds_all_of_a_near_dependency_is_estimable(miss, weight):
    x, y = np.random.default_rng(0).normal(size=(2, 10_000))
    x[0] = 0.0
    X, weights = np.column_stack([x, x]), np.ones(len(x))
    X[0, 1], weights[0] = miss, weight
    assert np.isfinite(quiet_fit(X, y, weights=weights).predict(X)).all()


def test_new_rows_may_be_coarser_than_the_fitted_ones():
    celsius = np.random.default_rng(0).normal(15, 8, 40)
    data = {"c": celsius, "k": celsius + 273.15, "y": celsius**2}
    fit = quiet_fit("y ~ c + k + c:k + c^2", data)
    coarse = {name: values.astype(np.float32) for name, values in data.items()}
    np.testing.assert_allclose(fit.predict(coarse), data["y"], rtol=1e-5)


def test_whole_numbers_far_from_zero_are_held_to_the_unit():
    start = 1_700_000_000_000_000_000 + np.array([0, 40, 90, 170, 300, 310])
    taken = np.array([3, 1, 4, 1, 5, 9])
    data = {"start": start, "taken": taken, "end": start + taken, "y": BASE["y"]}
    fit = quiet_fit("y ~ start + taken + end", data)
    assert np.isfinite(fit.predict(data)).all()
    with pytest.warns(SumsqWarning, match="6 rows"):
        fit.predict(data | {"end": data["end"] + 1})


@pytest.mark.parametrize("options", [{}, {"aliased": "pinv"}, {"exact": True}])
def test_a_hypothesis_is_tested_only_if_it_is_estimable(options):
    data = TIED | {"w": [1, 0, 0, 1, 1, 3]}
    fit = quiet_fit("y ~ x + z + w", data, **options)
    for hypothesis in ("x = 0", "z = 0", "Intercept = 0", "x = z", "w = 0, x = 1"):
        with pytest.raises(SumsqError, match=r"not estimable.*'Intercept', 'x', 'z'\."):
            fit.test(hypothesis)
    right = Exact(np.column_stack([data["x"], data["w"]]), data["y"])
    squares = (right.coef.astype(float) / right.se) ** 2
    tests = [fit.test(each).f for each in ("Intercept + z = 0", "x + z = 0", "w = 0")]
    np.testing.assert_allclose(tests, squares, rtol=1e-12)


def test_the_warning_and_the_summary_name_every_term_of_a_dependency():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(40), 3)
    data = {"person": person, "black": person % 2, "union": rng.normal(size=120)}
    with pytest.warns(SumsqWarning) as caught:
        fit = sumsq.fit("y ~ black + union + C(person)", data | {"y": rng.normal(size=120)})
    for text in (str(caught[0].message), " ".join(str(fit).split())):
        assert "the effects of 'black', 'person'." in text
        assert "depend on which column was dropped" in text


def test_no_term_is_cut_from_long_or_many_dependencies():
    rng = np.random.default_rng(0)
    free = rng.normal(size=(60, 22))
    X = np.column_stack([free, free[:, :7], free[:, 7:21].sum(axis=1)])
    with pytest.warns(SumsqWarning) as caught:
        sumsq.fit(X, rng.normal(size=60))
    message = str(caught[0].message)
    assert [j for j in range(1, 31) if f"'x{j}'" not in message] == [22]


def test_a_plot_leaves_out_the_curve_between_the_rows_that_decide_it():
    fit = quiet_fit("y ~ poly(x, 3)", BASE | {"x": [1, 1, 2, 2, 4, 4]})
    x, y = fit.plot().axes[0].lines[-1].get_data()
    assert x[np.isfinite(y)].tolist() == [1, 2, 4]
