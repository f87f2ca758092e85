"""Expressions and formulas back as text."""

from collections.abc import Callable, Iterable, Sequence
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from graphlib import TopologicalSorter
from itertools import pairwise

from sumsq.formula.tokens import is_plain, quoted, tokenize, unquoted_column
from sumsq.formula.tree import Call, Days, Factor, Formula, Name, Node, Number, Power, Product, Sum
from sumsq.formula.walk import columns_of

Quote = Callable[[str], str]

# How tightly each kind of expression binds.
_SUM, _PRODUCT, _SIGNED, _POWER, _OPERAND = range(5)
_SIGNS = {"+": " + ", "-": " - ", "*": " * ", "/": "/"}


def spell(node: Node) -> str:
    """An expression as people read it: names have no backticks."""
    return _spelled(node, str)


def factor_label(node: Node, quote: Quote = str) -> str:
    """An expression as it stands in a formula, inside I() where it needs to be."""
    inner = node
    if isinstance(node, Power) and isinstance(node.exponent, Number):
        times = node.exponent.value
        inner = node.base if times > 1 and times.denominator == 1 else node
    text = _spelled(node, quote)
    return text if isinstance(inner, Name | Call | Days) else f"I({text})"


def factor_text(factor: Factor, quote: Quote | None = None) -> str:
    """Text that parses back to the factor, and so tells it from every other."""
    text = factor_label(factor.expression, quote or _quoted_if_odd)
    if not factor.category:
        return text
    reference = factor.reference
    if reference is None:
        return f"C({text})"
    level = quoted(reference, '"') if isinstance(reference, str) else _number(reference)
    return f"C({text}, ref={level})"


def formula_text(formula: Formula) -> str:
    """The canonical text of a formula, which parses back to an equal one."""
    text = _written(formula, _quoted_if_odd)
    columns = columns_of(formula)
    if all(map(is_plain, columns)) or not unquoted_column(text, tokenize(text), columns):
        return text
    return _written(formula, quoted)  # a + b must not read as the column `a + b`


def _written(formula: Formula, quote: Quote) -> str:
    terms = [[factor_text(factor, quote) for factor in term] for term in formula.terms]
    parts = [] if formula.intercept else ["0"]
    # The factors of an interaction come in the order of their first mention. Parsing sorts
    # terms by size, so the large ones can go first; failing that, a removal can mention them.
    if not _mentioned_in_order(terms):
        largest_first = sorted(terms, key=len, reverse=True)
        if _mentioned_in_order(largest_first):
            terms = largest_first
        else:
            parts = [f"{int(formula.intercept)} - {' - '.join(_order_of_factors(terms))}"]
    parts += map(":".join, terms)
    parts += (f"offset({_spelled(offset.expression, quote)})" for offset in formula.offsets)
    return f"{factor_text(formula.response, quote)} ~ {' + '.join(parts) or 1}"


def _mentioned_in_order(terms: Sequence[Sequence[str]]) -> bool:
    places: dict[str, int] = {}
    ranks = ([places.setdefault(factor, len(places)) for factor in term] for term in terms)
    return all(rank == sorted(rank) for rank in ranks)


def _order_of_factors(terms: Sequence[Sequence[str]]) -> Iterable[str]:
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for term in terms:
        for earlier, later in pairwise(term):
            sorter.add(later, earlier)
    return sorter.static_order()


def _quoted_if_odd(name: str) -> str:
    return name if is_plain(name) else quoted(name)


def _spelled(node: Node, quote: Quote, least: int = _SUM) -> str:
    """The text of a node, in brackets if it binds less tightly than `least`."""
    match node:
        case Name():
            return quote(node.name)
        case Call():
            return f"{node.function}({_spelled(node.argument, quote)})"
        case Days():
            since = quoted(node.since, '"')
            return f"days({_spelled(node.parts[0][1], quote)}, since={since})"
        case Number():
            text = _number(node.value)
            binding = _PRODUCT if "/" in text else _SIGNED if node.value < 0 else _OPERAND
        case Power():
            base = _spelled(node.base, quote, _OPERAND)
            text, binding = f"{base}^{_spelled(node.exponent, quote, _SIGNED)}", _POWER
        case Sum() | Product():
            binding = _SUM if isinstance(node, Sum) else _PRODUCT
            (sign, lead), *rest = node.parts
            if sign == "-":
                pieces = ["-", _spelled(lead, quote, _POWER)]
            else:
                pieces = [_spelled(lead, quote, binding + 1)]
            for sign, operand in rest:
                pieces += _SIGNS[sign], _spelled(operand, quote, binding + 1)
            text, binding = "".join(pieces), binding if rest else _SIGNED
    return text if binding >= least else f"({text})"


def _number(value: Fraction) -> str:
    if value.denominator == 1 and abs(value.numerator) < 10**15:
        return str(value.numerator)
    # Enough digits for any fraction whose decimal ends.
    context = Context(prec=value.numerator.bit_length() + value.denominator.bit_length(), traps=[])
    decimal = context.divide(Decimal(value.numerator), Decimal(value.denominator))
    if context.flags[Inexact]:
        return str(value)
    return format(decimal.normalize(context), "g").replace("e+", "e")
