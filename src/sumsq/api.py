"""The functions that users call."""

import os
from typing import TYPE_CHECKING, Any

from sumsq.design.design import Design
from sumsq.errors import SumsqError
from sumsq.fitting.pipeline import fit_design
from sumsq.intake import inputs
from sumsq.intake.array_input import has_many_responses
from sumsq.intake.options import Options
from sumsq.results.fit import Fit

if TYPE_CHECKING:
    from sumsq.many.fits import Fits


def fit(
    X: Any = None, y: Any = None, *, formula: str | None = None, data: Any = None, **options: Any
) -> Any:
    """Fit a linear model by least squares: `fit(X, y)`, or `fit("y ~ x", data)`.

    X and y are lists, arrays or frames. `data` is a frame, a dict of columns, a path, a glob, a
    list of paths, a LazyFrame, a Dask frame or `sumsq.read(...)`. The result is a `Fit`, or `Fits`
    if y has several columns.

    Options:
        weights: a column name or values; minimises the sum of weights times squared residuals.
        y_err: instead of weights, the known standard deviations of y.
        intercept: False leaves it out for X, y. A formula says `0 +` instead.
        ridge: adds this times the sum of squared slopes to the loss.
        cov: "HC0" to "HC3", or "HAC" with `lags` and perhaps `order`. Classical by default.
        cluster: one or two columns, for clustered errors.
        aliased: "drop" (NaN and a warning), "pinv" (the minimum norm) or "raise".
        missing: "drop" (with a warning) or "raise".
        exact: True solves in rational arithmetic, and gives `exact_coef`.
        threads: how many to use; by default all the cores this process may use.
    """
    if formula is not None or data is not None:
        X, y = inputs.by_keyword(X, y, formula, data)
    return fit_with(X, y, Options.of(options))


def fit_with(X: Any, y: Any, options: Options) -> Any:
    design: Design | None = inputs.array_design(X, y, options)
    if design is None and has_many_responses(X, y):
        from sumsq.many.fits import Fits
        from sumsq.many.responses import Responses

        return Fits(Responses(X, y, options))
    return fit_design(design or inputs.design_of(*inputs.model_of(X, y, options), options), options)


def _keyed(X: Any, y: Any, by: Any, keywords: dict[str, Any]) -> tuple[Design, Options]:
    if "formula" in keywords or "data" in keywords:
        X, y = inputs.by_keyword(X, y, keywords.pop("formula", None), keywords.pop("data", None))
    options = Options.of(keywords)
    return inputs.design_of(*inputs.model_of(X, y, options, by), options, by), options


def fit_groups(X: Any = None, y: Any = None, by: Any = None, **options: Any) -> "Fits":
    """One fit for each value of `by`, in sorted order: `fit_groups("y ~ x", data, by="store")`.

    `by` is a column name, values, or a list of either. The options are those of `fit`.
    """
    from sumsq.many.fits import Fits
    from sumsq.many.groups import Groups
    from sumsq.many.streamed_groups import StreamedGroups, must_stream

    design, chosen = _keyed(X, y, by, options)
    if not design.roles.keys:
        raise SumsqError(
            'fit_groups needs by=, the column that names the groups, as in by="store".'
        )
    return Fits((StreamedGroups if must_stream(design.source) else Groups)(design, chosen))


def fit_rolling(
    X: Any = None,
    y: Any = None,
    window: int | None = None,
    *,
    by: Any = None,
    min_nobs: int | None = None,
    **options: Any,
) -> "Fits":
    """One fit for each row, of the `window` rows that end at it; of all rows so far if None.

    `by` keeps series apart and `order` names the time. A window with fewer than `min_nobs` usable
    rows gives NaN: by default `window`, or the coefficients plus one. The options are `fit`'s.
    """
    from sumsq.many.fits import Fits
    from sumsq.many.windows import Windows

    return Fits(Windows(*_keyed(X, y, by, options), window, min_nobs))


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a model that `Fit.save` wrote. Nothing in the file is run as code."""
    from sumsq.results import saving

    return Fit(*saving.read(path))
