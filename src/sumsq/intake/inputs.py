"""The arguments of a fit as a design."""

import functools
from collections.abc import Sequence
from typing import Any

from sumsq.design.arrays import ArrayDesign
from sumsq.design.design import Design
from sumsq.design.reader import Roles, reader_for
from sumsq.errors import SumsqError, counted, warn
from sumsq.formula import formula_of, parse_formula
from sumsq.formula.tree import Formula
from sumsq.intake.array_input import (
    columns_of_matrix,
    is_column,
    plain_numbers,
    responses_of,
)
from sumsq.intake.column_options import Extras, ways_of
from sumsq.intake.options import Options
from sumsq.kernels.layout import ERRORS, UNWEIGHTED, WEIGHTS
from sumsq.numerics.block import beyond_floats
from sumsq.sources.base import Source
from sumsq.sources.frames import column_source
from sumsq.sources.opening import extended, is_lazy, open_source, table_source
from sumsq.sources.pandas_index import require_same_index

_PLAIN_ROLES = Roles()


def array_design(X: Any, y: Any, options: Options) -> ArrayDesign | None:
    """The short way, for numeric arrays and options that need no columns by name."""
    if options.exact or options.cluster is not None or options.order is not None or type(X) is str:
        return None
    if (X := plain_numbers(X, "X")) is None or (y := plain_numbers(y, "y")) is None:
        return None
    roles, weights = _PLAIN_ROLES, options.y_err if options.weights is None else options.weights
    if weights is not None:
        weights = plain_numbers(weights, "weights")
        if weights is None or weights.shape != (len(X),) or beyond_floats(weights):
            return None
        roles = Roles("weights=", WEIGHTS) if options.y_err is None else Roles("y_err=", ERRORS)
    if len(X) != y.size or len(X) != len(y) or not X.size:
        return None
    if options.missing == "raise":
        roles = roles._replace(strict=True)
    return ArrayDesign(X, y, weights, roles, bool(options.intercept), options.threads)


def model_of(X: Any, y: Any, options: Options, by: Any = None) -> tuple[Formula, Source]:
    """The formula and source that a call means: (formula, data), or (X, y) with one response."""
    if isinstance(X, str):
        if not options.intercept:
            raise SumsqError(
                "intercept=False applies to X, y. In a formula, write 0 + after the ~."
            )
        source = open_source(y)
        return _parsed(X, _predictors(source, by), source), source
    require_same_index(X=X, y=y)
    table = None if isinstance(X, list | tuple) else table_source(X)
    columns = {} if table else columns_of_matrix(X, "X", options.exact)
    source = table or (
        column_source(next(iter(columns)), X) if is_column(X) else open_source(columns)
    )
    if isinstance(y, str):
        raise SumsqError(
            f'y must hold values. To name a column, use a formula: fit("{y} ~ .", data).'
        )
    responses = responses_of(y, options.exact)
    if len(responses) != 1:
        raise SumsqError(f"y has {counted(len(responses), 'column')}, but one is needed here.")
    ((key, values),) = responses.items()
    if not (table or columns) and len(X) == len(values):
        return _plain_formula(str(key), (), options.intercept), open_source({str(key): values})
    if source.rows is not None and not is_lazy(values) and source.rows != len(values):
        raise SumsqError(
            f"X has {counted(source.rows, 'row')}, but y has {len(values):,}. "
            "Give both one row for each observation; X is rows × columns."
        )
    response = str(key)
    while source.find(response) is not None:
        response += "_"
    formula = _plain_formula(response, _predictors(source, by), options.intercept)
    return formula, extended(source, {response: values})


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
    keys = [source.find(key) for key in ways_of(by, source) if isinstance(key, str)]
    return tuple([name for name in source.names if name not in keys] if keys else source.names)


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
