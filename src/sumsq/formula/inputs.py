"""The columns that an expression is computed from, and how each of them is needed."""

from collections.abc import Iterator
from typing import NamedTuple

from sumsq.formula.date_literals import moment_of
from sumsq.formula.function_registry import Abbreviation, ReadAs, transform_of
from sumsq.formula.tree import Call, Condition, Name, Node
from sumsq.formula.walk import operands

_EQUALITIES = ("==", "!=", "%in%")


class Input(NamedTuple):
    column: Name  # which may be a lagged one
    read_as: ReadAs
    is_required: bool  # whether the expression is missing wherever this is


def defined(node: Node) -> Node:
    """The node, or what it is short for."""
    while isinstance(node, Call) and isinstance(function := transform_of(node), Abbreviation):
        node = function.definition(node)
    return node


def bare_column(node: Node) -> Name | None:
    """The column that an expression gives as it is, as x and lag(x) do."""
    node = defined(node)
    return node if isinstance(node, Name) else None


def inputs_of(node: Node, read_as: ReadAs = "number", is_required: bool = True) -> Iterator[Input]:
    node = defined(node)
    if isinstance(node, Name):
        yield Input(node, read_as, is_required)
        return
    reads: ReadAs = "number"
    if isinstance(node, Call):
        reads = transform_of(node).reads
        is_required &= not transform_of(node).fills_gaps
    elif isinstance(node, Condition):
        reads = read_by_condition(node)
        is_required &= node.sign not in ("is.na", "&", "|")  # FALSE & NA is FALSE, as in R
    for operand in operands(node):
        yield from inputs_of(operand, reads, is_required)


def read_by_condition(condition: Condition) -> ReadAs:
    """Text is compared with cells as they are spelled, unless it is a date or needs an order."""
    is_equality = condition.sign in _EQUALITIES
    if texts := [each for each in condition.listed if isinstance(each, str)]:
        return "label" if is_equality and not all(map(moment_of, texts)) else "auto"
    compares_columns = not condition.listed and all(map(bare_column, condition.operands))
    return "auto" if condition.sign == "is.na" or (is_equality and compares_columns) else "number"
