"""The absorbed effects of a formula, in fixest's notation.

effects = "0" | effect {"+" effect}
effect  = column {("^" | ":") column} ["[" slope {"," slope} "]"]
column  = name | "C(" name ")"
"""

from sumsq.formula.arithmetic import Arithmetic
from sumsq.formula.calls import read_call
from sumsq.formula.function_registry import FUNCTIONS
from sumsq.formula.functions.category import AsCategory
from sumsq.formula.tokens import Cursor
from sumsq.formula.tree import Factor, FixedEffect, Name, Node

_SPELLINGS = "Write firm + year for two effects, firm^year for their cells, or firm[x] for slopes."


class EffectParser:
    """`cursor` holds the one part of the formula."""

    def __init__(self, cursor: Cursor, arithmetic: Arithmetic) -> None:
        self._cursor = cursor
        self._arithmetic = arithmetic

    def effects(self) -> list[FixedEffect]:
        cursor = self._cursor
        if cursor.next[:2] == ("number", "0") and cursor.after_next.kind == "end":  # as in lfe
            return []
        effects = [self._effect()]
        while cursor.accept("+"):
            effects.append(self._effect())
        if cursor.next.kind in ("*", "/", "-", ",", "%in%"):
            sign = cursor.next.kind
            raise cursor.error(f"'{sign}' cannot join effects. {_SPELLINGS}", cursor.next)
        cursor.expect("end", "+ and another effect")
        return effects

    def _effect(self) -> FixedEffect:
        cursor = self._cursor
        columns = [self._column()]
        while cursor.accept("^") or cursor.accept(":"):
            columns.append(self._column())
        slopes = self._slopes() if cursor.next.kind == "[" else ()
        return FixedEffect(tuple(columns), slopes)

    def _column(self) -> str:
        cursor = self._cursor
        first = cursor.next
        if first.kind in ("number", ".", "("):
            remedy = cursor.backticks(first) or _SPELLINGS
            raise cursor.error(f"An effect must name a column. {remedy}", first)
        if first.kind not in ("name", "quoted"):
            raise cursor.unexpected("a column")
        cursor.take()
        node: Node | None
        if first.kind == "quoted" or cursor.next.kind != "(":
            node = self._arithmetic.name_or_call(first)
        elif isinstance(function := FUNCTIONS.get(first.value), AsCategory):
            call = read_call(function, cursor, self._arithmetic.argument)
            if call.constants:
                raise cursor.error_since("An absorbed effect has no baseline. Remove ref=.", first)
            (node,) = call.operands
        else:
            node = None
        if not isinstance(node, Name):
            raise cursor.error(
                "An effect must be a column, or cells such as firm^year. Compute this one first, "
                "or put it in C() before the '|'.",
                first,
            )
        return node.name

    def _slopes(self) -> tuple[Factor, ...]:
        cursor = self._cursor
        bracket = cursor.take()
        if cursor.next.kind == "[":
            raise cursor.error(
                "Slopes with no level, as in state[[trend]], cannot be absorbed. Write "
                "state[trend] for a level and a slope, or i(state, trend) before the '|'.",
                bracket,
                cursor.next,
            )
        slopes = [self._slope()]
        while cursor.accept(","):
            slopes.append(self._slope())
        if cursor.next.kind == "end":
            raise cursor.error("This bracket is never closed. Add the ']'.", bracket)
        if cursor.next.kind in ("+", "-", "*", "/", ":"):
            raise cursor.error(
                "Put commas between slopes, and arithmetic inside I(), as in g[t, I(a * b)].",
                cursor.next,
            )
        cursor.expect("]", "',' or ']'")
        return tuple(slopes)

    def _slope(self) -> Factor:
        first = self._cursor.next
        if first.kind == "]":
            raise self._cursor.error("A slope is missing. Name it, as in state[trend].", first)
        return self._arithmetic.factor(self._arithmetic.signed(), first)
