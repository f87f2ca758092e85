"""Data given to a finished fit: rows to predict for, or the fitted rows again."""

import os
from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np

from sumsq.design.design import Design
from sumsq.design.preparation import prepared_design
from sumsq.design.reader import Reader
from sumsq.design.roles import Roles
from sumsq.design.spec import Spec
from sumsq.design.time_zones import in_fitted_zones
from sumsq.errors import SumsqError, counted, listed
from sumsq.formula import columns_of, names_in
from sumsq.intake.array_input import as_array, is_column, is_single
from sumsq.intake.column_options import ways_of
from sumsq.sources.base import Source
from sumsq.sources.frames import column_source
from sumsq.sources.libraries import is_a
from sumsq.sources.opening import extended, open_source, table_source


def new_source(new: Any, spec: Spec, exact: bool, absorb: Any = None) -> Source:
    """Rows to predict for, in an order by which the user can match them with the predictions."""
    if absorb is None:
        source = _source_of(new, spec.predictors, exact)
    else:
        effects = list(dict.fromkeys(spec.formula.effect_columns))
        source = _source_of(new, [name for name in spec.predictors if name not in effects], exact)
        source = _with_levels(source, effects, ways_of(absorb, source))
    if not source.has_row_order():
        raise SumsqError(
            "The predictions could not be matched with their rows: a lazy query that groups, "
            "joins, sorts, samples or calls a function may give its rows in another order at each "
            "run, and so may any Spark frame. Run it once, with .collect(), Dask's .compute(), "
            "DuckDB's .pl() or Spark's .toPandas(), and predict for the result."
        )
    return source


def _with_levels(source: Source, effects: list[str], given: list[Any]) -> Source:
    """`given` is for the last of the `effects`. Any before them came from the formula."""
    if given and not effects:
        raise SumsqError("This fit absorbs no effects. Leave absorb= out.")
    from_formula = max(len(effects) - len(given), 0)
    if len(given) > len(effects) or not all(map(source.find, effects[:from_formula])):
        raise SumsqError(
            f"absorb= gives {counted(len(given), 'column')}, but the fit absorbed "
            f"{len(effects)}. Give the new rows' levels of each, in the fit's order."
        )
    for effect, levels in zip(effects[from_formula:], given, strict=True):
        if not isinstance(levels, str):
            column = [levels] * source.rows if source.rows and is_single(levels) else levels
            source = extended(source, {effect: column})
        elif levels not in effects:
            raise SumsqError(
                f"absorb= names {levels!r}, but the fit absorbed {listed(effects)}. "
                "Rename the column, or pass its values."
            )
    return source


def _source_of(new: Any, predictors: Sequence[str], exact: bool) -> Source:
    """Columns match by name, and bare arrays by the order of `predictors`."""
    if isinstance(new, Mapping):
        return open_source(_with_cells_repeated(new))
    is_list = isinstance(new, list | tuple) and len(new) > 0
    if is_list and all(isinstance(row, Mapping) for row in new):
        names = dict.fromkeys(name for row in new for name in row)
        return open_source({name: [row.get(name) for row in new] for name in names})
    is_words = is_list and isinstance(new[0], str) and not os.path.exists(new[0])  # not paths
    if not is_words and (source := table_source(new, keep_empty_rows=True)) is not None:
        return source
    if is_column(new):
        if len(predictors) <= 1:
            return column_source(predictors[0] if predictors else "x1", new)
        if is_a(new, "pandas", "Series") and set(predictors) <= set(new.index):
            return open_source(new[list(predictors)].to_frame().T)  # one row of a frame
    return open_source(_columns_by_position(new, predictors, exact))


def _with_cells_repeated(columns: Mapping[Any, Any]) -> dict[Any, Any]:
    """A single value stands for a column of it."""
    sized = (each for each in columns.values() if isinstance(each, Sized) and not is_single(each))
    rows = max(map(len, sized), default=1)
    return {name: [each] * rows if is_single(each) else each for name, each in columns.items()}


def _columns_by_position(new: Any, predictors: Sequence[str], exact: bool) -> dict[str, Any]:
    if isinstance(new, np.ndarray):
        new = np.atleast_1d(new)
    matrix = as_array([new] if is_single(new) and new is not None else new, "The new data", exact)
    if matrix.ndim == 1:
        is_one_row_or_none = predictors and len(matrix) in (0, len(predictors))
        matrix = matrix.reshape(-1, len(predictors) if is_one_row_or_none else 1)
    if predictors and matrix.shape[1] != len(predictors):
        raise SumsqError(
            f"The new data has {counted(matrix.shape[1], 'column')}, but the model needs "
            f"{len(predictors)}: {listed(predictors)}. Pass rows × columns, or columns by name."
        )
    if not predictors:
        return {"x1": np.zeros(len(matrix))}  # to count the rows by
    return dict(zip(predictors, matrix.T, strict=True))


def design_again(spec: Spec, roles: Roles, data: Any) -> Design:
    """The design of a fit that has lost its rows, from a source, (X, y) or (X, y, weights)."""
    is_short = isinstance(data, list | tuple) and len(data) in (2, 3)
    if is_short and not isinstance(data[0], str | os.PathLike):
        names = [*names_in(spec.formula.response.expression), roles.weights or "weights="]
        source = _source_of(data[0], spec.with_instruments.predictors, roles.exact)
        source = extended(source, dict(zip(names, data[1:], strict=False)))
    elif isinstance(data, np.ndarray) and not data.dtype.names:
        raise SumsqError("data= needs the response too. Pass data=(X, y).")
    else:
        source = open_source(data)
    if roles.weights is not None and not roles.weights_from and source.find(roles.weights) is None:
        raise SumsqError(
            f"The fit was weighted by {roles.weights!r}, which the data lacks. "
            "Add a column of that name, or pass data=(X, y, weights)."
        )
    # Clusters and times that were passed as values are gone, and only ever dropped rows here.
    clusters = tuple(name for name in roles.clusters if source.find(name))
    roles = roles._replace(clusters=clusters, keys=())
    if roles.rows_of and not all(map(source.find, columns_of(roles.rows_of))):
        roles = roles._replace(rows_of=None)
    if not Reader(spec.formula, roles).needs.lags:
        order = roles.order if roles.order and source.find(roles.order) else None
        panel = roles.panel if roles.panel and source.find(roles.panel) else None
        roles = roles._replace(order=order, panel=panel)
    return prepared_design(Reader(spec.formula, roles), in_fitted_zones(source, spec), None)
