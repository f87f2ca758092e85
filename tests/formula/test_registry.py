"""A function that is registered, and nothing more, works everywhere."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest

import sumsq
from sumsq.formula import formula_text, parse_formula
from sumsq.formula.function_registry import FUNCTIONS, Parameter, Transform, register
from sumsq.formula.functions.elementary import Elementary
from sumsq.formula.tree import Number, Product, Sum

# The hypotenuses are 5, 13, 17, 25 and 29.
DATA = {"a": [3, 5, 8, 7, 20], "b": [4, 12, 15, 24, 21], "y": [1, 4, 4, 9, 8]}


class Blend(Transform):
    """blend(a, b, share=1/3) is a + share * (b - a)."""

    name = "blend"
    aliases = ("mix",)
    parameters = (
        Parameter("a"),
        Parameter("b"),
        Parameter("share", is_constant=True, accepts=lambda share: isinstance(share, Fraction)),
        Parameter("note", is_constant=True, keyword_only=True, required=False),
    )
    is_rounded = False

    def evaluate(self, call, evaluator):
        a, b = call.operands
        step = Product((("*", Number(call.constant("share"))), ("*", Sum((("+", b), ("-", a))))))
        return evaluator.value(Sum((("+", a), ("+", step))))


@pytest.fixture(autouse=True)
def toy_functions():
    before = set(FUNCTIONS)
    register(Elementary("hypot", np.hypot, a="a/hypot(a, b)", b="b/hypot(a, b)"), Blend())
    yield
    for name in set(FUNCTIONS) - before:
        del FUNCTIONS[name]


def line_through(x):
    """The intercept and slope of y on x, in fractions."""
    x, y = [Fraction(each) for each in x], DATA["y"]
    mean_x, mean_y = sum(x) / len(x), Fraction(sum(y), len(y))
    slope = sum((u - mean_x) * v for u, v in zip(x, y, strict=True)) / sum(
        (u - mean_x) ** 2 for u in x
    )
    return [mean_y - slope * mean_x, slope]


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("written", "name", "function", "is_rounded"),
    [
        ("np.hypot(a,b)", "hypot(a, b)", math.hypot, True),
        ("mix(a,b,1/3)", "blend(a, b, share=1/3)", lambda a, b: a + Fraction(b - a, 3), False),
    ],
)
def test_fit_predict_print_save_and_load(written, name, function, is_rounded, exact, tmp_path):
    intercept, slope = line_through(map(function, DATA["a"], DATA["b"]))
    fit = sumsq.fit(f"y ~ {written}", DATA, exact=exact)
    fit.save(tmp_path / "model.json")
    for model in (fit, sumsq.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert list(model.names) == ["Intercept", name]
        assert model.coef == pytest.approx([float(intercept), float(slope)], rel=1e-14)
        expected = float(intercept + slope * function(9, 40))
        assert model.predict({"a": 9, "b": 40}) == pytest.approx(expected, rel=1e-14)
        summary = " ".join(str(model).split())
        assert f"y ~ {name}" in summary
        assert ("were rounded to float64" in summary) == (exact and is_rounded)
        assert ("values of hypot" in summary) == (exact and is_rounded)
        if exact:
            assert list(model.exact_coef) == [intercept, slope]


def test_a_missing_cell_in_either_argument_drops_the_row():
    more = {"a": [math.nan, 1], "b": [1, math.nan], "y": [50, 60]}
    with pytest.warns(sumsq.SumsqWarning, match="2 rows"):
        fit = sumsq.fit("y ~ hypot(a, b)", {name: DATA[name] + more[name] for name in DATA})
    assert fit.coef == pytest.approx([float(b) for b in line_through([5, 13, 17, 25, 29])])


def test_keywords_come_in_any_order_and_make_one_term():
    terms = """mix(a, share, note='"', share=2) + blend(a, share, 1 + 1, note="\\"")"""
    formula = parse_formula(f"y ~ {terms}", None)
    assert formula_text(formula) == 'y ~ blend(a, share, share=2, note="\\"")'
    assert parse_formula(formula_text(formula), None, saved=True) == formula


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("hypotenuse(a, b)", "nearest are hypot"),
        ("hypot(a)", r"'b' is missing or wrong. Write hypot\(a, b\)"),
        ("hypot(a, b, a)", "one argument too many"),
        ("blend(a, b, a)", r"'share' is missing or wrong. Write blend\(a, b, share, note=…\)"),
        ("blend(a, b, TRUE)", "'share' is missing or wrong"),
        ("blend(a, b, 1, 2)", "'note' is missing or wrong"),
        ("blend(a, b, 1, note=2022-01-01)", 'Write note="2022-01-01"'),
        ("log(1 - hypot(a, b))", r"log\(1 - hypot\(a, b\)\) is undefined .* a = 3, b = 4"),
    ],
)
def test_messages_know_of_it(term, message):
    with pytest.raises(sumsq.SumsqError, match=message):
        sumsq.fit(f"y ~ {term}", DATA)
