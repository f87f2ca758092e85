"""Expressions and formulas with some of their parts replaced."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction

from sumsq.formula.function_registry import transform_of
from sumsq.formula.spelling import expression_text
from sumsq.formula.tree import (
    Call,
    Condition,
    Factor,
    Formula,
    Name,
    Node,
    Number,
    Power,
    Term,
)
from sumsq.formula.walk import nodes_in

Learned = Mapping[str, tuple[Fraction, ...]]  # by the text of each call


def rewritten(node: Node, change: Callable[[Node], Node]) -> Node:
    """With `change` applied to every node, after its operands."""
    match node:
        case Name() | Number():
            return change(node)
        case Call() | Condition():
            operands = tuple(rewritten(each, change) for each in node.operands)
            return change(dataclasses.replace(node, operands=operands))
        case Power():
            return change(Power(rewritten(node.base, change), rewritten(node.exponent, change)))
    return change(type(node)(tuple((sign, rewritten(each, change)) for sign, each in node.parts)))


def with_factors(formula: Formula, change: Callable[[Factor], Factor]) -> Formula:
    def each_of(factors: Iterable[Factor]) -> Term:
        return tuple(map(change, factors))

    return dataclasses.replace(
        formula,
        response=change(formula.response),
        responses=each_of(formula.responses),
        terms=tuple(map(each_of, formula.terms)),
        instruments=tuple(map(each_of, formula.instruments)),
        offsets=each_of(formula.offsets),
        absorbed=tuple(
            dataclasses.replace(effect, slopes=each_of(effect.slopes))
            for effect in formula.absorbed
        ),
    )


def learning_calls(expressions: Iterable[Node]) -> list[Call]:
    """The distinct calls that learn from the data, whether they have yet or not."""
    calls = (node for node in nodes_in(list(expressions)) if isinstance(node, Call))
    return list(dict.fromkeys(call for call in calls if transform_of(call).statistics(call)))


def with_learned(node: Node, learned: Learned) -> Node:
    def taught(each: Node) -> Node:
        is_learning = isinstance(each, Call) and transform_of(each).statistics(each)
        if isinstance(each, Call) and is_learning and (text := expression_text(each)) in learned:
            return dataclasses.replace(each, learned=learned[text])
        return each

    return rewritten(node, taught)


def formula_with_learned(formula: Formula, learned: Learned) -> Formula:
    def taught(factor: Factor) -> Factor:
        return dataclasses.replace(factor, expression=with_learned(factor.expression, learned))

    return with_factors(formula, taught) if learned else formula
