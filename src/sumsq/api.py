"""The functions that users call."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, SupportsFloat, TypedDict, Unpack, overload

from sumsq.design.design import Design
from sumsq.errors import SumsqError
from sumsq.fitting.pipeline import fit_design
from sumsq.intake import inputs
from sumsq.intake.array_input import has_many_responses
from sumsq.intake.options import Options
from sumsq.results.fit import Data, Fit

if TYPE_CHECKING:
    from datetime import timedelta

    import numpy as np

    from sumsq.many.fits import Fits
    from sumsq.many.penalty_path import PenaltyPath

Column = str | Data  # a name, or values


class FitOptions(TypedDict, total=False):
    """The keywords that `fit`, `fit_groups` and `fit_rolling` share. `fit` describes them."""

    weights: Column
    y_err: Column
    where: Column
    intercept: bool
    ridge: SupportsFloat | Literal["cv", "cv1se"]
    lasso: SupportsFloat | Literal["cv", "cv1se"]
    standardize: bool
    positive: bool
    folds: int | Column
    seed: int
    cov: str | None
    lags: int | None
    order: Column
    panel: Column
    cluster: Column | Sequence[Column]
    absorb: Column | Sequence[Column]
    singletons: Literal["drop", "keep"]
    aliased: Literal["drop", "pinv", "raise"]
    missing: Literal["drop", "raise"]
    exact: bool
    threads: int | None


@overload
def fit(formula: str, data: Data, /, **options: Unpack[FitOptions]) -> Fit: ...
@overload
def fit(formula: str, /, *, data: Data, **options: Unpack[FitOptions]) -> Fit: ...
@overload
def fit(*, formula: str, data: Data, **options: Unpack[FitOptions]) -> Fit: ...
@overload
def fit(X: Data, y: Sequence[Sequence[float]], **options: Unpack[FitOptions]) -> "Fits": ...
@overload
def fit(X: Data, y: Data, **options: Unpack[FitOptions]) -> "Fit | Any": ...
def fit(
    X: Data = None,
    y: Data = None,
    *,
    formula: str | None = None,
    data: Data = None,
    **options: Unpack[FitOptions],
) -> "Fit | Fits":
    """Fit a linear model by least squares: `fit(X, y)`, or `fit("y ~ x", data)`.

    X and y are lists, arrays or frames. `data` is a frame, a dict of columns, a path, a glob, a
    list of paths, a LazyFrame, a DuckDB relation, a Dask or Spark frame, or `sumsq.read(...)`. The
    result is a `Fit`, or `Fits` if y has several columns or the formula has cbind().

    Options:
        where: the rows to use, such as "year >= 2010 & g != 'b'", or a boolean for each.
        weights: a column name, an expression or values; minimises Σ weight · residual².
        y_err: instead of weights, the known standard deviations of y.
        intercept: False leaves it out for X, y. A formula says `0 +` instead.
        ridge: adds this times the sum of squared slopes to the loss.
        lasso: adds this times the sum of the slopes' sizes to half the mean squared error. Either
            may be "cv", for the least cross-validated error, or "cv1se".
        standardize: True penalises each slope times its column's standard deviation.
        positive: True keeps the slopes at 0 or above.
        folds: for "cv", a count (10) that is dealt by `seed`, or a column of labels.
        cov: such as "HC3", or "HAC" with `lags`. Classical by default.
        order: the column of times, for lags, HAC, DK and the Durbin-Watson test.
        panel: the column of units, for lags and HAC within each.
        cluster: one or two columns, for clustered errors.
        absorb: columns whose levels are fixed effects. A formula says `y ~ x | firm + year`.
        singletons: "drop" the rows that are alone at a level of an effect, or "keep" them.
        aliased: "drop" (NaN and a warning), "pinv" (the minimum norm) or "raise".
        missing: "drop" (with a warning) or "raise".
        exact: True solves in rational arithmetic, and gives `exact_coef`.
        threads: how many to use; by default all the cores this process may use.
    """
    if formula is not None or data is not None:
        X, y = inputs.by_keyword(X, y, formula, data)
    chosen = Options.of(options)
    if has_many_responses(X, y):
        return fit_responses(X, y, chosen)
    if not isinstance(X, str):
        return fit_design(inputs.single_design(X, y, chosen), chosen)
    model, source = inputs.model_of(X, y, chosen)
    if model.responses:
        from sumsq.many.fits import Fits
        from sumsq.many.formula_responses import FormulaResponses

        return Fits(FormulaResponses(model, source, chosen))
    return fit_design(inputs.design_of(model, source, chosen), chosen)


def fit_responses(X: Data, y: Data, options: Options) -> "Fits":
    from sumsq.many.fits import Fits
    from sumsq.many.matrix_responses import MatrixResponses

    return Fits(MatrixResponses(X, y, options))


def _keyed_design(
    X: Data, y: Data, formula: str | None, data: Data, by: Column, options: Options
) -> Design:
    if formula is not None or data is not None:
        X, y = inputs.by_keyword(X, y, formula, data)
    return inputs.design_of(*inputs.model_of(X, y, options, by), options, by)


def fit_groups(
    X: Data = None,
    y: Data = None,
    by: Column | Sequence[Column] = None,
    *,
    formula: str | None = None,
    data: Data = None,
    **options: Unpack[FitOptions],
) -> "Fits":
    """One fit for each value of `by`, in sorted order: `fit_groups("y ~ x", data, by="store")`.

    `by` is a column name, values, or a list of either. The options are those of `fit`.
    """
    from sumsq.design.holding import must_stream
    from sumsq.many.fits import Fits
    from sumsq.many.groups import HeldGroups
    from sumsq.many.streamed_groups import StreamedGroups

    chosen = Options.of(options)
    design = _keyed_design(X, y, formula, data, by, chosen)
    if not design.roles.keys:
        raise SumsqError(
            'fit_groups needs by=, the column that names the groups, as in by="store".'
        )
    kind = StreamedGroups if must_stream(design.source) else HeldGroups
    return Fits(kind(design, chosen))


def fit_rolling(
    X: Data = None,
    y: Data = None,
    window: "int | str | timedelta | np.timedelta64 | None" = None,
    *,
    by: Column | Sequence[Column] = None,
    min_nobs: int | None = None,
    halflife: "float | str | timedelta | np.timedelta64 | None" = None,
    step: int | None = None,
    formula: str | None = None,
    data: Data = None,
    **options: Unpack[FitOptions],
) -> "Fits":
    """One fit for each row, of the `window` rows that end at it; of all rows so far if None.

    `by` keeps series apart and `order` names the time, along which a window may be "30D" long.
    Weights halve with each `halflife` of age, in rows or in time. `step` keeps only every so many
    windows. One with fewer than `min_nobs` usable rows gives NaN: by default `window` if that
    counts rows, or else the coefficients plus one. The options are `fit`'s.
    """
    from sumsq.many.fits import Fits
    from sumsq.many.window_sizes import WindowSizes
    from sumsq.many.windows import Windows

    chosen = Options.of(options)
    sizes = WindowSizes.of(window, halflife, min_nobs, step, chosen)
    return Fits(Windows(_keyed_design(X, y, formula, data, by, chosen), chosen, sizes))


def fit_path(
    X: Data = None,
    y: Data = None,
    lasso: Data = None,
    ridge: Data = None,
    folds: int | Column = None,
    *,
    formula: str | None = None,
    data: Data = None,
    **options: Any,
) -> "PenaltyPath":
    """One fit for each penalty that `lasso` or `ridge` lists, from a single pass over the rows.

    With no list there are 100 lasso values, from the least that zeroes every slope downwards; or
    with `lasso=0`, 100 ridge values. `folds` adds each one's cross-validated error, `cv_mse`. The
    other options are those of `fit`.
    """
    from sumsq.many.penalty_fits import PathRequest, PenaltyFits
    from sumsq.many.penalty_path import PenaltyPath

    if formula is not None or data is not None:
        X, y = inputs.by_keyword(X, y, formula, data)
    request = PathRequest(lasso, ridge, folds, options)
    return PenaltyPath(PenaltyFits(inputs.single_design(X, y, request.options), request))


def load(path: str | os.PathLike[str]) -> "Fit | Any":
    """Open the `Fit` or `Fits` that `save` wrote. Nothing in the file is run as code."""
    from sumsq.results import saving

    def rebuild(model: Any) -> "Fit | Fits":
        if "fits" not in model:
            return Fit(*saving.restored(model).fields)
        from sumsq.many.fits import Fits
        from sumsq.many.penalty_path import PenaltyPath

        return (PenaltyPath if "path" in model else Fits).restored(model)

    return saving.read(path, rebuild)
