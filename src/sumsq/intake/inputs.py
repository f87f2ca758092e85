"""Whatever a user passes as data, as a source or a design."""

import functools
import os
import sys
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from sumsq.core.block import DTYPE_CODES
from sumsq.design.arrays import ArrayDesign
from sumsq.design.design import Design
from sumsq.design.reader import Reader, Roles, reader_for
from sumsq.design.spec import Spec, array_names
from sumsq.errors import SumsqError, counted, listed, unknown_name, warn
from sumsq.formula import formula_of, names_in, parse_formula
from sumsq.formula.tree import Formula
from sumsq.intake.options import Options
from sumsq.kernels.layout import ERRORS, UNWEIGHTED, WEIGHTS
from sumsq.sources.base import Source
from sumsq.sources.frames import frame_source, require_same_index, with_columns
from sumsq.sources.purpose import is_a

_PLAIN_ROLES = Roles()


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def table_source(data: Any) -> Source | None:
    """The source for anything that has named columns."""
    if isinstance(data, Source):
        return data
    if (source := frame_source(data)) is not None:
        return source
    paths = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        from sumsq.sources.files import read

        return read(data)
    if is_dask(data):
        from sumsq.sources.dask import DaskSource

        return DaskSource([(data, array_names(data.shape[1] if data.ndim > 1 else 1))])
    return None


def _extended(source: Source, extra: Mapping[str, Any]) -> Source:
    for name, values in extra.items():
        if is_dask(values) or hasattr(source, "beside"):
            from sumsq.sources.dask import beside

            source = beside(source, name, values)
        else:
            source = with_columns(source, {name: values})
    return source


def open_source(data: Any) -> Source:
    if (source := table_source(data)) is None:
        given = "nothing" if data is None else f"a {type(data).__name__}"
        raise SumsqError(
            f"A formula needs data with named columns, but got {given}. "
            "Pass a data frame, a dict of columns, or the path of a file."
        )
    return source


def as_array(values: Any, name: str, exact: bool = False) -> np.ndarray:
    """An array of one or two dimensions. Cells that are not plain numbers stay as objects."""
    if type(values) is not np.ndarray and not isinstance(values, np.ma.MaskedArray):
        if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values):
            raise SumsqError(
                f"{name} is a sparse matrix. Pass {name}.toarray(), or use sumsq.sklearn.LinearRegression."
            )
        try:
            array = np.asarray(values)
        except ValueError:
            raise _ragged(values, name) from None
        if isinstance(values, list | tuple) and (exact or array.dtype.kind in "US"):
            array = np.array(values, object)
        values = array
    if values.ndim not in (1, 2):
        got = (
            "is missing"
            if values.ndim == 0 and values.item() is None
            else f"has {values.ndim} dimensions"
        )
        raise SumsqError(
            f"{name} {got}. Pass a list or an array with one row for each observation."
        )
    return values


def _ragged(rows: Any, name: str) -> SumsqError:
    widths = [len(row) if hasattr(row, "__len__") else None for row in rows]
    odd = next((r for r, width in enumerate(widths) if width != widths[0]), None)
    place = (
        ""
        if odd is None
        else f": row 0 has {widths[0] or 1} values and row {odd} has {widths[odd] or 1}"
    )
    return SumsqError(f"{name} is ragged{place}. Give every row the same number of plain values.")


def _is_column(values: Any) -> bool:
    """Whether this is one column of a frame library, whose type NumPy might lose."""
    library = type(values).__module__.partition(".")[0]
    return library in ("pandas", "polars", "pyarrow") and not hasattr(values, "columns")


def _name_of(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name and _is_column(values) else default


def columns_of_matrix(values: Any, name: str, exact: bool) -> dict[str, Any]:
    if _is_column(values):
        return {_name_of(values, "x1"): values}
    matrix = as_array(values, name, exact)
    columns = [matrix] if matrix.ndim == 1 else list(matrix.T)
    return dict(zip(array_names(len(columns)), columns, strict=True))


def responses_of(y: Any, exact: bool) -> dict[Any, Any]:
    """Each response by its key: a frame's column name, or a matrix's column number."""
    if _is_column(y) or is_dask(y):
        return {_name_of(y, "y"): y}
    if isinstance(y, Mapping):
        return dict(y)
    if hasattr(y, "columns"):
        return {name: y[name] for name in getattr(y, "column_names", None) or y.columns}
    matrix = as_array(y, "y", exact)
    if matrix.ndim == 1 or matrix.shape[1] == 1:
        return {"y": matrix.reshape(-1)}
    return dict(enumerate(matrix.T))


def has_many_responses(X: Any, y: Any) -> bool:
    if isinstance(X, str) or is_dask(y):
        return False
    if isinstance(y, list | tuple):
        return len(y) > 0 and isinstance(y[0], list | tuple | np.ndarray) and np.size(y[0]) > 1
    shape = (0, len(y)) if isinstance(y, Mapping) else getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def plain_numbers(values: Any, name: str) -> np.ndarray | None:
    """The values as an array that the kernels can read in place, if they are that simple."""
    if type(values) is not np.ndarray:
        if not isinstance(values, list | tuple | range | np.matrix | np.memmap):
            return None
        values = as_array(values, name)
    return values if values.dtype in DTYPE_CODES and 0 < values.ndim < 3 else None


def array_design(X: Any, y: Any, options: Options) -> ArrayDesign | None:
    """The short way, for numeric arrays and options that need no columns by name."""
    if options.exact or options.cluster is not None or options.order is not None or type(X) is str:
        return None
    if (X := plain_numbers(X, "X")) is None or (y := plain_numbers(y, "y")) is None:
        return None
    roles, weights = _PLAIN_ROLES, options.y_err if options.weights is None else options.weights
    if weights is not None:
        weights = plain_numbers(weights, "weights")
        if weights is None or weights.shape != (len(X),):
            return None
        roles = Roles("weights=", WEIGHTS) if options.y_err is None else Roles("y_err=", ERRORS)
    if len(X) != y.size or len(X) != len(y) or not X.size:
        return None
    if options.missing == "raise":
        roles = roles._replace(strict=True)
    X, y = X[:, None] if X.ndim == 1 else X, y[:, 0] if y.shape[1:] == (1,) else y
    return ArrayDesign(X, y, weights, roles, bool(options.intercept), options.threads)


def model_of(X: Any, y: Any, options: Options, by: Any = None) -> tuple[Formula, Source]:
    """The formula and the source that a call means: (formula, data), or (X, y) with one response."""
    if isinstance(X, str):
        if not options.intercept:
            raise SumsqError(
                "intercept=False applies to X, y. In a formula, write 0 + after the ~."
            )
        source = open_source(y)
        return _parsed(X, _predictors(source, by), source), source
    require_same_index(X=X, y=y)
    source = None if isinstance(X, list | tuple) else table_source(X)
    source = source or open_source(columns_of_matrix(X, "X", options.exact))
    if isinstance(y, str):
        raise SumsqError(
            f'y must hold values. To name a column, use a formula: fit("{y} ~ .", data).'
        )
    responses = responses_of(y, options.exact)
    if len(responses) != 1:
        raise SumsqError(f"y has {counted(len(responses), 'column')}, but one is needed here.")
    ((key, values),) = responses.items()
    if source.rows is not None and not is_dask(values) and source.rows != len(values):
        raise SumsqError(
            f"X has {counted(source.rows, 'row')}, but y has {len(values):,}. Give both one row for "
            "each observation; X is rows × columns."
        )
    response = str(key)
    while source.find(response) is not None:
        response += "_"
    formula = _plain_formula(response, _predictors(source, by), options.intercept)
    return formula, _extended(source, {response: values})


_plain_formula = functools.lru_cache(maxsize=32)(formula_of)


@functools.lru_cache(maxsize=32)
def _parsed_strictly(text: str, columns: tuple[str, ...]) -> Formula:
    return parse_formula(text, columns)


def _parsed(text: str, columns: tuple[str, ...], source: Source) -> Formula:
    """Where every name is spelled as its column is, the formula does not depend on the source."""
    try:
        return _parsed_strictly(text, columns)
    except SumsqError:
        return parse_formula(text, columns, source.find)


def _predictors(source: Source, by: Any) -> tuple[str, ...]:
    """A group's key is constant within it, so "all columns" leaves the keys out."""
    keys = [source.find(key) for key in _ways(by, source) if isinstance(key, str)]
    return tuple([name for name in source.names if name not in keys] if keys else source.names)


def _ways(cluster: Any, source: Source) -> list[Any]:
    """One entry for each way of clustering or grouping: a name, or values."""
    if cluster is None:
        return []
    if hasattr(cluster, "columns") or getattr(cluster, "ndim", 1) == 2:
        return list(responses_of(cluster, False).values())
    several = isinstance(cluster, list | tuple) and all(
        hasattr(each, "__len__") for each in cluster
    )
    if several and cluster and isinstance(cluster[0], str) and source.find(cluster[0]) is None:
        several = (
            len(cluster) != source.rows and len(cluster) < 4
        )  # else it lists labels, not names
    return list(cluster) if several else [cluster]


class Extras:
    """Names for options that may be a column's name or values of their own."""

    def __init__(self, source: Source) -> None:
        self._source, self._values = source, dict[str, Any]()

    def name(self, keyword: str, given: Any) -> str:
        if not isinstance(given, str):
            if np.isscalar(given) and self._source.rows is not None:
                given = np.full(self._source.rows, given)
            self._values[keyword] = given
            return keyword
        if self._source.find(given) is None:
            raise unknown_name(given, self._source.names)
        return given

    def names(self, keyword: str, given: Any) -> tuple[str, ...]:
        ways = _ways(given, self._source)
        return tuple(
            self.name(f"{keyword}{k + 1 if ways[1:] else ''}=", way) for k, way in enumerate(ways)
        )

    @property
    def source(self) -> Source:
        return _extended(self._source, self._values)


def design_of(formula: Formula, source: Source, options: Options, by: Any = None) -> Design:
    extras = Extras(source)
    weights, weighting = None, UNWEIGHTED
    if options.weights is not None:
        weights, weighting = extras.name("weights=", options.weights), WEIGHTS
    elif options.y_err is not None:
        weights, weighting = extras.name("y_err=", options.y_err), ERRORS
    clusters = extras.names("cluster", options.cluster)
    if options.cluster is not None and len(clusters) not in (1, 2):
        raise SumsqError(
            f"cluster= takes one or two columns, not {len(clusters)}. Choose the main ones."
        )
    order = None if options.order is None else extras.name("order=", options.order)
    keys = extras.names("by", by)
    roles = Roles(
        weights, weighting, clusters, order, options.missing == "raise", bool(options.exact), keys
    )
    return Design(reader_for(formula, roles), extras.source, options.threads)


def new_source(new: Any, predictors: Sequence[str], exact: bool) -> Source:
    """Rows to predict for. Columns match by name, and bare arrays by the order of `predictors`."""
    is_text = isinstance(new, list | tuple) and len(new) > 0 and isinstance(new[0], str)
    if isinstance(new, Mapping) and new and all(np.ndim(value) == 0 for value in new.values()):
        new = {name: [value] for name, value in new.items()}
    if not (is_text and not os.path.exists(new[0])) and (source := table_source(new)) is not None:
        return source
    if _is_column(new):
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


def pass_on(notes: Sequence[str]) -> None:
    """Say once what a reader skipped or reinterpreted."""
    if notes:
        warn(" ".join(notes))


def by_keyword(X: Any, y: Any, formula: str | None, data: Any) -> tuple[Any, Any]:
    """The first two arguments of a fit, where `formula=` or `data=` stands for one of them."""
    if (formula is not None and X is not None) or (data is not None and y is not None):
        raise SumsqError("Pass either X and y, or a formula and data, each only once.")
    X = X if formula is None else formula
    if not isinstance(X, str):
        raise SumsqError('data= goes with a formula, as in fit("y ~ x", data=frame).')
    return X, y if data is None else data
