"""i(): a column for each level but one, times a number."""

import numpy as np
import pytest
from oracles import SHARED, needs_shared, shared_json

import sumsq
from sumsq.formula import parse_formula

RNG = np.random.default_rng(0)
G = np.tile([-1, 0, 1], 10)
X, Z, Y = RNG.integers(-9, 10, (3, 30)).astype(float)
B, H = X > 0, np.repeat(["u", "v"], 15)
DATA = {"y": Y, "g": G, "x": X, "z": Z, "b": B, "h": H}
ONE = {"Intercept": np.ones(30)}


def by_level(name, values, levels):
    return {f"g[{level}]{name}": (level == G) * values for level in levels}


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("i(g, x) + z", ONE | by_level(":x", X, [-1, 0, 1]) | {"z": Z}),
        ("i(g, x, ref=0)", ONE | by_level(":x", X, [-1, 1])),
        ("x + i(g, x, -1)", ONE | {"x": X} | by_level(":x", X, [0, 1])),
        ("0 + i(g, b)", by_level(":b", B, [-1, 0, 1])),
        ("i(g, x/2 + z, ref=1)", ONE | by_level(":I(x/2 + z)", X / 2 + Z, [-1, 0])),
        ("i(g)", ONE | by_level("", 1, [0, 1])),
        ("i(g, x, ref=0):z", ONE | by_level(":x:z", X * Z, [-1, 1])),
        ("0 + i(g, ref=0) + h", by_level("", 1, [-1, 1]) | {"h[u]": H == "u", "h[v]": H == "v"}),
        (
            "i(g, x, ref=0) + i(h, x, ref='v')",
            ONE | by_level(":x", X, [-1, 1]) | {"h[u]:x": (H == "u") * X},
        ),
    ],
)
def test_the_columns_are_those_built_by_hand(terms, columns, exact, tmp_path):
    matrix = np.column_stack(list(columns.values())).astype(float)
    coef = np.linalg.lstsq(matrix, Y, rcond=None)[0]
    fit = sumsq.fit(f"y ~ {terms}", DATA, exact=exact)
    fit.save(tmp_path / "model.json")
    for model in (fit, sumsq.load(tmp_path / "model.json")):
        assert list(model.names) == list(columns)
        assert model.coef == pytest.approx(coef, abs=1e-12)
        assert model.predict(DATA) == pytest.approx(matrix @ coef, abs=1e-12)


def test_the_tree_remembers_the_call():
    ((period, treat),) = parse_formula("y ~ i(period, treat, ref=-1)", None).terms
    assert period.part_of == treat.part_of
    assert (period.part_of.function, period.references) == ("i", (-1,))
    assert parse_formula("y ~ i(g)", None) == parse_formula("y ~ C(g)", None)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("i(g, 0)", "name it with ref="),
        ("i(g, x, ref=c(0, x))", "levels to leave out"),
        ("i(g, x, ref=c())", "levels to leave out"),
        ("i(g, x, ref=[0, 1))", "levels to leave out"),
        ("C(g, ref=c(0, 1))", "the baseline level"),
        ("i(g, y)", "is the response"),
        ("i(g, x, ref=7)", "level 7"),
        ("i(g, h)", "'h'"),
    ],
)
def test_mistakes(term, message):
    with pytest.raises(sumsq.SumsqError, match=message):
        sumsq.fit(f"y ~ {term}", DATA)


@needs_shared
def test_an_event_study_on_dummies_is_that_of_fixest(tmp_path):
    cases = shared_json("models/cases.json", {})["cases"]
    (expected,) = [case["expected"] for case in cases if case["id"] == "fe_event_study"]
    formula = "y ~ x1 + i(period, treat, ref=5) + C(id) + C(period)"
    fit = sumsq.fit(formula, SHARED / "models" / "base_did.csv")
    fit.save(tmp_path / "model.json")
    names = ["x1", *(f"period[{period}]:treat" for period in range(1, 11) if period != 5)]
    coef, se = expected["coef_lm_dummies"], expected["vcov"]["iid"]["se"]
    for model in (fit, sumsq.load(tmp_path / "model.json")):
        assert list(model.names[1:11]) == names
        assert model.coef[1:11] == pytest.approx(list(coef.values()), rel=1e-11)
        assert model.se[1:11] == pytest.approx(list(se.values()), rel=1e-9)
