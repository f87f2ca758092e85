"""Linear regression that is right to the last digits, and fast."""

import contextlib
import importlib
from typing import TYPE_CHECKING, Any

from sumsq import forks  # noqa: F401 - it has to see every fork
from sumsq.errors import SumsqError, SumsqWarning

# Once the main thread has ended this module cannot be imported, nor can polars, which needs it.
with contextlib.suppress(RuntimeError):
    importlib.import_module("concurrent.futures.thread")

if TYPE_CHECKING:
    from sumsq import textbook
    from sumsq.api import fit, fit_groups, fit_path, fit_rolling, load
    from sumsq.fitting.accumulator import Accumulator
    from sumsq.fitting.deriving import derive
    from sumsq.many.fits import Fits
    from sumsq.results.anova import anova
    from sumsq.results.fit import Fit
    from sumsq.results.side_by_side import Comparison, compare
    from sumsq.sources.files import read
    from sumsq.symbolic import Derivation

__version__ = "0.2.0.dev0"
__all__ = [
    "Accumulator",
    "Comparison",
    "Derivation",
    "Fit",
    "Fits",
    "SumsqError",
    "SumsqWarning",
    "anova",
    "compare",
    "derive",
    "fit",
    "fit_groups",
    "fit_path",
    "fit_rolling",
    "load",
    "read",
    "textbook",
]

# Each name is imported on first use, so that `sumsq --help` need not wait for NumPy.
_HOMES = {
    "Accumulator": "fitting.accumulator",
    "Derivation": "symbolic",
    "Fit": "results.fit",
    "Fits": "many.fits",
    "anova": "results.anova",
    "derive": "fitting.deriving",
    "read": "sources.files",
    **dict.fromkeys(["Comparison", "compare"], "results.side_by_side"),
    **dict.fromkeys(["fit", "fit_groups", "fit_path", "fit_rolling", "load"], "api"),
}


def __getattr__(name: str) -> Any:
    if name in ("textbook", "sklearn"):
        return importlib.import_module(f"sumsq.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'sumsq' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"sumsq.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
