import re
from fractions import Fraction

import numpy as np
import pytest
from oracles import BASE, HEIGHTS, Exact, fractions

import sumsq
from sumsq import SumsqError, SumsqWarning

x, y = fractions(BASE["x"]), fractions(BASE["y"])
ONES = x**0
SINES = np.array([Fraction(str(np.sin(float(cell)))) for cell in x])


@pytest.mark.parametrize(
    ("equation", "columns", "response"),
    [
        ("y = a*x**2 + b*sin(x) + c", {"a": x**2, "b": SINES, "c": ONES}, y),
        ("y = a*x", {"a": x}, y),
        ("y = c", {"c": ONES}, y),
        ("y = a/x - c", {"a": 1 / x, "c": -ONES}, y),
        ("y = a*x + a*x^2 + 2*c", {"a": x + x**2, "c": 2 * ONES}, y),
        ("y = c + x*(b + x*(a - 1)) + 3", {"a": x**2, "b": x, "c": ONES}, y + x**2 - 3),
        ("y/x = -(a + x)*(x - 1)/3", {"a": (1 - x) / 3}, y / x + x * (x - 1) / 3),
        ("y = E*x + I + lambda*x^2", {"E": x, "I": ONES, "lambda": x**2}, y),
    ],
)
def test_any_model_that_is_linear_in_its_unknowns(equation, columns, response):
    right = Exact(np.column_stack(list(columns.values())), response, intercept=False)
    steps = sumsq.derive(equation, BASE)
    assert steps.solution == dict(zip(columns, right.coef, strict=True))
    assert steps.loss.subs(steps.solution) == right.rss / 6


def test_the_lone_unknown_is_the_intercept_that_ridge_leaves_free():
    solution = sumsq.derive("y = m*x + c", BASE, ridge=1).solution
    assert solution == {"c": Fraction(24, 37), "m": Fraction(46, 37)}


def test_unknowns_of_one_column_share_it():
    solution = sumsq.derive("y = a*x + b*x + c + d", BASE).solution
    assert solution == dict.fromkeys("ab", Fraction(23, 35)) | dict.fromkeys("cd", Fraction(1, 5))


@pytest.mark.parametrize(
    "term", ["a * b * x", "sin(a * x)", "x/a", "a^2", "x^a", "exp(a)", "(a + x) * (b + 1)"]
)
def test_a_term_that_is_not_linear_is_named(term):
    with pytest.raises(SumsqError, match=re.escape(f"'{term}' is not linear")):
        sumsq.derive(f"y = c + {term} + d*x", BASE)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("son = w*fahter + b", "Did you mean 'father'"),
        ("sonn = w*father + b", "Did you mean 'son'"),
        ("w*father + b = son", "left of '='"),
        ("1 = w*father", "left of '='"),
        ("son = 2*father", "no unknowns"),
        ("son = __import__('os')", "no function"),
        ("son + father", "needs a '~'"),
    ],
)
def test_mistakes_are_explained(equation, message):
    with pytest.raises(SumsqError, match=message):
        sumsq.derive(equation, HEIGHTS)


def test_a_misspelt_column_that_leaves_the_model_linear_is_pointed_out():
    with pytest.warns(SumsqWarning, match="Did you mean 'father'"):
        sumsq.derive("son = fahter + b", HEIGHTS)
    sumsq.derive("son = w_father*father + b", HEIGHTS)


def test_odd_names_need_backticks():
    data = {"p-q": BASE["x"], "y": BASE["y"]}
    assert sumsq.derive("y = a*`p-q` + c", data).solution["a"] == Fraction(46, 35)
    with pytest.raises(SumsqError, match="`p-q`"):
        sumsq.derive("y = p-q + c", data)


def test_text_is_never_taken_for_a_category():
    with pytest.raises(SumsqError, match="'g'"):
        sumsq.derive("y = a*g + b", BASE | {"g": list("aabbcc")})


def test_brackets_are_not_multiplied_out():
    data = {f"x{k}": [0, 1, k % 2] for k in range(60)} | {"y": [1, 2**60, 2**30]}
    equation = "y = a*" + "*".join(f"(x{k} + 1)" for k in range(60))
    assert sumsq.derive(equation, data).solution == {"a": 1}


def test_an_equation_that_grows_too_long_is_refused():
    unknowns, long = " + ".join(f"a{k}" for k in range(30)), " + ".join(["x"] * 2000)
    with pytest.raises(SumsqError, match="100,000 characters"):
        sumsq.derive(f"y = ({unknowns}) * ({long})", BASE)


@pytest.mark.parametrize("equation", ["y = mx + b", "y = a*x**2 + mx + c"])
def test_a_product_without_its_star_is_refused(equation):
    with pytest.raises(sumsq.SumsqError, match=r"write m\*x"):
        sumsq.derive(equation, {"x": [1, 2, 3, 5], "y": [2, 4, 7, 8]})
