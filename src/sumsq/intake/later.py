"""Data given to a finished fit: rows to predict for, or the fitted rows again."""

import os
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from sumsq.design.design import Design
from sumsq.design.reader import Reader, Roles
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError, counted, listed
from sumsq.formula import names_in
from sumsq.intake.matrices import as_array, is_column
from sumsq.intake.tables import open_source, table_source
from sumsq.sources.base import Source
from sumsq.sources.frames import with_columns
from sumsq.sources.purpose import is_a


def new_source(new: Any, predictors: Sequence[str], exact: bool) -> Source:
    """Rows to predict for. Columns match by name, and bare arrays by the order of `predictors`."""
    is_text = isinstance(new, list | tuple) and len(new) > 0 and isinstance(new[0], str)
    if isinstance(new, Mapping) and new and all(np.ndim(value) == 0 for value in new.values()):
        new = {name: [value] for name, value in new.items()}
    if not (is_text and not os.path.exists(new[0])) and (source := table_source(new)) is not None:
        return source
    if is_column(new):
        if is_a(new, "pandas", "Series") and predictors[1:] and set(predictors) <= set(new.index):
            return open_source({name: [new[name]] for name in predictors})  # one row of a frame
        if len(predictors) == 1:
            return open_source({predictors[0]: new})
    matrix = as_array(
        [new] if np.isscalar(new) or isinstance(new, date) else new, "The new data", exact
    )
    if matrix.ndim == 1:
        matrix = matrix[None] if len(matrix) == len(predictors) > 1 else matrix[:, None]
    if predictors and matrix.shape[1] != len(predictors):
        raise SumsqError(
            f"The new data has {counted(matrix.shape[1], 'column')}, but the model needs "
            f"{len(predictors)}: {listed(predictors)}. Pass rows × columns, or columns by name."
        )
    return open_source(dict(zip(predictors or ["x1"], matrix.T, strict=False)))


def design_again(spec: Spec, roles: Roles, data: Any) -> Design:
    """The design of a fit that has lost its rows, from a source, (X, y) or (X, y, weights)."""
    if (
        isinstance(data, tuple)
        and len(data) in (2, 3)
        and not isinstance(data[0], str | os.PathLike)
    ):
        names = [*names_in(spec.formula.response.expression), roles.weights or "weights="]
        source = new_source(data[0], spec.predictors, roles.exact)
        source = with_columns(source, dict(zip(names, data[1:], strict=False)))
    else:
        source = open_source(data)
    if roles.weights is not None and source.find(roles.weights) is None:
        raise SumsqError(
            f"The fit was weighted by {roles.weights!r}, which the data lacks. "
            "Add a column of that name, or pass data=(X, y, weights)."
        )
    # Clusters and times that were passed as values are gone, and only ever dropped rows here.
    clusters = tuple(name for name in roles.clusters if source.find(name))
    order = roles.order if roles.order and source.find(roles.order) else None
    return Design(
        Reader(spec.formula, roles._replace(clusters=clusters, order=order, keys=())), source, None
    )
