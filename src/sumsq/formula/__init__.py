"""The formula language. Text is parsed into data, and never evaluated."""

from sumsq.formula import functions  # noqa: F401 - importing them registers them
from sumsq.formula.arithmetic import parse_equation
from sumsq.formula.assembly import first_stage_formula, formula_of, with_effects
from sumsq.formula.coding import contrast_coding
from sumsq.formula.hypothesis import parse_hypothesis
from sumsq.formula.parser import parse_expression, parse_formula
from sumsq.formula.spelling import formula_text, spell
from sumsq.formula.tree import Factor, FixedEffect, Formula, Node, Term
from sumsq.formula.walk import columns_of, names_in

__all__ = [
    "Factor",
    "FixedEffect",
    "Formula",
    "Node",
    "Term",
    "columns_of",
    "contrast_coding",
    "first_stage_formula",
    "formula_of",
    "formula_text",
    "names_in",
    "parse_equation",
    "parse_expression",
    "parse_formula",
    "parse_hypothesis",
    "spell",
    "with_effects",
]
