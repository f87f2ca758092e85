"""Questions about the shape of an expression."""

from collections.abc import Iterator

from sumsq.formula.tree import Call, Factor, Formula, Name, Node, Number, Power, Product, Sum
from sumsq.limits import POWER


def operands(node: Node) -> tuple[Node, ...]:
    match node:
        case Name() | Number():
            return ()
        case Call():
            return (node.argument,)
        case Power():
            return node.base, node.exponent
    return tuple(operand for _, operand in node.parts)


def names_in(node: Node) -> tuple[str, ...]:
    """The distinct names, in order of appearance."""
    return tuple(dict.fromkeys(_names([node])))


def factors_of(formula: Formula) -> list[Factor]:
    """The response, each factor of each term, and the offsets."""
    return [formula.response, *(each for term in formula.terms for each in term), *formula.offsets]


def term_factors(formula: Formula) -> list[Factor]:
    """The distinct factors of the terms, in order of appearance."""
    return list(dict.fromkeys(factor for term in formula.terms for factor in term))


def columns_of(formula: Formula) -> tuple[str, ...]:
    """The distinct columns that a formula reads, the response's first."""
    return tuple(dict.fromkeys(_names([factor.expression for factor in factors_of(formula)])))


def height(node: Node) -> int:
    levels, nodes = 0, [node]
    while nodes := [operand for each in nodes for operand in operands(each)]:
        levels += 1
    return levels


def exceeds_power_limit(node: Node) -> bool:
    """Whether anything is multiplied by itself too often. In (x^2 + 1)^3, x is six times."""
    return max(_powers(node).values(), default=0) > POWER


def _names(nodes: list[Node]) -> Iterator[str]:
    pending = nodes[::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, Name):
            yield node.name
        else:
            pending += reversed(operands(node))


def _powers(node: Node) -> dict[str | int, float]:
    if isinstance(node, Name):
        return {node.name: 1}
    if isinstance(node, Power) and isinstance(node.exponent, Number):
        times = max(abs(float(node.exponent.value)), 1)
        inner = _powers(node.base) or {id(node): 1}
        return {key: power * times for key, power in inner.items()}
    powers: dict[str | int, float] = {}
    for operand in operands(node):
        for key, power in _powers(operand).items():
            known = powers.get(key, 0)
            powers[key] = known + power if isinstance(node, Product) else max(known, power)
    if isinstance(node, Sum | Product | Number):
        return powers
    # A function is rounded, so powers inside it do not compound with those outside.
    inside = max(powers.values(), default=0)
    return {id(node): 1} if inside <= POWER else powers


def rounded_in(node: Node) -> Iterator[str]:
    """The operations in an expression that even exact arithmetic rounds to float64."""
    if isinstance(node, Call):
        yield node.function
    if isinstance(node, Power) and not (
        isinstance(node.exponent, Number) and node.exponent.value.denominator == 1
    ):
        yield "powers that are not whole"
    for operand in operands(node):
        yield from rounded_in(operand)
