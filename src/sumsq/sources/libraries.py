"""Recognising other libraries' objects without importing the libraries."""

import sys
from functools import cache
from types import ModuleType


def is_a(value: object, library: str, *classes: str) -> bool:
    """isinstance without the import: a library that is not loaded has made no values."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, _classes(module, classes))


def is_subclass(kind: type, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and issubclass(kind, _classes(module, classes))


@cache
def _classes(module: ModuleType, names: tuple[str, ...]) -> tuple[type, ...]:
    return tuple(getattr(module, name) for name in names)
