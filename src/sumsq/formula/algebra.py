"""Short ways to build expressions, which leave out what is 0 or 1."""

from fractions import Fraction

from sumsq.formula.tree import Node, Number, Product, Sum

ZERO, ONE = Number(Fraction(0)), Number(Fraction(1))


def total(*parts: tuple[str, Node]) -> Node:
    """Each part has its sign, "+" or "-"."""
    parts = tuple(part for part in parts if part[1] != ZERO)
    if len(parts) == 1 and parts[0][0] == "+":
        return parts[0][1]
    return Sum(parts) if parts else ZERO


def product(*parts: tuple[str, Node]) -> Node:
    """Each part has its sign, "*" or "/"."""
    if ("*", ZERO) in parts:
        return ZERO
    parts = tuple(part for part in parts if part[1] != ONE)
    if not parts or parts[0][0] == "/":
        parts = (("*", ONE), *parts)
    return parts[0][1] if len(parts) == 1 else Product(parts)


def times(*factors: Node) -> Node:
    return product(*(("*", factor) for factor in factors))


def as_number(node: Node) -> Node:
    """A bare column may turn out to be a category. As a product it is a number, or an error."""
    return Product((("*", node),))
