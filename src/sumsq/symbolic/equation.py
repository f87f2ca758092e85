"""An equation such as y = a*x**2 + b, as a formula with one column for each unknown."""

import itertools
from collections.abc import Collection, Sequence
from fractions import Fraction

from sumsq import limits
from sumsq.errors import SumsqError, closest_name, listed, unknown_name, warn
from sumsq.formula import names_in, parse_equation, spell
from sumsq.formula.tokens import quoted, require_short, shown, tokenize, unquoted_column
from sumsq.formula.tree import Factor, Formula, Name, Node, Number, Product, Sum
from sumsq.sources.base import Source
from sumsq.symbolic.exercise import require_few

Linear = dict[str | None, Node]  # what each unknown multiplies; under None, the part without one

_ONE = Number(Fraction(1))


def is_equation(text: str) -> bool:
    require_short(text, "formula")
    signs = {token.kind for token in tokenize(text)}
    return "=" in signs and "~" not in signs


def equation_model(text: str, source: Source) -> tuple[Formula, list[str]]:
    """The formula, and the unknowns in the order of its columns."""
    if span := unquoted_column(text, tokenize(text), source.names):
        name = quoted(text[span[0].start : span[1].stop])
        raise SumsqError(f"This column's name needs backticks round it: {shown(name)}.")
    left, right = parse_equation(text)
    _require_response(left, source)
    unknowns = _unknowns_in(right, source)
    used = {source.find(name) for name in names_in(left) + names_in(right)}
    unused = [name for name in source.names if name not in used]
    parts = _split(right, unknowns, source.names)
    _refuse_joined_names([name for name in unknowns if parts[name] == _ONE], source.names)
    # A single letter is the usual name for an unknown, whatever the columns are called.
    for message in _misspellings([name for name in unknowns if len(name) > 1], unused):
        warn(message)

    factors = _factors(parts)
    constant = [name for name in unknowns if parts[name] == _ONE][:1]
    slopes = [name for name in unknowns if name not in constant]
    terms = tuple((factors[name],) for name in slopes)
    offsets = (factors[None],) if None in factors else ()
    return Formula(Factor(left, spell(left)), terms, bool(constant), offsets), constant + slopes


def _require_response(left: Node, source: Source) -> None:
    rule = "The left of '=' is the response: columns go there, and the unknowns on the right."
    if not names_in(left):
        raise SumsqError(rule)
    for name in names_in(left):
        if source.find(name) is None:
            raise SumsqError(f"{unknown_name(name, source.names)} {rule}")


def _unknowns_in(right: Node, source: Source) -> list[str]:
    unknowns = [name for name in names_in(right) if source.find(name) is None]
    if not unknowns:
        raise SumsqError(
            "The equation has no unknowns. Give them names that are not among the columns: "
            f"{listed(source.names)}."
        )
    require_few(len(unknowns))
    return unknowns


def _refuse_joined_names(constants: Sequence[str], columns: Sequence[str]) -> None:
    """In y = mx + b, mx is one name, and so a second constant."""
    if len(constants) < 2:
        return
    for name, column in itertools.product(constants, columns):
        if column and name.endswith(column):
            raise SumsqError(
                f"{name!r} is one name, so it is an unknown that multiplies no column. "
                f"For a product, write {name.removesuffix(column)}*{column}."
            )


def _split(node: Node, unknowns: Collection[str], columns: Sequence[str]) -> Linear:
    """Collect by unknown. Nothing is multiplied out, so no part outgrows the whole."""
    if not any(name in unknowns for name in names_in(node)):
        return {None: node}
    match node:
        case Name(name):
            return {name: _ONE}
        case Sum(parts):
            collected: dict[str | None, list[tuple[str, Node]]] = {}
            for sign, part in parts:
                for key, column in _split(part, unknowns, columns).items():
                    collected.setdefault(key, []).append((sign, column))
            return {key: _sum(summands) for key, summands in collected.items()}
        case Product(parts):
            splits = [_split(part, unknowns, columns) for _, part in parts]
            # A product is linear if only one factor holds unknowns, and it is not a divisor.
            at, *others = (k for k, split in enumerate(splits) if split.keys() != {None})
            if not others and parts[at][0] == "*":
                return {
                    key: _product([*parts[:at], ("*", column), *parts[at + 1 :]])
                    for key, column in splits[at].items()
                }
    raise _not_linear(node, unknowns, columns)


def _sum(parts: list[tuple[str, Node]]) -> Node:
    sign, first = parts[0]
    return first if len(parts) == 1 and sign == "+" else Sum(tuple(parts))


def _product(parts: list[tuple[str, Node]]) -> Node:
    parts = [(operator, factor) for operator, factor in parts if factor != _ONE]
    if not parts or parts[0][0] == "/":
        parts.insert(0, ("*", _ONE))
    return parts[0][1] if len(parts) == 1 else Product(tuple(parts))


def _factors(parts: Linear) -> dict[str | None, Factor]:
    factors = {}
    length = 0
    for key, node in parts.items():
        # As a product, a column of text is an error. Bare, it would be taken for a category.
        factors[key] = Factor(Product((("*", node),)), spell(node))
        length += len(factors[key].label)
        if length > limits.FORMULA_CHARACTERS:
            raise SumsqError(
                f"Written out for each unknown, the equation passes {limits.FORMULA_CHARACTERS:,} "
                "characters, the limit. Compute its long parts as columns first."
            )
    return factors


def _not_linear(term: Node, unknowns: Collection[str], columns: Sequence[str]) -> SumsqError:
    involved = [name for name in names_in(term) if name in unknowns]
    sentences = [
        f"The term '{shown(spell(term), 200)}' is not linear in {listed(involved)}.",
        "Every name that is not a column is an unknown, and an unknown may only be added, or "
        "multiplied by columns and numbers.",
        *(_misspellings(involved, columns) or ["Rewrite the term, or transform the response."]),
    ]
    return SumsqError(" ".join(sentences))


def _misspellings(unknowns: Sequence[str], columns: Sequence[str]) -> list[str]:
    return [
        f"{name!r} is not a column, so it is an unknown. Did you mean {column!r}?"
        for name in unknowns
        if (column := closest_name(name, columns, cutoff=0.7)) is not None
    ]
