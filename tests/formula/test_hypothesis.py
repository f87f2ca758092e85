"""Restrictions on coefficients, against weights worked out by algebra."""

from fractions import Fraction

import pytest

from sumsq.errors import SumsqError
from sumsq.formula import parse_hypothesis

ODD = [
    "g[b]",
    "x:g[b]",
    "x^2",
    "x^25",
    "log(x)",
    "g[New York, NY]",
    "unit price",
    "I(a * b)",
    "a-c",
]
NAMES = ["Intercept", "a", "b", "c", "x", "0", "log", *ODD]


def restrictions(text):
    return [
        ({NAMES[place]: weight for place, weight in weights.items()}, constant)
        for weights, constant in parse_hypothesis(text, NAMES)
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a = b, c = 0", [({"a": 1, "b": -1}, 0), ({"c": 1}, 0)]),
        ("2*a - b/3 = 1", [({"a": 2, "b": Fraction(-1, 3)}, 1)]),
        ("a = b == 0", [({"a": 1, "b": -1}, 0), ({"b": 1}, 0)]),
        ("a", [({"a": 1}, 0)]),
        ("-(a + 1)*0.1 + b = b", [({"a": Fraction(-1, 10)}, Fraction(1, 10))]),
        ("`0` + (Intercept) = 0", [({"0": 1, "Intercept": 1}, 0)]),
        ("x**2 + np.log(x) + I(a*b)", [({"x^2": 1, "log(x)": 1, "I(a * b)": 1}, 0)]),
    ],
)
def test_restrictions(text, expected):
    assert restrictions(text) == expected


@pytest.mark.parametrize("name", ODD)
def test_names_are_recognised_as_written_or_quoted(name):
    assert restrictions(f"2*{name}+`{name}`=1,{name}") == [({name: 3}, 1), ({name: 1}, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x:g[z] = 0", r"no coefficient 'x:g\[z\]'"),
        ("ab = 0", "no coefficient 'ab'"),
        ("x^21 = 0", "nor linear"),
        ("a*b = 0", "nor linear"),
        ("1/a = 0", "nor linear"),
        ("a = a", "restricts no coefficient"),
        ("a > 0", "found '>'"),
        ("", "ends too soon"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(SumsqError, match=message):
        parse_hypothesis(text, NAMES)
