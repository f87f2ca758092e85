"""Terms, their order and their coding, against the columns of R's model.matrix."""

from itertools import product
from pathlib import Path

from sumsq.formula import columns_of, contrast_coding, formula_text, parse_formula

COLUMNS = ["f", "y", "x", "g", "h", "z", "w"]
CASES = Path(__file__).with_name("r_formulas.tsv").read_text().splitlines()


def is_category(factor):
    return factor.label in ("f", "g", "h")


def design_names(formula):
    names = ["(Intercept)"] * formula.intercept
    for term, drops in zip(formula.terms, contrast_coding(formula, is_category), strict=True):
        choices = [
            [factor.label + level for level in "ab"[drop:]]
            if is_category(factor)
            else [factor.label]
            for factor, drop in zip(term, drops, strict=True)
        ]
        names += [":".join(reversed(parts)) for parts in product(*reversed(choices))]
    return names


def test_design_columns_are_those_of_r():
    for case in CASES:
        text, expected = case.split("\t")
        formula = parse_formula(text, COLUMNS)
        assert design_names(formula) == expected.split(), text
        assert parse_formula(formula_text(formula), columns_of(formula)) == formula, text
