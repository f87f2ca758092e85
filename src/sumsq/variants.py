"""What covariances and estimators have in common: a name, keywords of their own, and a registry.

The options of `fit`, the command line's flags and the saved form all read the registries.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np

from sumsq.errors import SumsqError


class Keyword(NamedTuple):
    """An option of `fit` that belongs to one variant."""

    name: str
    default: object
    kind: Callable[[Any], Any]  # makes its value of a flag's text; a type, as a rule
    metavar: str
    help: str


def keyword(default: object, kind: Callable[[Any], Any], metavar: str, help: str) -> Any:
    """Declares a dataclass field of a variant as a `Keyword`."""
    return dataclasses.field(default=default, metadata={"flag": (kind, metavar, help)})


@dataclass_transform(frozen_default=True)
class _Frozen:
    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True)  # type: ignore[call-overload]


class Variant(_Frozen):
    """Each is a frozen dataclass, whose fields are its keywords. `__post_init__` checks them."""

    name: ClassVar[str]

    @classmethod
    @functools.cache
    def keywords(cls) -> list[Keyword]:
        fields = dataclasses.fields(cls)
        return [Keyword(each.name, each.default, *each.metadata["flag"]) for each in fields]

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        return cls(**{key.name: options[key.name] for key in cls.keywords() if key.name in options})

    def options(self) -> dict[str, Any]:
        """The values of its keywords, as their declared kinds."""
        return {key.name: key.kind(getattr(self, key.name)) for key in self.keywords()}


V = TypeVar("V", bound=Variant)
Registered = TypeVar("Registered", bound=type)


class Registry(dict[str, type[V]]):
    """The variants by name, and all their `keywords` by name."""

    def __init__(self) -> None:
        self.keywords: dict[str, Keyword] = {}

    def register(self, variant: Registered) -> Registered:
        chosen: Any = variant
        self[chosen.name] = chosen
        self.keywords |= {key.name: key for key in chosen.keywords()}
        return variant

    def taking(self, keyword: str) -> list[type[V]]:
        return [each for each in self.values() if keyword in (key.name for key in each.keywords())]


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    is_simple = value is None or isinstance(value, str | int | np.generic)
    if not is_simple or value not in choices:
        raise SumsqError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise SumsqError(f"{name} must be a whole number, {least} or more, but is {value!r}.")
