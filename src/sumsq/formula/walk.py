"""Questions about the shape of an expression."""

from collections.abc import Iterator, Sequence

from sumsq.formula.function_registry import transform_of
from sumsq.formula.tree import Call, Condition, Factor, Formula, Name, Node, Number, Power, Product
from sumsq.limits import FORMULA_DEPTH, POWER


def operands(node: Node) -> tuple[Node, ...]:
    match node:
        case Name() | Number():
            return ()
        case Call() | Condition():
            return node.operands
        case Power():
            return node.base, node.exponent
    return tuple(operand for _, operand in node.parts)


def nodes_in(expressions: Sequence[Node]) -> Iterator[Node]:
    """Every node of some expressions, from left to right, each before its operands."""
    pending = list(reversed(expressions))
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, Name):  # most are, and this saves a call for each
            pending += reversed(operands(node))


def names_in(node: Node) -> tuple[str, ...]:
    """The distinct names, in order of appearance."""
    if isinstance(node, Name):
        return (node.name,)
    return _distinct_names([node])


def factors_of(formula: Formula) -> list[Factor]:
    """The responses, each factor of each term and instrument, the offsets and the slopes."""
    factors = [formula.response, *formula.responses]
    for term in formula.terms + formula.instruments:
        factors += term
    return [*factors, *formula.offsets, *formula.slopes]


def term_factors(formula: Formula) -> list[Factor]:
    """The distinct factors of the terms and then of the instruments, in order of appearance."""
    terms = formula.terms + formula.instruments
    return list(dict.fromkeys(factor for term in terms for factor in term))


def columns_of(formula: Formula) -> tuple[str, ...]:
    """The distinct columns that a formula reads, the response's first and the effects' last."""
    expressions = [factor.expression for factor in factors_of(formula)]
    return _distinct_names([*expressions, *map(Name, formula.effect_columns)])


def _distinct_names(expressions: Sequence[Node]) -> tuple[str, ...]:
    names = [node.name for node in nodes_in(expressions) if isinstance(node, Name)]
    return tuple(dict.fromkeys(names))


def is_too_tall(node: Node) -> bool:
    """Python compares and pickles trees by recursion, which much taller ones would exhaust."""
    levels = 0
    nodes = [node]
    while nodes := [operand for each in nodes for operand in operands(each)]:
        levels += 1
    return levels > 3 * FORMULA_DEPTH


def exceeds_power_limit(node: Node) -> bool:
    """Whether anything is multiplied by itself too often. In (x^2 + 1)^3, x is six times."""
    return max(_powers(node).values(), default=0) > POWER


def _powers(node: Node) -> dict[str | int, float]:
    """The degree of an expression in each column, by name, and in each rounded value, by id."""
    if isinstance(node, Name):
        return {node.name: 1}
    if isinstance(node, Power) and isinstance(node.exponent, Number):
        times = max(abs(float(node.exponent.value)), 1)
        inner = _powers(node.base) or {id(node): 1}  # a constant base counts too
        return {key: power * times for key, power in inner.items()}
    powers: dict[str | int, float] = {}
    for operand in operands(node):
        for key, power in _powers(operand).items():
            known = powers.get(key, 0)
            powers[key] = known + power if isinstance(node, Product) else max(known, power)
    # A rounded value is as short as any float, so powers inside it do not compound with those
    # outside. If those inside are too high already, they are passed up to be refused.
    if _is_rounded(node) and max(powers.values(), default=0) <= POWER:
        return {id(node): 1}
    return powers


def rounded_in(expression: Node) -> Iterator[str]:
    """The operations in an expression that even exact arithmetic rounds to float64."""
    for node in filter(_is_rounded, nodes_in([expression])):
        yield node.function if isinstance(node, Call) else "powers that are not whole"


def _is_rounded(node: Node) -> bool:
    if isinstance(node, Call):
        return transform_of(node).is_rounded
    return isinstance(node, Power) and whole_number(node.exponent) is None


def whole_number(node: Node) -> int | None:
    """The value of a node that is a constant integer."""
    if isinstance(node, Number) and node.value.denominator == 1:
        return node.value.numerator
    return None
