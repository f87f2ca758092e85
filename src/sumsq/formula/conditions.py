"""Conditions, by recursive descent with R's precedence. Python's words serve as well as R's signs.

either     = both {"|" both}
both       = negation {"&" negation}
negation   = {"!"} comparison
comparison = side {("<" | "<=" | ">" | ">=" | "==" | "!=") side} | arithmetic "%in%" list
side       = arithmetic | text
"""

from collections.abc import Callable

from sumsq.formula.constants import read_list
from sumsq.formula.tokens import Cursor, Token
from sumsq.formula.tree import Condition, Node

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_OPERAND_STARTS = ("name", "quoted", "number", "(")


class ConditionParser:
    def __init__(self, cursor: Cursor, read_arithmetic: Callable[[], Node]) -> None:
        self._cursor, self._read_arithmetic = cursor, read_arithmetic
        self._chains = 0  # how many such as 0 < x < 1 have been read

    def either(self) -> Node:
        """A condition, or plain arithmetic."""
        alternatives = [self._both()]
        while self._accept("|", word="or"):
            self._cursor.accept("|")  # of ||
            alternatives.append(self._both())
        return _joined("|", alternatives)

    def _both(self) -> Node:
        requirements = [self._negation()]
        while self._accept("&", word="and"):
            requirements.append(self._negation())
        return _joined("&", requirements)

    def _negation(self) -> Node:
        is_negated = False
        while self._accept_not():
            is_negated = not is_negated
        node = self._comparison()
        return Condition("!", (node,)) if is_negated else node

    def _accept_not(self) -> bool:
        has_operand = self._cursor.after_next.kind in _OPERAND_STARTS  # or "not" may be a column
        return self._accept("!", "~", word="not" if has_operand else None)

    def _comparison(self) -> Node:
        cursor = self._cursor
        first, left = cursor.next, self._side()
        is_excluded = cursor.after_next.value == "in" and self._accept(word="not")
        if not isinstance(left, str) and self._accept("%in%", word="in"):
            if not (listed := read_list(cursor, self._read_arithmetic)):
                raise cursor.error_since('List the values, as in g %in% c("a", "b").', first)
            is_member = Condition("%in%", (left,), listed)
            return Condition("!", (is_member,)) if is_excluded else is_member
        comparisons: list[Node] = []
        while cursor.next.kind in MIRRORED:  # 0 < x < 1 means both, as in mathematics
            chains = self._chains
            sign, right = cursor.take().kind, self._side()
            if cursor.next.kind in MIRRORED:
                if self._chains > chains:  # the middle is used twice, so each nesting would double
                    raise cursor.error_since(
                        "A chain such as 0 < x < 1 cannot stand in the middle of another. "
                        "Compute the inner one as a column first.",
                        first,
                    )
                self._chains += 1
            comparisons.append(self._compared(sign, left, right, first))
            left = right
        if comparisons:
            return _joined("&", comparisons)
        if isinstance(left, str):
            raise cursor.error(
                'Text can only be compared, as in I(g == "a"). For a category of your own, use '
                f"numbers, as in C(ifelse(x > 0, 1, 2)). {cursor.backticks(first)}".strip(),
                first,
            )
        return left

    def _side(self) -> Node | str:
        text = self._cursor.accept("text")
        return text.value if text else self._read_arithmetic()

    def _compared(self, sign: str, left: Node | str, right: Node | str, first: Token) -> Condition:
        if isinstance(left, str):
            sign, left, right = MIRRORED[sign], right, left
        if isinstance(left, str):
            raise self._cursor.error_since("Both sides are text. Leave a column unquoted.", first)
        if isinstance(right, str):
            return Condition(sign, (left,), (right,))
        return Condition(sign, (left, right))

    def _accept(self, *kinds: str, word: str | None) -> bool:
        token = self._cursor.next
        if is_next := token.kind in kinds or (token.kind == "name" and token.value.lower() == word):
            self._cursor.take()
        return is_next


def _joined(sign: str, operands: list[Node]) -> Node:
    return operands[0] if len(operands) == 1 else Condition(sign, tuple(operands))
