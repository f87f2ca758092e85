"""The formula for a command that gives none."""

import contextlib
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sumsq.errors import SumsqError, listed, unknown_name

if TYPE_CHECKING:
    from sumsq.sources.base import Source


def formula_of_columns(
    source: "Source", y: str, xs: Sequence[str], intercept: bool, taken: Sequence[str] = ()
) -> str:
    """With no `xs`, all columns are predictors but `y` and those `taken` by other options."""
    from sumsq.formula import formula_of, formula_text

    for name in (y, *xs):
        if source.find(name) is None:
            raise SumsqError(f"{unknown_name(name, source.names)} {source.hint(name)}".strip())
    excluded = set(map(source.find, (y, *taken)))
    if source.find(y) in map(source.find, xs):
        raise SumsqError(f"{y!r} is both -y and -x. Choose another predictor.")
    predictors = list(dict.fromkeys(xs)) or [name for name in source.names if name not in excluded]
    return formula_text(formula_of(y, predictors, intercept))


def _holds_numbers(source: "Source", name: str) -> bool:
    from sumsq.sources.base import Numbers, Request, Use

    batch = next(source.parts(Request(((name, Use.AUTO),))))()
    return isinstance(batch.columns[name, Use.AUTO], Numbers)


def formula_for(
    source: "Source",
    command: str,
    files: Sequence[str],
    intercept: bool = True,
    absorb: Sequence[str] = (),
) -> str:
    """The second of two numeric columns on the first. Any other file gets a command to try."""
    absorbed = set(map(source.find, absorb))
    names = [name for name in source.names if name not in absorbed] or list(source.names)
    if len(names) == 2 and all(_holds_numbers(source, name) for name in names):
        return formula_of_columns(source, names[1], names[:1], intercept)
    numeric = []
    for name in names[:20]:
        with contextlib.suppress(SumsqError):
            if _holds_numbers(source, name):
                numeric.append(name)
    y = (numeric or names)[-1]
    xs = [name for name in numeric + names if name != y][:1]
    formula = formula_of_columns(source, y, xs, True, absorb)
    flags = [word for name in absorb for word in ("--absorb", name)]
    example = shlex.join(["sumsq", command, *files, formula, *flags])
    raise SumsqError(
        f"Say which columns to fit. The columns are {listed(names, 60)}. Try:\n  {example}"
    )
