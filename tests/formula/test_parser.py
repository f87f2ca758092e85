"""What formulas mean, and how broken ones are refused."""

import dataclasses
import pickle
from fractions import Fraction

import pytest

from sumsq import limits
from sumsq.errors import SumsqError
from sumsq.formula import columns_of, contrast_coding, formula_of, formula_text, parse_formula

COLUMNS = ["y", "a", "b", "x", "g", "Sepal.Length", "class", "ऊँचाई", "unit price", "a-b", "0"]
MANY = [f"v{number}" for number in range(limits.DESIGN_COLUMNS)]


def labels(formula):
    return [":".join(factor.label for factor in term) for term in formula.terms]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x^2 + x**2 + I(x^2) + poly(x, 2) + I(x) + x^1", ["x^2", "x"]),
        ("np.log(x) + log(x)^2 + log(x + 1)", ["log(x)", "log(x)^2", "log(x + 1)"]),
        ("I(a+b) + I(a*b/2) + I(a+b)^2", ["I(a + b)", "I(a * b/2)", "I((a + b)^2)"]),
        ("I(x^-1) + I(x^(1/2)) + I(x^(1/3))", ["I(x^-1)", "I(x^0.5)", "I(x^(1/3))"]),
        ("C(g) + factor(g)", ["g"]),
        ("poly(x, degree=2, raw=TRUE):g", ["x:g", "x^2:g"]),
        ("Sepal.Length + class + ऊँचाई", ["Sepal.Length", "class", "ऊँचाई"]),
        ("`a-b` + log(`unit price`) + `0`", ["a-b", "log(unit price)", "0"]),
        ("a - b + `a`-b", ["a"]),
        ("1", []),
    ],
)
def test_labels(text, expected):
    assert labels(parse_formula(f"y ~ {text}", COLUMNS)) == expected


@pytest.mark.parametrize(
    ("text", "intercept"),
    [("x", True), ("0 + x", False), ("x + -1", False), ("x - 1 + 1", True), ("x - (1 + a)", False)],
)
def test_the_last_word_on_the_intercept_counts(text, intercept):
    assert parse_formula(f"y ~ {text}", COLUMNS).intercept is intercept


def test_the_dot_is_every_column_outside_the_response():
    formula = parse_formula("log(y/a) ~ .^2 + offset(log(b))", ["y", "b", "a", "c d"])
    assert formula_text(formula) == "log(y/a) ~ b + `c d` + b:`c d` + offset(log(b))"
    assert columns_of(formula) == ("y", "a", "b", "c d")
    with pytest.raises(SumsqError, match="needs data"):
        parse_formula("y ~ .", None)


def test_loose_spellings_are_one_column():
    formula = parse_formula("Y ~ A + a + . - B", ["y", "a", "b", "c"], str.lower)
    assert formula_text(formula) == "Y ~ A + c"


@pytest.mark.parametrize(
    ("written", "level"),
    [('"a-b"', "a-b"), (r"'it\'s'", "it's"), ("-2.5", Fraction(-5, 2)), ("TRUE", 1)],
)
def test_baseline_levels(written, level):
    ((factor,),) = parse_formula(f"y ~ C(g, ref = {written})", COLUMNS).terms
    assert (factor.label, factor.category, factor.references) == ("g", True, (level,))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ a-b", "backticks: `a-b`"),
        ("y ~ log(unit price)", "backticks: `unit price`"),
        ("y ~ sepal.length", "Did you mean 'Sepal.Length'"),
        ("y ~ (x - 1)^2", r"write I\(\(x - 1\)\^2\)"),
        ("y ~ (a - b)^2", r"write I\("),
        ("y ~ x^0.5", r"write I\(x\^0.5\)"),
        ("y ~ 2*x", r"inside I\(\)"),
        ("y ~ (x + 1):a", "cannot be part of an interaction"),
        ("y ~ a:offset(x)", "cannot be part of an interaction"),
        ("y ~ a - offset(x)", "cannot be removed"),
        ("y ~ a/b", r"I\(a/b\)"),
        ("y ~ a %in% b", "a:b"),
        ("y ~ x + y", "is the response"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ I(2)", "constant"),
        ("y ~ I(x/(1 - 1))", "divides by zero"),
        ("y ~ poly(x, 2, raw=FALSE)", "never orthogonal"),
        ("y ~ poly(x, 0)", "degree"),
        ("y ~ C(g, ref=b)", 'ref="b"'),
        ("y ~ __import__('os')", "no function '__import__'"),
        ("y ~ (a + b", "never closed"),
        ("y ~ a)", "never opened"),
        ("y ~ `a", "never closed"),
        ("y ~", "ends too soon"),
        ("~ x", "response is missing"),
        ("y = x", "needs a '~'"),
        (None, "as text"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(SumsqError, match=message):
        parse_formula(text, COLUMNS)


def test_an_error_points_at_its_token_in_short_printable_text():
    with pytest.raises(SumsqError) as caught:
        parse_formula("y ~ " + "x +\n" * 500 + "\x1b" + " + x" * 500, COLUMNS)
    message, line, carets = str(caught.value).split("\n")
    assert (message + line).isprintable()
    assert len(line) < 100
    assert line[carets.index("^") : len(carets)] == r"\x1b"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v1 + " * 20_000 + "v1", "100,000"),
        ("(" * 51 + "v1" + ")" * 51, "too deeply"),
        ("I(v1" + "^v1" * 1000 + ")", "too deeply"),
        ("v1^65", "past 64"),
        ("poly(v1, 1e300)", "past 64"),
        ("I((v1^8 + 1)^9)", "past 64"),
        ("log(v1^64 * v1)", "past 64"),
        ("I(v1 * 9^9^9)", "308 digits"),
        ("I(v1 * 1e999999999)", "308 digits"),
        (f"({' + '.join(MANY[:26])})^20", "5,000 terms"),
        ("*".join(MANY[:26]), "5,000 terms"),
        (".:.", "5,000 terms"),
        (". + v1^2", "5,000 terms"),
        (":".join(MANY[:65]), "over 64 factors"),
        (". + " * 20_000 + "v1", "too intricate"),
    ],
    ids=lambda text: text[:20],
)
def test_limits(text, message):
    with pytest.raises(SumsqError, match=message):
        parse_formula(f"y ~ {text}", ["y", *MANY])


def test_formulas_at_the_limits_can_be_kept():
    names = [f"a column with the long name {name}" for name in MANY]
    deep = "sin(1 + " * 49 + "log(x^-3)" + ")" * 49
    for formula in (parse_formula("y ~ .", ["y", *names]), parse_formula(f"y ~ {deep}", None)):
        assert parse_formula(formula_text(formula), columns_of(formula), saved=True) == formula
        assert pickle.loads(pickle.dumps(formula)) == formula
        assert set(contrast_coding(formula, lambda factor: True)) == {(True,)}


def test_plain_columns_of_any_spelling():
    names = ["a", "b", "a + b", "`", "\\", "\\`", "", ".", "1", "log(", "x\ny", " a"]
    formula = formula_of("the y", names, intercept=False)
    assert labels(formula) == names
    parsed = parse_formula(formula_text(formula), columns_of(formula))
    assert dataclasses.replace(parsed, booleans=frozenset()) == formula
    with pytest.raises(SumsqError, match="is the response"):
        formula_of("y", ["x", "y"])
