"""Expressions and formulas back as text."""

from collections.abc import Callable, Sequence
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from sumsq.formula.function_registry import FUNCTIONS, Classifier, is_call_of
from sumsq.formula.tokens import is_plain, quoted, quoted_if_needed, tokenize, unquoted_column
from sumsq.formula.tree import (
    Call,
    Condition,
    Constant,
    Factor,
    FixedEffect,
    Formula,
    Name,
    Node,
    Number,
    Power,
    Product,
    Sum,
    Term,
)
from sumsq.formula.walk import columns_of, whole_number

Quote = Callable[[str], str]

# How tightly each kind of expression binds.
_EITHER, _BOTH, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGNED, _POWER, _OPERAND = range(9)
_CONDITIONS = {"|": _EITHER, "&": _BOTH, "!": _NOT, "is.na": _OPERAND}
_SIGNS = {"+": " + ", "-": " - ", "*": " * ", "/": "/"}


def spell(node: Node) -> str:
    """An expression as people read it: names have no backticks."""
    return _spelled(node, str)


def expression_text(node: Node) -> str:
    """Text that parses back to the expression, whatever other columns there are."""
    return _spelled(node, quoted)


def factor_of(node: Node) -> Factor:
    return Factor(node, factor_label(node), category=is_call_of(node, Classifier))


def factor_label(node: Node, quote: Quote = str) -> str:
    """An expression as it stands in a formula, inside I() where it needs to be."""
    text = _spelled(node, quote)
    return text if _stands_alone(node) else f"I({text})"


def _stands_alone(node: Node) -> bool:
    """Columns, calls and their whole powers from 2 up need no I()."""
    if isinstance(node, Power):
        times = whole_number(node.exponent)
        return times is not None and times >= 2 and isinstance(node.base, Name | Call)
    return isinstance(node, Name | Call) or (isinstance(node, Condition) and node.sign == "is.na")


def factor_text(factor: Factor, quote: Quote = quoted_if_needed) -> str:
    """Text that parses back to the factor, and so tells it from every other.

    The factors of one i() share its text.
    """
    if factor.part_of:
        return _spelled(factor.part_of, quote)
    text = factor_label(factor.expression, quote)
    options = [factor.contrasts] if factor.contrasts else []
    options += [f"ref={_constant(level)}" for level in factor.references]
    options += [f"levels={_constant(factor.order)}"] if factor.order else []
    is_plain_call = is_call_of(factor.expression, Classifier) and not options
    return f"C({', '.join([text, *options])})" if factor.category and not is_plain_call else text


def formula_text(formula: Formula, *, saved: bool = False) -> str:
    """The canonical text of a formula, which parses back to an equal one.

    A first stage's terms may be in an order that no sum gives. They keep it only with `saved`,
    which then puts commas between them, for `parse_formula(saved=True)`.
    """
    text = _written(formula, quoted_if_needed, saved)
    columns = columns_of(formula)
    if all(map(is_plain, columns)) or not unquoted_column(text, tokenize(text), columns):
        return text
    return _written(formula, quoted, saved)  # a + b must not read as the column `a + b`


def _written(formula: Formula, quote: Quote, saved: bool) -> str:
    constant = "1" if formula.has_constant else "0"
    summands = _summands(formula.exogenous, quote, constant, saved)
    summands += (f"offset({_spelled(offset.expression, quote)})" for offset in formula.offsets)
    responses = ", ".join(factor_text(each, quote) for each in formula.responses)
    left = f"cbind({responses})" if responses else factor_text(formula.response, quote)
    parts = [f"{left} ~ {' + '.join(summands) or '1'}"]
    if formula.absorbed:
        parts.append(" + ".join(_effect(effect, quote) for effect in formula.absorbed))
    if formula.instruments:
        sides = formula.terms[: formula.instrumented], formula.instruments
        parts.append(" ~ ".join(" + ".join(_summands(side, quote)) for side in sides))
    return " | ".join(parts)


def _effect(effect: FixedEffect, quote: Quote) -> str:
    cells = "^".join(map(quote, effect.columns))
    slopes = ", ".join(factor_text(slope, quote) for slope in effect.slopes)
    return f"{cells}[{slopes}]" if slopes else cells


def _summands(
    terms: Sequence[Term], quote: Quote, constant: str = "", saved: bool = False
) -> list[str]:
    """What to add up to get these terms, in their order. `constant` is "0", "1" or neither."""
    texts = [list(dict.fromkeys(factor_text(factor, quote) for factor in term)) for term in terms]
    lead = ["0"] if constant == "0" else []
    # Parsing sorts terms by size, and the factors of an interaction by their first mention.
    if texts == sorted(texts, key=len):
        for ordered in (texts, sorted(texts, key=len, reverse=True)):
            if _mentioned_in_order(ordered):
                return [*lead, *map(":".join, ordered)]
        if order := _order_of_factors(texts):
            # In 1 - b - a + a + b:a, the removals do nothing but mention b before a.
            return [" - ".join([constant, *order]).lstrip(), *map(":".join, texts)]
    return [*lead, (", " if saved else " + ").join(map(":".join, texts))]


def _mentioned_in_order(terms: Sequence[Sequence[str]]) -> bool:
    """Whether the factors of every term are in the order of their first mention."""
    first_mention: dict[str, int] = {}
    for term in terms:
        places = [first_mention.setdefault(factor, len(first_mention)) for factor in term]
        if places != sorted(places):
            return False
    return True


def _order_of_factors(terms: Sequence[Sequence[str]]) -> list[str] | None:
    """An order that agrees with the order within every term, if there is one."""
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for term in terms:
        for earlier, later in pairwise(term):
            sorter.add(later, earlier)
    try:
        return list(sorter.static_order())
    except CycleError:
        return None


def _spelled(node: Node, quote: Quote, least: int = _EITHER) -> str:
    """The text of a node, in brackets if it binds less tightly than `least`."""
    match node:
        case Name():
            return quote(node.name)
        case Call():
            return _call(node, quote)
        case Condition():
            text = _condition(node, quote)
        case Number():
            text = _number(node.value)
        case Power():
            text = (
                f"{_spelled(node.base, quote, _OPERAND)}^{_spelled(node.exponent, quote, _SIGNED)}"
            )
        case Sum():
            text = _joined(node.parts, quote, least=_PRODUCT)
        case Product():
            text = _joined(node.parts, quote, least=_SIGNED)
    return text if _binding(node, text) >= least else f"({text})"


def _call(call: Call, quote: Quote) -> str:
    parameters = FUNCTIONS[call.function].parameters
    bare = [each.name for each in parameters if each.is_spelled_bare]
    arguments = [_spelled(operand, quote) for operand in call.operands]
    for keyword, value in call.constants:
        arguments.append(_constant(value) if keyword in bare else f"{keyword}={_constant(value)}")
    return f"{call.function}({', '.join(arguments)})" if parameters else call.function


def _condition(condition: Condition, quote: Quote) -> str:
    sign, operands, listed = condition.sign, condition.operands, condition.listed
    if sign == "is.na":
        return f"is.na({_spelled(operands[0], quote)})"
    if sign == "!":
        return f"!{_spelled(operands[0], quote, _OPERAND)}"
    least = _CONDITIONS.get(sign, _COMPARISON) + 1
    sides = [_spelled(operand, quote, least) for operand in operands]
    if listed:
        sides.append(_constant(listed if sign == "%in%" else listed[0]))
    return f" {sign} ".join(sides)


def _binding(node: Number | Power | Sum | Product | Condition, text: str) -> int:
    if isinstance(node, Condition):
        return _CONDITIONS.get(node.sign, _COMPARISON)
    if isinstance(node, Power):
        return _POWER
    if isinstance(node, Number):
        if "/" in text:
            return _PRODUCT
        return _SIGNED if node.value < 0 else _OPERAND
    if len(node.parts) == 1:  # a negation
        return _SIGNED
    return _SUM if isinstance(node, Sum) else _PRODUCT


def _joined(parts: Sequence[tuple[str, Node]], quote: Quote, least: int) -> str:
    """The parts of a sum or a product, with their signs between them."""
    (sign, lead), *rest = parts
    pieces = ["-" + _spelled(lead, quote, _POWER) if sign == "-" else _spelled(lead, quote, least)]
    for sign, operand in rest:
        pieces += [_SIGNS[sign], _spelled(operand, quote, least)]
    return "".join(pieces)


def _constant(value: Constant) -> str:
    if isinstance(value, tuple):
        return f"c({', '.join(map(_constant, value))})"
    if isinstance(value, str):
        return quoted(value, '"')
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float):
        return "Inf" if value > 0 else "-Inf"
    return _number(value)


def _number(value: Fraction) -> str:
    """Exactly: as a decimal if that ends, and otherwise as a fraction."""
    if value.denominator == 1 and abs(value.numerator) < 10**15:
        return str(value.numerator)
    # Enough digits for any fraction whose decimal ends.
    context = Context(prec=value.numerator.bit_length() + value.denominator.bit_length(), traps=[])
    decimal = context.divide(Decimal(value.numerator), Decimal(value.denominator))
    if context.flags[Inexact]:
        return str(value)
    return format(decimal.normalize(context), "g").replace("e+", "e")
