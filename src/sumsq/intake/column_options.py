"""Options that are columns or expressions: weights, errors, clusters, times, keys and where=."""

import re
from collections.abc import Sized
from numbers import Real
from typing import Any

import numpy as np

from sumsq.design.roles import Roles
from sumsq.errors import SumsqError, unknown_name
from sumsq.formula import Node, parse_expression, spell
from sumsq.formula.tokens import NUMBER
from sumsq.formula.tree import Name
from sumsq.intake.array_input import is_frame, is_single, name_of, responses_of
from sumsq.sources.base import Source
from sumsq.sources.opening import extended

_ARITHMETIC = re.compile(r"[-+*/^(~`<>=]")
_MOST_MISSPELT_NAMES = 3  # a longer list of unknown strings is taken for labels


def ways_of(cluster: Any, source: Source) -> list[Any]:
    """One entry for each way of clustering or grouping: a name, or values."""
    if cluster is None:
        return []
    if is_frame(cluster) or (hasattr(type(cluster), "ndim") and cluster.ndim == 2):
        return list(responses_of(cluster, False).values())
    return list(cluster) if _lists_columns(cluster, source) else [cluster]


def _lists_columns(given: Any, source: Source) -> bool:
    """Whether this is a list of names or columns, as opposed to a label for each row."""
    if not isinstance(given, list | tuple) or not all(isinstance(each, Sized) for each in given):
        return False
    if given and isinstance(given[0], str) and source.find(given[0]) is None:
        return len(given) != source.rows and len(given) <= _MOST_MISSPELT_NAMES
    return True


def absorbed_columns(absorb: Any, source: Source) -> tuple[tuple[str, ...], Source]:
    """The names of the effects, and a source that has them. Values keep any name of their own."""
    names = []
    for number, given in enumerate(ways_of(absorb, source), 1):
        if isinstance(given, str):
            names.append(Extras(source).name("absorb=", given))
            continue
        name = name_of(given, f"absorb{number}")
        while source.find(name) is not None:
            name += "_"
        names.append(name)
        source = extended(source, {name: given})
    return tuple(names), source


def spread_of_new_rows(roles: Roles, weights: Any, y_err: Any) -> Any:
    """Whichever of the two the fit was given. None if the new rows come with neither."""
    given, other = (y_err, weights) if roles.weights_keyword == "y_err=" else (weights, y_err)
    if other is not None:
        raise SumsqError(
            f"The new rows' spread must be given as the fit's was. Pass {roles.weights_keyword}."
        )
    return given


def _unknown_column(keyword: str, given: str, source: Source) -> SumsqError:
    """With our spelling, if it is several columns in that of another package: "~a + b", "a^b"."""
    option, text = keyword.rstrip("=0123456789"), given.lstrip("~ ")
    names = [name.strip() for name in re.split(r"[+,^:\[]", text.rstrip("]"))]
    if "(" in given and option in ("cluster", "absorb", "by"):
        return SumsqError(
            f"There is no column {given!r}, and {option}= computes none. Add it to the data, or "
            f"pass its values as {option}=."
        )
    if option not in ("cluster", "absorb", "by") or not all(map(source.find, names)):
        return unknown_name(given, source.names)
    flags = " ".join(f"--{option} {name}" for name in names)
    remedy = f"Pass {option}={names} ({flags})."
    if re.search(r"[\^:\[]", text) and option == "absorb":
        remedy = f"Write cells and slopes in the formula, as in y ~ x | {text}."
    elif re.search(r"[\^:]", text) and option == "cluster":
        remedy = (
            "To cluster by their combinations, add a column that joins them. "
            f"For two-way clusters, pass cluster={names} ({flags})."
        )
    return SumsqError(f"There is no column {given!r}. {remedy}")


def _is_truth(cell: Any) -> bool:
    """True, false, or missing in the way of any library."""
    return type(cell).__name__ == "NAType" or cell in (0, 1, None) or cell != cell


class Extras:
    """Names for options that may be a column's name or values of their own."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._values: dict[str, Any] = {}

    def name(self, keyword: str, given: Any) -> str:
        if not isinstance(given, str):
            if self._source.rows is not None and is_single(given):
                given = np.full(self._source.rows, given)
            self._values[keyword] = given
            return keyword
        if self._source.find(given) is None:
            raise _unknown_column(keyword, given, self._source)
        return given

    def weights(self, keyword: str, given: Any) -> tuple[str, Node | None]:
        """A name, and the expression that it spells if it is no column's."""
        if keyword == "y_err=" and self._is_number_for_all(given):
            node = parse_expression(str(given), keyword, (), may_be_number=True)
            return spell(node), node
        if not isinstance(given, str) or self._source.find(given) or not _ARITHMETIC.search(given):
            return self.name(keyword, given), None
        node = self._expression(keyword, given)
        return (node.name, None) if isinstance(node, Name) else (spell(node), node)

    def _is_number_for_all(self, given: Any) -> bool:
        """A number, or one as a flag spells it. The model keeps it, for new rows too."""
        if isinstance(given, str):
            return bool(re.fullmatch(NUMBER, given)) and not self._source.find(given)
        is_number = isinstance(given, Real) and not isinstance(given, bool)
        return is_number and 0 <= float(given) < np.inf

    def condition(self, given: Any) -> Node:
        """From text, or from a boolean for each row."""
        if isinstance(given, str) and self._source.find(given) is None:
            return self._expression("where=", given)
        if not isinstance(given, str | Sized):
            raise SumsqError(
                f"where= is of type {type(given).__name__}. Give a condition as text, such as "
                '"year >= 2010", or a boolean for each row.'
            )
        if not isinstance(given, str) and not all(map(_is_truth, np.asarray(given).flat[:100])):
            raise SumsqError("where= needs a boolean for each row, and not positions or labels.")
        return Name(self.name("where=", given))

    def _expression(self, keyword: str, text: str) -> Node:
        source = self._source
        try:
            return parse_expression(text, keyword, source.names, source.find, source.hint)
        except SumsqError as error:
            raise SumsqError(f"In {keyword}: {error}") from None

    def names(self, keyword: str, given: Any) -> tuple[str, ...]:
        if given is None:
            return ()
        ways = ways_of(given, self._source)
        if len(ways) == 1:
            return (self.name(f"{keyword}=", ways[0]),)
        return tuple(self.name(f"{keyword}{number}=", way) for number, way in enumerate(ways, 1))

    @property
    def source(self) -> Source:
        return extended(self._source, self._values)
