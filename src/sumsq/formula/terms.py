"""R's algebra of terms. A term is a set of variables, each numbered by its first mention.

A variable is one factor, or the factors of a call such as i(g, x), which stay together.
"""

from collections.abc import Callable, Iterable

from sumsq import limits
from sumsq.errors import SumsqError
from sumsq.formula.spelling import factor_text
from sumsq.formula.tree import Name, Term

Terms = dict[frozenset[int], None]  # a set that keeps its order

# A formula may overshoot the limit on the way, and then remove terms.
_MOST_TERMS = 2 * limits.DESIGN_COLUMNS
# ". + . + ." takes time without adding a term, so the steps of expansion are limited too: to
# enough for any terms that are written out, and about half a second more. A step is about the
# cost of adding one term to a set.
_STEPS_PER_CHARACTER = 6
_SPARE_STEPS = 200 * limits.DESIGN_COLUMNS

TOO_MANY_TERMS = (
    f"The formula has more than {limits.DESIGN_COLUMNS:,} terms, the limit on design columns. "
    "Use fewer columns, or cross fewer of them."
)


class TermAlgebra:
    """Builds the terms of one formula, and refuses as soon as they outgrow the limits."""

    def __init__(self, characters: int, refusal: Callable[[str], SumsqError]) -> None:
        self._refusal = refusal
        self._variables: list[Term] = []
        self._numbers: dict[str, int] = {}  # each one's place in that list, by its text
        self._steps_left = _SPARE_STEPS + _STEPS_PER_CHARACTER * characters

    def main_effects(self, variables: Iterable[Term]) -> Terms:
        terms: Terms = {}
        for variable in variables:
            factor = variable[-1]
            text = factor_text(factor)
            if text not in self._numbers:
                self._numbers[text] = len(self._variables)
                self._variables.append(variable)
            terms[frozenset([self._numbers[text]])] = None
            # An expression costs more than a name, since it has been checked and spelled.
            self._spend(1 if isinstance(factor.expression, Name) else 4 * len(text), terms)
        return terms

    def add(self, terms: Terms, more: Terms) -> None:
        terms.update(more)
        self._spend(len(more), terms)

    def remove(self, terms: Terms, unwanted: Terms) -> None:
        for term in unwanted:
            terms.pop(term, None)
        self._spend(len(unwanted), terms)

    def interact(self, left: Terms, right: Terms) -> Terms:
        """left:right, each term of one joined with each term of the other."""
        terms: Terms = {}
        for term in left:
            self.add(terms, {term | other: None for other in right})
            self._spend(len(right) * len(term) // 8, terms)  # long terms are slower to join
        if max(map(len, terms), default=0) > limits.POWER:
            raise self._refusal(f"An interaction has over {limits.POWER} factors. Use fewer.")
        return terms

    def cross(self, left: Terms, right: Terms) -> Terms:
        """left * right, which is left + right + left:right."""
        terms: Terms = {}
        for more in (left, right, self.interact(left, right)):
            self.add(terms, more)
        return terms

    def power(self, base: Terms, times: int) -> Terms:
        """(base)^times: the terms, and their interactions up to that order."""
        terms = base
        for _ in range(times - 1):
            previous = terms
            terms = self.interact(base, previous)
            if list(terms) == list(previous):
                break
        return terms

    def in_order(self, terms: Terms) -> tuple[Term, ...]:
        """Small terms first, and otherwise as they came; factors by first mention."""
        variables = self._variables
        return tuple(
            tuple([factor for number in sorted(term) for factor in variables[number]])
            for term in sorted(terms, key=len)
        )

    def forget_mentions(self) -> None:
        """Number the variables afresh. The limit on steps runs on."""
        self._variables, self._numbers = [], {}

    def _spend(self, steps: int, terms: Terms) -> None:
        self._steps_left -= steps
        if len(terms) > _MOST_TERMS:
            raise self._refusal(TOO_MANY_TERMS)
        if self._steps_left < 0:
            raise self._refusal(
                "The formula is too intricate to expand. Write it with fewer repeats."
            )
