"""Reading what is the same in every row: text, TRUE, numbers, and lists of those."""

import math
from collections.abc import Callable
from fractions import Fraction

from sumsq import limits
from sumsq.formula.tokens import Cursor
from sumsq.formula.tree import Node, Number, Scalar

_INFINITIES = ("Inf", "inf", "np.inf", "numpy.inf", "math.inf")
_BOOLEANS = {"TRUE": True, "True": True, "T": True, "FALSE": False, "False": False, "F": False}


def read_scalar(cursor: Cursor, read_expression: Callable[[], Node]) -> Scalar | None:
    """None if anything else is next."""
    if cursor.next.kind == "text":
        return cursor.take().value
    if cursor.next.value in _BOOLEANS:
        return _BOOLEANS[cursor.take().value]
    is_negative = cursor.next.kind == "-"
    if (cursor.after_next if is_negative else cursor.next).value in _INFINITIES:
        cursor.accept("-")
        cursor.take()
        return -math.inf if is_negative else math.inf
    if cursor.next.kind in ("number", "-") and isinstance(node := read_expression(), Number):
        return node.value
    return None


def read_list(cursor: Cursor, read_expression: Callable[[], Node]) -> tuple[Scalar, ...]:
    """R's c(1, 2), 1:3 or seq(0, 90, 10), or Python's [1, 2] or (1, 2). Empty if it is none."""
    is_sequence = cursor.is_at_call("seq")
    if is_sequence or cursor.is_at_call("c"):
        cursor.take()
    elif cursor.next.kind not in ("[", "("):
        return _scalar_or_range(cursor, read_expression)
    closing = ")" if cursor.take().kind == "(" else "]"
    items: list[Scalar] = []
    while not cursor.accept(closing):
        if is_sequence and cursor.next.value == "by" and len(items) == 2:
            cursor.take()
            cursor.expect("=", "'='")
        more = _scalar_or_range(cursor, read_expression)
        items += more
        is_separated = cursor.accept(",") or cursor.next.kind == closing
        if not (more and is_separated) or len(items) > limits.DESIGN_COLUMNS:
            return ()
    if is_sequence:
        return _sequence(cursor, *items) if len(items) in (2, 3) else ()
    return tuple(items)


def _scalar_or_range(cursor: Cursor, read_expression: Callable[[], Node]) -> tuple[Scalar, ...]:
    first = read_scalar(cursor, read_expression)
    if first is not None and cursor.accept(":"):
        return _sequence(cursor, first, read_scalar(cursor, read_expression))
    return () if first is None else (first,)


def _sequence(
    cursor: Cursor, first: object, last: object, step: object = None
) -> tuple[Scalar, ...]:
    if not (isinstance(first, Fraction) and isinstance(last, Fraction)):
        return ()
    step = Fraction(1 if last >= first else -1) if step is None else step
    if not (isinstance(step, Fraction) and step and (last - first) / step < limits.DESIGN_COLUMNS):
        return ()
    length = max((last - first) // step + 1, 0)
    cursor.count_range(length)
    return tuple(first + k * step for k in range(length))
