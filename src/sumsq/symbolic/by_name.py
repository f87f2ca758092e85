"""Values for each unknown, found by its name or by any SymPy symbol of that name."""

from typing import Any, TypeVar

from sympy import Rational, Symbol

from sumsq.document import render
from sumsq.document.elements import DisplayMath, Document
from sumsq.document.maths import variable
from sumsq.symbolic import numerals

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


class SolvedUnknowns(ByName[Rational]):
    """A notebook typesets each as a fraction and as a decimal."""

    def _document(self) -> Document:
        lines = [
            DisplayMath([variable(name), *numerals.answer(value)]) for name, value in self.items()
        ]
        return Document("derivation", lines)

    def _repr_html_(self) -> str:
        return render(self._document(), "html")

    def _repr_latex_(self) -> str:
        return render(self._document(), "latex")
