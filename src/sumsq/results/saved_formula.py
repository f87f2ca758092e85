"""Formulas and expressions as JSON values, with what their functions have learned."""

from collections.abc import Iterable
from fractions import Fraction

from sumsq.formula import columns_of, formula_text, names_in, parse_expression, parse_formula
from sumsq.formula.function_registry import transform_of
from sumsq.formula.name_lookup import Find
from sumsq.formula.rewriting import Learned, formula_with_learned, learning_calls, with_learned
from sumsq.formula.spelling import expression_text
from sumsq.formula.tree import Formula, Node
from sumsq.formula.walk import factors_of
from sumsq.json_values import Json, require, typed

_LARGEST = Fraction(2) ** 1024


def describe_formula(formula: Formula) -> Json:
    return {
        "formula": formula_text(formula, saved=True),
        "columns": list(columns_of(formula)),  # which tell a column named pi from the number
        "learned": _describe_learned(_expressions(formula)),
    }


def restore_formula(stored: Json) -> Formula:
    formula = parse_formula(typed(stored["formula"], str), None, _finder(stored), saved=True)
    require(not formula.responses, "the response")
    return formula_with_learned(formula, _restore_learned(stored, _expressions(formula)))


def describe_expression(node: Node) -> Json:
    columns, learned = list(names_in(node)), _describe_learned([node])
    return {"text": expression_text(node), "columns": columns, "learned": learned}


def restore_expression(stored: Json) -> Node | None:
    if stored is None:
        return None
    text, find = typed(stored["text"], str), _finder(stored)
    node = parse_expression(text, "text", None, find, saved=True, may_be_number=True)
    return with_learned(node, _restore_learned(stored, [node]))


def _expressions(formula: Formula) -> list[Node]:
    return [factor.expression for factor in factors_of(formula)]


def _finder(stored: Json) -> Find | None:
    columns = typed(stored["columns"], list, None)
    return None if columns is None else {name: typed(name, str) for name in columns}.get


def _describe_learned(expressions: Iterable[Node]) -> Json:
    return {
        expression_text(call): [
            [f"{part:x}" for part in value.as_integer_ratio()] for value in call.learned
        ]
        for call in learning_calls(expressions)
    }


def _restore_learned(stored: Json, expressions: Iterable[Node]) -> Learned:
    learned = {}
    for call in learning_calls(expressions):
        ratios = stored["learned"][expression_text(call)]
        values = tuple(Fraction(int(top, 16), int(bottom, 16)) for top, bottom in ratios)
        is_complete = len(values) == len(transform_of(call).statistics(call))
        require(is_complete and all(abs(each) < _LARGEST for each in values), "what was learned")
        learned[expression_text(call)] = values
    return learned
