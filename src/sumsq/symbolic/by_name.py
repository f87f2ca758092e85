"""Values for each unknown, found by its name or by any SymPy symbol of that name."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from sympy import Symbol

from sumsq.document import render
from sumsq.document.elements import Document, Element

T = TypeVar("T")


def _name_of(key: Any) -> Any:
    """To SymPy, Symbol("w") and Symbol("w", real=True) differ. Here both mean w."""
    return key.name if isinstance(key, Symbol) else key


class ByName(dict[str, T]):
    def __getitem__(self, key: str | Symbol) -> T:
        return super().__getitem__(_name_of(key))

    def __contains__(self, key: object) -> bool:
        return super().__contains__(_name_of(key))

    def get(self, key: str | Symbol, default: Any = None) -> Any:
        return super().get(_name_of(key), default)


class TypesetByName(ByName[T]):
    """A notebook shows the `lines` of mathematics in place of the dictionary."""

    def __init__(self, values: Mapping[str, T], lines: Sequence[Element]) -> None:
        super().__init__(values)
        self._document = Document("derivation", list(lines))

    def _repr_html_(self) -> str:
        return render(self._document, "html")

    def _repr_latex_(self) -> str:
        return render(self._document, "latex")
