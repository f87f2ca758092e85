"""Linear restrictions on coefficients, such as "a = b, c = 0", and functions of them."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from sumsq.errors import SumsqError, unknown_name
from sumsq.formula.arithmetic import Arithmetic
from sumsq.formula.coefficient_names import CoefficientNames, possible_ends
from sumsq.formula.function_registry import Classifier, transform_of
from sumsq.formula.inputs import inputs_of
from sumsq.formula.spelling import factor_label, spell
from sumsq.formula.tokens import LETTER, TOKEN, Cursor, Token, require_short, shown, token_of
from sumsq.formula.tree import Call, Condition, Lagged, Name, Node, Number, Power, Product, Sum


class Restriction(NamedTuple):
    """Σ weightⱼ bⱼ = constant, where j is a coefficient's position."""

    weights: dict[int, Fraction]
    constant: Fraction


_Linear = dict[int | None, Fraction]  # weights by position, and the constant under None

# Shaped like a coefficient, so that an unknown one is reported whole: x:g[b].
_COEFFICIENT = re.compile(rf"{LETTER}++(?:\[[^\[\]]*+\]|:{LETTER}++)*+")
_TWO_LETTERS = re.compile(LETTER * 2)


def parse_hypothesis(text: str, names: Sequence[str]) -> list[Restriction]:
    """The restrictions on the coefficients that have these names."""
    require_short(text, "hypothesis")
    return _Hypothesis(text, names).restrictions()


def parse_function(text: str, names: Sequence[str]) -> dict[int, Fraction] | Node:
    """If it is linear, its weights by position and its constant at -1. Otherwise its tree."""
    require_short(text, "expression")
    return _Hypothesis(text, names).function()


def _tokens(text: str, names: Sequence[str]) -> Iterator[Token]:
    """Tokens in which the longest coefficient name wins, whatever signs it contains."""
    known, spellings = set(names), CoefficientNames(names)
    lengths: dict[str, set[int]] = {}  # of the names that begin with each character
    for name in known - {""}:
        lengths.setdefault(name[0], set()).add(len(name))

    def is_coefficient(start: int, stop: int) -> bool:
        splits_a_word = _TWO_LETTERS.match(text, stop - 1)
        return stop <= len(text) and text[start:stop] in known and not splits_a_word

    position = 0
    while match := TOKEN.search(text, position):
        token = token_of(match)
        start = token.start
        if token.kind == "name" and (shape := _COEFFICIENT.match(text, start)):
            token = Token("name", shape[0], start, shape.end())
        stops = [start + length for length in lengths.get(text[start], ())]
        stop = max((each for each in stops if is_coefficient(start, each)), default=start)
        # At equal length, 0 stays a number and log( a call, though coefficients have those names.
        is_bare_name = token.kind == "name" and not text.startswith("(", token.stop)
        if stop > token.stop or (stop == token.stop and is_bare_name):
            token = Token("quoted", text[start:stop], start, stop)
        if _COEFFICIENT.match(text, start) and token.kind != "number":
            # Another spelling wins only where it is longer, or the plain reading names nothing.
            least = token.stop + (token.kind == "quoted")
            for end in (each for each in possible_ends(text, start) if each >= least):
                if (place := spellings.find(text[start:end])) is not None:
                    token = Token("quoted", names[place], start, end)
                    break
        yield token
        position = token.stop


class _Hypothesis:
    def __init__(self, text: str, names: Sequence[str]) -> None:
        self._cursor = Cursor(text, list(_tokens(text, names)))
        self._arithmetic = Arithmetic(self._cursor, lambda token: token.value)
        self._names = names
        self._counts = Counter(names)
        self._spellings = CoefficientNames(names)

    def restrictions(self) -> list[Restriction]:
        cursor = self._cursor
        found = self._equalities()
        while cursor.accept(","):
            found += self._equalities()
        cursor.expect("end", "an operator, '=' or ','")
        return found

    def function(self) -> dict[int, Fraction] | Node:
        first = self._cursor.next
        node = self._in_coefficients(self._arithmetic.expression(), first)
        self._cursor.expect("end", "an operator")
        if isinstance(node, Number):
            raise self._cursor.error_since(
                "This has no coefficient. Name one, in backticks if it looks like a number.", first
            )
        try:
            linear = self._linear(node, first)
        except SumsqError:
            return node
        return {-1 if at is None else at: weight for at, weight in linear.items()}

    def _place(self, node: Node, first: Token) -> int | None:
        """Of the coefficient that a node spells, as x**2 does x^2."""
        if isinstance(node, Number | Sum | Product):
            return None
        place = self._spellings.find(spell(node))
        place = self._spellings.find(factor_label(node)) if place is None else place
        if place is None and isinstance(node, Name):
            message = str(unknown_name(node.name[:200], self._names, "coefficient"))
            raise self._cursor.error_since(message, first)
        if place is not None and self._counts[name := self._names[place]] > 1:
            message = f"More than one coefficient is named '{shown(name)}'. Rename its column."
            raise self._cursor.error_since(message, first)
        return place

    def _in_coefficients(self, node: Node, first: Token) -> Node:
        """The tree with a Name for each coefficient."""
        if (place := self._place(node, first)) is not None:
            return Name(self._names[place])
        match node:
            case Call() | Condition():
                operands = tuple(self._in_coefficients(each, first) for each in node.operands)
                node = dataclasses.replace(node, operands=operands)
                if _needs_rows(node):
                    raise self._cursor.error_since(
                        f"'{shown(spell(node))}' works on columns of data, not on coefficients. "
                        "Write the number that you mean in its place.",
                        first,
                    )
            case Power(base, exponent):
                return Power(*(self._in_coefficients(each, first) for each in (base, exponent)))
            case Sum(parts) | Product(parts):
                inner = tuple((sign, self._in_coefficients(part, first)) for sign, part in parts)
                return type(node)(inner)
        return node

    def _equalities(self) -> list[Restriction]:
        """Read a = b = c as a = b and b = c, and a alone as a = 0."""
        first = self._cursor.next
        sides = [self._side()]
        while self._cursor.accept("=") or self._cursor.accept("=="):
            sides.append(self._side())
        if len(sides) == 1:
            sides.append({})
        return [self._restriction(left, right, first) for left, right in pairwise(sides)]

    def _side(self) -> _Linear:
        first = self._cursor.next
        return self._linear(self._arithmetic.expression(), first)

    def _restriction(self, left: _Linear, right: _Linear, first: Token) -> Restriction:
        difference = _combined([(1, left), (-1, right)])
        weights = {at: weight for at, weight in difference.items() if at is not None and weight}
        if not weights:
            raise self._cursor.error_since(
                "This restricts no coefficient. Name one, in backticks if it looks like a number.",
                first,
            )
        return Restriction(weights, constant=-difference.get(None, Fraction(0)))

    def _linear(self, node: Node, first: Token) -> _Linear:
        if isinstance(node, Number):
            return {None: node.value}
        if isinstance(node, Sum):
            signs = {"+": 1, "-": -1}
            return _combined(
                [(signs[sign], self._linear(part, first)) for sign, part in node.parts]
            )
        if isinstance(node, Product):
            varying = [(sign, part) for sign, part in node.parts if not isinstance(part, Number)]
            match varying:
                case [("*", part)]:  # only one part varies, and it is not a divisor
                    scale = self._arithmetic.constant_part(node, first)
                    return _combined([(scale.value, self._linear(part, first))])
        if (place := self._place(node, first)) is not None:
            return {place: Fraction(1)}
        raise self._cursor.error_since(
            f"'{shown(spell(node))}' is neither a coefficient nor linear in them. Write a sum of "
            "coefficients times numbers, such as 2*a - b/3 = 1, or use estimate().",
            first,
        )


def _needs_rows(node: Call | Condition) -> bool:
    """Whether it is more than a function of some numbers, as mean(x), lag(x) and year(d) are."""
    if isinstance(node, Call):
        function = transform_of(node)
        if function.statistics(node) or function.needs_dates or isinstance(function, Classifier):
            return True
    elif any(isinstance(each, str) for each in node.listed):
        return True
    inputs = inputs_of(node)
    return any(each.read_as != "number" or isinstance(each.column, Lagged) for each in inputs)


def _combined(multiples: Sequence[tuple[Fraction | int, _Linear]]) -> _Linear:
    total: _Linear = {}
    for scale, linear in multiples:
        for key, weight in linear.items():
            total[key] = total.get(key, 0) + scale * weight
    return total
