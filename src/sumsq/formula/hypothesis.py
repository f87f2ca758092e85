"""Linear restrictions on coefficients, such as "a = b, c = 0"."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise

from sumsq.errors import unknown_name
from sumsq.formula.arithmetic import Arithmetic
from sumsq.formula.spelling import factor_label, spell
from sumsq.formula.tokens import LETTER, TOKEN, Cursor, Token, require_short, shown, token_of
from sumsq.formula.tree import Name, Node, Number, Product, Sum

Restriction = tuple[dict[int, Fraction], Fraction]
_Linear = dict[int | None, Fraction]  # weights by position, and the constant under None

# Shaped like a coefficient, so that an unknown one is reported whole: x:g[b].
_COEFFICIENT = re.compile(rf"{LETTER}++(?:\[[^\[\]]*+\]|:{LETTER}++)*+")
_TWO_LETTERS = re.compile(LETTER * 2)


def parse_hypothesis(text: str, names: Sequence[str]) -> list[Restriction]:
    """Each restriction as its weights, by position in `names`, and the constant they sum to."""
    require_short(text, "hypothesis")
    return _Hypothesis(text, names).restrictions()


def _tokens(text: str, names: Sequence[str]) -> Iterator[Token]:
    """Tokens in which the longest coefficient name wins, whatever signs it contains."""
    known, position = set(names), 0
    lengths: dict[str, set[int]] = {}
    for name in known - {""}:
        lengths.setdefault(name[0], set()).add(len(name))
    while match := TOKEN.search(text, position):
        token = token_of(match)
        start = token.start
        if token.kind == "name" and (shape := _COEFFICIENT.match(text, start)):
            token = Token("name", shape[0], *shape.span())
        # A number stays a number, even if a coefficient is named 0.
        shortest = token.stop + (token.kind != "name")
        stops = [
            stop
            for length in lengths.get(text[start], ())
            if shortest <= (stop := start + length) <= len(text)
            and text[start:stop] in known
            and not _TWO_LETTERS.match(text, stop - 1)
        ]
        if stops and not (max(stops) == token.stop and text.startswith("(", token.stop)):
            token = Token("quoted", text[start : max(stops)], start, max(stops))
        yield token
        position = token.stop


class _Coefficients(Arithmetic):
    def name_or_call(self, token: Token) -> Node:
        # Respelling lets I(a*b) and np.log(x) find I(a * b) and log(x).
        return Name(factor_label(super().name_or_call(token)))


class _Hypothesis:
    def __init__(self, text: str, names: Sequence[str]) -> None:
        self._cursor = Cursor(text, list(_tokens(text, names)))
        self._arithmetic = _Coefficients(self._cursor, lambda token: token.value)
        self._names, self._counts = names, Counter(names)
        self._places = {name: place for place, name in enumerate(names)}

    def restrictions(self) -> list[Restriction]:
        cursor = self._cursor
        found: list[Restriction] = []
        while not found or cursor.accept(","):
            first, sides = cursor.next, [self._side()]
            while cursor.accept("="):
                sides.append(self._side())
            for left, right in pairwise(sides if len(sides) > 1 else [*sides, {}]):
                found.append(self._restriction(left, right, first))
        cursor.expect("end", "an operator, '=' or ','")
        return found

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
        return weights, -difference.get(None, Fraction(0))

    def _linear(self, node: Node, first: Token) -> _Linear:
        if isinstance(node, Number):
            return {None: node.value}
        if isinstance(node, Sum):
            signs = {"+": 1, "-": -1}
            return _combined(
                [(signs[sign], self._linear(part, first)) for sign, part in node.parts]
            )
        if isinstance(node, Product):
            varying = [pair for pair in node.parts if not isinstance(pair[1], Number)]
            if len(varying) == 1 and varying[0][0] == "*":
                constants = [pair for pair in node.parts if isinstance(pair[1], Number)]
                scale = self._arithmetic.folded(1, constants, first)
                assert scale is not None
                return _combined([(scale.value, self._linear(varying[0][1], first))])
        name = spell(node)  # so that x**2 finds x^2
        if self._counts[name] == 1 and not isinstance(node, Product):
            return {self._places[name]: Fraction(1)}
        if self._counts[name] > 1:
            message = f"More than one coefficient is named '{shown(name)}'. Rename its column."
        elif isinstance(node, Name):
            message = str(unknown_name(name[:200], self._names, "coefficient"))
        else:
            message = (
                f"'{shown(name)}' is neither a coefficient nor linear in them. "
                "Write a sum of coefficients times numbers, such as 2*a - b/3 = 1."
            )
        raise self._cursor.error_since(message, first)


def _combined(multiples: Sequence[tuple[Fraction | int, _Linear]]) -> _Linear:
    total: _Linear = {}
    for scale, linear in multiples:
        for key, weight in linear.items():
            total[key] = total.get(key, 0) + scale * weight
    return total
