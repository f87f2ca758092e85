"""lag(x), lead(x) and diff(x). The source finds the earlier and later rows."""

import dataclasses

from sumsq.formula.function_registry import (
    Abbreviation,
    Parameter,
    is_whole,
    listed_in,
    option,
    whole_constant,
)
from sumsq.formula.rewriting import rewritten
from sumsq.formula.tree import Call, Lagged, Name, Node, Sum
from sumsq.formula.walk import nodes_in

_MOST_PERIODS = 10**6
_MOST_DIFFERENCES = 4  # within each other; each doubles the work


def _are_periods(argument: object) -> bool:
    return all(is_whole(k) and abs(k) <= _MOST_PERIODS for k in listed_in(argument))


def shifted(node: Node, periods: int) -> Node:
    """An expression of the rows so many periods earlier."""

    def earlier(each: Node) -> Node:
        if not isinstance(each, Name):
            return each
        column, more = (each.column, each.periods) if isinstance(each, Lagged) else (each.name, 0)
        lag = periods + more
        return Lagged(f"lag({column}, {lag})", column, lag) if lag else Name(column)

    return rewritten(node, earlier)


class Lag(Abbreviation):
    name = "lag"
    aliases: tuple[str, ...] = ("l", "L")
    parameters = (
        Parameter("x"),
        option(
            "k",
            accepts=_are_periods,
            takes_list=True,
            aliases=("n", "lag"),
            is_spelled_bare=True,
            remedy="Give whole numbers of periods, as in lag(x, 2) or lag(x, 1:3).",
        ),
    )

    def as_terms(self, call: Call) -> list[Call]:
        lags = listed_in(call.constant("k"))
        return [dataclasses.replace(call, constants=(("k", k),)) for k in lags] or [call]

    def definition(self, call: Call) -> Node:
        return shifted(call.operands[0], whole_constant(call, "k", default=1))


class Lead(Lag):
    name = "lead"
    aliases = ("f", "F")

    def definition(self, call: Call) -> Node:
        return shifted(call.operands[0], -whole_constant(call, "k", default=1))


class Difference(Lag):
    name = "diff"
    aliases = ("d", "D")

    def definition(self, call: Call) -> Node:
        return Sum((("+", call.operands[0]), ("-", super().definition(call))))

    def objection(self, call: Call) -> str | None:
        inner = [node for node in nodes_in([call]) if isinstance(node, Call)]
        if sum(each.function == self.name for each in inner) > _MOST_DIFFERENCES:
            return f"diff() nests up to {_MOST_DIFFERENCES} deep. Compute the inner ones first."
        return None
