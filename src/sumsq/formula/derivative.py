"""Exact derivatives of expressions. Steps, such as conditions and floor(), have a slope of 0."""

import functools

from sumsq.errors import SumsqError
from sumsq.formula.algebra import ONE, ZERO, product, times, total
from sumsq.formula.function_registry import transform_of
from sumsq.formula.inputs import inputs_of
from sumsq.formula.spelling import spell
from sumsq.formula.tokens import shown
from sumsq.formula.tree import Call, Name, Node, Number, Power, Product, Sum
from sumsq.formula.walk import is_too_tall, operands

_MOST_OPERANDS = 100  # of a product or of pmax(), whose derivatives grow as their square


def derivative(node: Node, name: Name) -> Node:
    """With respect to one column. Its lags are other columns."""
    slope = _derivative(node, name)
    if is_too_tall(slope):
        raise _too_intricate(node)
    return slope


def _too_intricate(node: Node) -> SumsqError:
    return SumsqError(
        f"'{shown(spell(node))}' has too many parts to differentiate. "
        "Simplify it, or compute some of it as a column first."
    )


def _derivative(node: Node, name: Name) -> Node:
    if all(each.column != name for each in inputs_of(node)):
        return ZERO
    if isinstance(node, Product | Call) and len(operands(node)) > _MOST_OPERANDS:
        raise _too_intricate(node)
    of = functools.partial(_derivative, name=name)
    match node:
        case Name():
            return ONE
        case Call():
            return transform_of(node).derivative(node, of)
        case Sum(parts):
            return total(*((sign, of(part)) for sign, part in parts))
        case Product(parts):
            summands = []
            for k, (sign, part) in enumerate(parts):
                others = parts[:k] + parts[k + 1 :]
                if sign == "*":
                    summands.append(("+", product(("*", of(part)), *others)))
                else:  # (1/v)′ = -v′/v²
                    summands.append(("-", product(("*", of(part)), *others, *[("/", part)] * 2)))
            return total(*summands)
        case Power(base, Number(exponent)):
            lower = Power(base, Number(exponent - 1)) if exponent != 1 else ONE
            return times(Number(exponent), base if exponent == 2 else lower, of(base))
        case Power(base, exponent):  # (uᵛ)′ = v·uᵛ⁻¹·u′ + uᵛ·log u·v′
            lower = Power(base, total(("+", exponent), ("-", ONE)))
            return total(
                ("+", times(exponent, lower, of(base))),
                ("+", times(node, Call("log", (base,)), of(exponent))),
            )
    return ZERO
