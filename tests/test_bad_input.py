"""Random and outlandish input to the parsers and the loader. `fuzzing` has the longer run."""

import contextlib
import json
from random import Random

import pytest
from fuzzing.cases import CASES
from fuzzing.damage import with_checksum
from fuzzing.samples import fitted, table

import sumsq

pytestmark = pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")


@pytest.mark.parametrize(
    "name",
    [
        "formula",
        "where",
        "hypothesis",
        pytest.param("model", marks=pytest.mark.filterwarnings("ignore::RuntimeWarning")),
    ],
)
def test_random_input_gives_a_result_or_a_clear_error(name, tmp_path):
    results = 0
    for seed in range(30):
        calls = CASES[name](Random(seed), tmp_path)
        print(seed, ascii(next(calls)))
        for call in calls:
            with contextlib.suppress(sumsq.SumsqError):
                call()
                results += 1
    assert results > 10  # so the inputs are not all refused at once


@pytest.mark.parametrize(
    "expression",
    [
        "x * mean(x)",
        "scale(x)",
        "year(x)",
        "1 / lag(x)",
        "diff(x)",
        "is.na(x)",
        "number(x)",
        "cut(x, 0:2)",
        "(x + 1 > 'a')",
        "(interaction(x, 1) > 0)",
    ],
)
def test_a_function_of_rows_is_no_function_of_coefficients(expression):
    with pytest.raises(sumsq.SumsqError, match="works on columns"):
        fitted("line").estimate(expression)


def test_the_names_in_a_condition_are_coefficients():
    fit = fitted("line")
    assert fit.estimate("ifelse(const > -9, 2 * x, 0)").coef == pytest.approx(2 * fit["x"].coef)
    with pytest.raises(sumsq.SumsqError, match="no coefficient 'z'"):
        fit.estimate("x * (z > 0)")


@pytest.mark.parametrize(
    "expression",
    ["sin(x) * " * 200 + "1", f"pmax({'x, ' * 200}1)", f"pmax({'x, ' * 90}pmax({'x, ' * 90}1))"],
    ids=["product", "pmax", "nested"],
)
def test_a_vast_derivative_is_refused(expression):
    with pytest.raises(sumsq.SumsqError, match="too many parts"):
        fitted("line").estimate(expression)


def test_a_short_condition_cannot_stand_for_a_vast_one():
    with pytest.raises(sumsq.SumsqError, match="middle of another"):
        sumsq.fit("y ~ x", table(), where="(0 < " * 40 + "x" + " < 9)" * 40)
    with pytest.raises(sumsq.SumsqError, match="ranges have over"):
        sumsq.fit("y ~ x", table(), where=" | ".join(["t in 1:5000"] * 5000))
    assert sumsq.fit("y ~ x", table(), where="(1 < t < 5) > 0 < t + (t > 0) < 5").nobs == 6


def test_a_model_that_could_not_be_opened_is_not_saved(tmp_path):
    fit = sumsq.fit("y ~ (x + dose + far)^3", table(), exact=True)  # a pivot is below 1e-324
    with pytest.raises(sumsq.SumsqError, match="beyond the range"):
        fit.save(tmp_path / "m.json")
    assert not (tmp_path / "m.json").exists()


@pytest.mark.parametrize(
    ("kind", "keys", "value"),
    [
        ("CR2", ["settings", "clusters"], []),
        ("lags", ["settings", "time_step", "size"], 10**309),
        ("exact", ["factorization", "l_inverse", 0, 1], "inf"),
        ("line", ["factorization", "root_scale"], "9" * 400),
        ("line", ["factorization", "rss"], "9" * 400),
        ("line", ["factorization", "tss"], "inf"),
        ("dates", ["factorization", "d_lt", 0, 7], 5e-324),
        ("aliased", ["factorization", "norm", 2], "-inf"),
        ("effects", ["factorization", "norm", 1], "inf"),
        ("exact", ["factorization", "d_lt", 1, 8], "-inf"),
        ("crossed", ["factorization", "log_weights"], "9" * 400),
        ("two ways", ["factorization", "absorbed"], 10**400),
        ("two ways", ["cov", "name"], "classical"),
        ("lags", ["covariance", "df"], "-inf"),
        ("lasso", ["factorization", "l_inverse", 0, 1], "nan"),
        ("instruments", ["factorization", "d_lt", 1, 0], -1.7e308),
        ("dates", ["time_zones", "zoned"], "1/(" * 400),
        ("lasso", ["factorization", "kept", 0], False),
        ("crossed", ["covariance", "root", 0], 1.7e308),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_value_that_no_fit_has_is_refused(kind, keys, value, tmp_path):
    path = tmp_path / "m.json"
    fitted(kind).save(path)
    document = json.loads(path.read_text())
    parent = document["model"]
    for key in keys[:-1]:
        parent = parent[key]
    parent[keys[-1]] = value
    path.write_bytes(with_checksum(document))
    with pytest.raises(sumsq.SumsqError, match="not a whole sumsq model"):
        sumsq.load(path)


def test_restrictions_may_be_repeated_at_any_length():
    fit = fitted("line")
    assert fit.test(", ".join(["x"] * 3000)).f == pytest.approx(fit["x"].t ** 2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_test_beyond_float64_is_refused():
    with pytest.raises(sumsq.SumsqError, match="beyond the range"):
        sumsq.fit("y ~ (x + dose + far)^3", table(), exact=True).test("x")


def test_predictions_need_no_boolean_instrument():
    fit, rows = sumsq.fit("y ~ 0 + x | w ~ I(t > 2)", table()), table()[["w", "x"]]
    assert fit.predict(rows) == pytest.approx(rows.to_numpy() @ fit.coef)


def test_an_instrumented_category_needs_two_levels():
    with pytest.raises(sumsq.SumsqError, match="have no columns"):
        sumsq.fit("y ~ x | C(same) ~ z", table())


def test_a_vast_range_of_keys_is_not_spelled_out(tmp_path):
    fitted("responses").save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    document["model"]["naming"]["columns"][0]["levels"] = {"range": [0, 10**12, 1]}
    path.write_bytes(with_checksum(document))
    assert set(sumsq.load(path).table()["response"]) == {0, 1}


def test_half_a_character_in_a_level_is_named():
    fit = sumsq.fit("y ~ g", {"g": ["a", "\ud800", "a", "\ud800"], "y": [1, 2, 4, 8]})
    with pytest.raises(sumsq.SumsqError, match="half a character"):
        fit.table()
