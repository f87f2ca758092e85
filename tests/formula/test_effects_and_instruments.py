"""The parts of a formula after '|'."""

import random

import pytest

from sumsq.errors import SumsqError
from sumsq.formula import (
    columns_of,
    contrast_coding,
    first_stage_formula,
    formula_of,
    formula_text,
    parse_formula,
    with_effects,
)
from sumsq.formula.assembly import column_factor
from sumsq.formula.coding import fully_coded, possible_fully_coded
from sumsq.formula.walk import factors_of, term_factors


def parse(text):
    return parse_formula(text, None)


def labels(terms):
    return [":".join(factor.label for factor in term) for term in terms]


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("x|f+g", "x | f + g"),
        ("0 + x | f:g^h", "x | f^g^h"),
        ("0 | C(f) + factor(g)^`a b`", "1 | f + g^`a b`"),
        ("x | f^g[t] + g:f[t**2, t] + f^f", "x | f^g[t, t^2] + f"),
        ("x | f[log(t), I(a*b)] + f", "x | f[log(t), I(a * b)]"),
        ("x | 0", "x"),
        ("x | 0 | (p ~ z)", "x | p ~ z"),
        ("0 | p ~ z", "0 | p ~ z"),
        ("x + offset(o) | f | p*x - x ~ z*x", "x + offset(o) | f | p + p:x ~ z + z:x"),
        ("1 | (p + q):r ~ (z + w)^2", "1 | - p - q - r + p:r + q:r ~ z + w + z:w"),
        ("a:b | ((p + q) ~ b:a + poly(z, 2))", "a:b | p + q ~ z + z^2"),
        ("`a|b` | `c~d`", "`a|b` | `c~d`"),
    ],
)
def test_spellings(written, canonical):
    formula = parse(f"y ~ {written}")
    assert formula_text(formula) == f"y ~ {canonical}"
    assert formula == parse(f"y ~ {canonical}")


def test_the_fields():
    formula = parse("y ~ a:b + x | f^g[t] + h | p:x + q ~ z + x + w")
    assert labels(formula.terms) == ["q", "p:x", "x", "a:b"]
    assert (formula.instrumented, labels(formula.instruments)) == (2, ["z", "w"])
    assert [effect.label for effect in formula.absorbed] == ["f^g", "h"]
    assert (formula.intercept, formula.booleans) == (False, frozenset())
    assert [factor.label for factor in term_factors(formula)] == list("qpxabzw")
    assert [factor.label for factor in factors_of(formula)] == list("yqpxxabzwt")
    assert columns_of(formula) == tuple("yqpxabzwtfgh")
    plain = parse("y ~ x | p ~ z")
    assert (plain.intercept, plain.booleans) == (True, None)


def test_the_dot_leaves_out_other_parts_but_not_slopes():
    formula = parse_formula("Y ~ . | F^g[t] | log(P) ~ z", list("yxfgtpz"), str.lower)
    assert formula_text(formula) == "Y ~ x + t | F^g[t] | log(P) ~ z"


def test_effects_by_name_are_as_if_written():
    assert with_effects(parse("y ~ x | f[t]"), ["a b", "f"]) == parse("y ~ x | f[t] + `a b`")
    assert with_effects(parse("y ~ x | p ~ z"), ["f"]) == parse("y ~ x | f | p ~ z")
    assert with_effects(parse("y ~ x"), []) == parse("y ~ x")
    assert formula_of("y", [], False, absorb=["f"]) == parse("y ~ 1 | f")
    with pytest.raises(SumsqError, match="is the response"):
        with_effects(parse("y ~ x"), ["y"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 + g | f", [(True,)]),
        ("x:g | f", [(False, False)]),
        ("0 + g | h ~ z", [(True,), (False,)]),
        ("x | x:g ~ z", [(False, True), (False,)]),
    ],
)
def test_baselines(text, expected):
    assert list(contrast_coding(parse(f"y ~ {text}"), lambda f: f.label in "gh")) == expected


def test_instruments_may_keep_every_level():
    formula, g = parse("y ~ x | p ~ z:g"), column_factor("g")
    assert fully_coded(formula, {g}) == {g}
    assert g in possible_fully_coded(formula)
    assert not fully_coded(parse("y ~ x | p ~ x:g"), {g})


def test_a_first_stage_has_its_instruments_last():
    first = first_stage_formula(parse("y ~ a*b + offset(o) | f | p ~ z"), column_factor("p"))
    assert formula_text(first) == "p ~ a + b + a:b + z | f"
    assert formula_text(first, saved=True) == "p ~ a, b, a:b, z | f"
    with pytest.raises(SumsqError, match="found ','"):
        parse("p ~ a, b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + p | p ~ z", "'p' is instrumented, so it cannot be exogenous"),
        ("x:p | p ~ z", "'x:p' cannot be exogenous"),
        ("i(g, p) | p ~ z", "'g:p' cannot be exogenous"),
        ("x | p:q ~ z + q:p", "its own instrument"),
        ("x | p ~ x", "too few instruments: 0 for 1"),
        ("x | y", "is the response"),
        ("x | f^y", "is the response"),
        ("x | f[y]", "is the response"),
        ("x | y ~ z", "is the response"),
        ("x | p ~ z:y", "is the response"),
        ("x | p ~ z | f", "wrong order"),
        ("p ~ z | f", "Instruments go last"),
        ("x | p ~ z ~ w", "out of place"),
        ("x | f | g", "too many parts"),
        ("x | p ~ z | q ~ w", "too many parts"),
        ("x | f | 0 | g", "cluster="),
        ("| f", "write 1"),
        ("x |", "Nothing follows"),
        ("x || f", "Nothing follows"),
        ("x + | f", "a term before this"),
        ("x | f + | p ~ z", "This part ends too soon"),
        ("x | ~ z", "instrumented terms are missing"),
        ("x | p ~", "instruments are missing"),
        ("x | p ~ z - z", "instruments are missing"),
        ("x | p ~ 1 + z", "before the first"),
        ("x | p + offset(o) ~ z", "before the first"),
        ("x | p ~ .", "Name the columns"),
        ("x | (p ~ z", "never closed"),
        ("x | f | (p | q ~ z + w)", r"with \+"),
        ("x + (1 | g)", r"no random effects.*y ~ x \| g"),
        ("1 + x + [p ~ z]", r"y ~ x \| price ~ cost"),
        ("x + (p ~ z)", r"y ~ x \| price ~ cost"),
        ("x | f[[t]]", "Slopes with no level"),
        ("x | f[]", "slope is missing"),
        ("x | f[t", "never closed"),
        ("x | f[t + u]", "commas"),
        ("x | f[2]", "constant"),
        ("x | f[t^65]", "past 64"),
        ("x | f*g", r"firm\^year"),
        ("x | f^2", "must name a column"),
        ("x | log(f)", "must be a column"),
        ("x | C(f, ref=1)", "no baseline"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(SumsqError, match=message):
        parse(f"y ~ {text}")


def random_sum(rng, variables):
    summands = [
        rng.choice(":*").join(rng.sample(variables, rng.randint(1, 3)))
        for _ in range(rng.randint(1, 3))
    ]
    return rng.choice(["", f"-{rng.choice(variables)} + "]) + " + ".join(summands)


def test_text_parses_back_to_an_equal_formula():
    rng = random.Random(1)
    shared = ["a", "b", "`a | f`", "C(g, ref=2)", "i(g, a)", "i(h, b/2, ref='u')", "i(h, ref=-1)"]
    effects = ["f", "f^g", "g:f[t]", "`f[t]`", "h[t, t^2, I(1/t)]", "f[t]"]
    for _ in range(300):
        text = f"y ~ {random_sum(rng, shared)}{rng.choice(['', ' + 0', ' + offset(o)'])}"
        if rng.random() < 0.6:
            text += " | " + " + ".join(rng.sample(effects, 2))
        if rng.random() < 0.7:
            instrumented = random_sum(rng, ["p", "log(q)", "i(g, p)", "r^2"])
            text += f" | {instrumented} ~ {random_sum(rng, [*shared, 'w'])} + z"
        formula = parse(text)
        assert parse_formula(formula_text(formula), columns_of(formula)) == formula
        first = first_stage_formula(formula, column_factor("p[1]"))
        assert parse_formula(formula_text(first, saved=True), None, saved=True) == first
        in_r_order = parse(formula_text(first))
        assert set(map(frozenset, in_r_order.terms)) == set(map(frozenset, first.terms))
        both_stages = [contrast_coding(each, lambda f: True) for each in (formula, first)]
        assert both_stages[0][formula.instrumented :] == both_stages[1][: len(formula.exogenous)]
