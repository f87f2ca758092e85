"""Pairing columns by position, where pandas would pair them by index."""

import sys
from collections.abc import Iterable
from typing import Any

from sumsq.errors import SumsqError, counted
from sumsq.sources.libraries import is_a


def first_index(inputs: Iterable[Any]) -> Any:
    indexes = (each.index for each in inputs if is_a(each, "pandas", "Series", "DataFrame"))
    return next(indexes, None)


def require_same_index(**inputs: Any) -> None:
    """Refuse pandas inputs that pandas would align differently from their order."""
    require_aligned(inputs.items())


def require_aligned(inputs: Iterable[tuple[Any, Any]]) -> None:
    if "pandas" not in sys.modules:
        return
    indexed = [pair for pair in inputs if is_a(pair[1], "pandas", "Series", "DataFrame")]
    for name, each in indexed[1:]:
        first_name, first = indexed[0]
        if len(each) == len(first) and not each.index.equals(first.index):
            raise SumsqError(
                f"The pandas indexes of {first_name!r} and {name!r} disagree, so it is unclear "
                "which rows belong together. Align them with .reindex(), or pass .to_numpy() "
                "to pair the rows by position."
            )
        require_same_length(first_name, len(first), name, len(each))


def require_same_length(first: str, expected: int, name: str, rows: int) -> None:
    if rows != expected:
        raise SumsqError(
            f"{name!r} has {counted(rows, 'row')}, but {first!r} has {expected:,}. "
            "Give each of them one value for every row."
        )
