"""The functions that users call."""

import os
from typing import Any

from sumsq.fitting.pipeline import fit_design
from sumsq.fitting.result import Fit
from sumsq.intake import inputs
from sumsq.intake.options import Options


def fit(
    X: Any = None, y: Any = None, *, formula: str | None = None, data: Any = None, **options: Any
) -> Any:
    """Fit a linear model: `fit(X, y)`, or `fit("y ~ x", data)`."""
    if formula is not None or data is not None:
        X, y = inputs.by_keyword(X, y, formula, data)
    chosen = Options.of(options)
    design = inputs.array_design(X, y, chosen)
    if design is None:
        design = inputs.design_of(*inputs.model_of(X, y, chosen), chosen)
    return fit_design(design, chosen)


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a model that `Fit.save` wrote. Nothing in the file is run as code."""
    from sumsq.fitting import saving

    return Fit(*saving.read(path))
