"""Finding a coefficient or a term under another spelling: b:a, np.log(x), I(x**2), C(g)[T.b]."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence

from sumsq.errors import SumsqError
from sumsq.formula.arithmetic import Arithmetic
from sumsq.formula.parser import parse_formula
from sumsq.formula.spelling import factor_label
from sumsq.formula.tokens import LETTER, Cursor, tokenize

_INTERCEPTS = ("(Intercept)", "const", "_cons")
_CATEGORY = re.compile(r"(?:C|factor|as\.factor)\(\s*(`[^`]*`|[^,()]+?)\s*(?:,.*)?\)", re.DOTALL)
_WITH_LEVEL = re.compile(r"([^\[]+)\[(.*)\]", re.DOTALL)
_WORD = re.compile(f"{LETTER}+")
_POWER = re.compile(r"(?:\^|\*\*)[0-9]+")
_LONGEST = 1_000  # characters


class CoefficientNames:
    """The names of a model's coefficients, or of its terms."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._places: dict[str, int] = {}
        for place, name in enumerate(names):
            self._places.setdefault(name, place)

    def find(self, text: str) -> int | None:
        """The position of the one name that the text means."""
        if text in self._places:
            return self._places[text]
        if text in _INTERCEPTS:
            return self._places.get("Intercept")
        if len(text) > _LONGEST:
            return None
        factors = [self._own_spelling(part.strip()) for part in factors_in(text)]
        places = self._by_factors.get(tuple(sorted(factors)), [])
        return places[0] if len(places) == 1 else None

    @functools.cached_property
    def _by_factors(self) -> dict[tuple[str, ...], list[int]]:
        found: dict[tuple[str, ...], list[int]] = {}
        for place, name in enumerate(self.names):
            found.setdefault(tuple(sorted(factors_in(name))), []).append(place)
        return found

    @functools.cached_property
    def _factors(self) -> set[str]:
        return {factor for factors in self._by_factors for factor in factors}

    def _own_spelling(self, text: str) -> str:
        return next((each for each in _spellings(text) if each in self._factors), text)


def _spellings(text: str) -> Iterator[str]:
    """What one factor of a name may be called here, the likeliest first."""
    yield text
    yield _respelled(text)
    if match := _WITH_LEVEL.fullmatch(text):
        variable, level = _respelled(match[1]), match[2].removeprefix("T.")
        yield f"{variable}[{match[2]}]"
        yield f"{variable}[{level}]"
        if level in ("True", "TRUE"):  # a boolean's one column has no level in its name
            yield variable


def _respelled(text: str) -> str:
    if match := _CATEGORY.fullmatch(text):
        text = match[1]
    with contextlib.suppress(SumsqError):
        cursor = Cursor(text, tokenize(text))
        node = Arithmetic(cursor, lambda token: token.value).expression()
        return factor_label(node) if cursor.next.kind == "end" else text
    terms = terms_called(text)  # such as a spline, which cannot stand in arithmetic
    return terms[0] if len(terms) == 1 else text


def terms_called(text: str) -> list[str]:
    """The names of the terms that the text stands for, if it is one call such as poly(x, 3)."""
    if not (text.endswith(")") and len(text) in possible_ends(text, 0)):
        return []
    try:
        columns = {token.value for token in tokenize(text) if token.kind in ("name", "quoted")}
        terms = parse_formula(f"_response ~ {text}", ["_response", *columns]).terms
    except SumsqError:
        return []
    return [":".join(factor.label for factor in term) for term in terms]


def factors_in(name: str) -> list[str]:
    """The parts between those colons that are outside brackets."""
    parts, start, depth = [], 0, 0
    for position, sign in enumerate(name):
        depth += (sign in "([") - (sign in ")]")
        if sign == ":" and not depth:
            parts.append(name[start:position])
            start = position + 1
    return [*parts, name[start:]]


def possible_ends(text: str, start: int) -> list[int]:
    """Where a name such as C(g)[T.b]:x**2, which begins at `start`, may end. Longest first."""
    ends, position = list[int](), start
    while word := _WORD.match(text, position):
        position = word.end()
        while text.startswith(("(", "["), position):
            if (closed := _after_bracket(text, position)) is None:
                return ends
            position = closed
        ends = [position]
        if power := _POWER.match(text, position):
            position = power.end()
            ends.insert(0, position)
        if not text.startswith(":", position) or position - start > _LONGEST:
            break
        position += 1
    return ends


def _after_bracket(text: str, start: int) -> int | None:
    depth = 0
    for position in range(start, min(len(text), start + _LONGEST)):
        depth += (text[position] in "([") - (text[position] in ")]")
        if not depth:
            return position + 1
    return None
