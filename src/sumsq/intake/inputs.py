"""The arguments of a fit as a design."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumsq import limits
from sumsq.design.arrays import ArrayDesign
from sumsq.design.design import Design
from sumsq.design.plan import too_wide
from sumsq.design.preparation import prepared_design
from sumsq.design.reader import reader_for
from sumsq.design.roles import WEIGHT_KEYWORDS, Roles
from sumsq.design.spec import Spec, numeric_spec
from sumsq.errors import SumsqError, counted
from sumsq.formula import formula_of, parse_formula, with_effects
from sumsq.formula.tree import Formula
from sumsq.intake.array_input import (
    as_array,
    columns_of_matrix,
    is_array_like,
    is_column,
    is_readable,
    responses_of,
)
from sumsq.intake.column_options import Extras, absorbed_columns, ways_of
from sumsq.intake.options import Options, idle_panel
from sumsq.linalg import Weighting, beyond_floats
from sumsq.sources.base import Source, array_names
from sumsq.sources.frames import column_source
from sumsq.sources.opening import extended, is_lazy, open_source, table_source
from sumsq.sources.pandas_index import require_same_index


def single_design(X: Any, y: Any, options: Options) -> Design:
    """The design of one fit. Numeric arrays are read whole, and anything else by its columns."""
    has_roles = not (
        options.cluster is options.order is options.panel is options.absorb is options.where is None
    )
    weights = options.y_err if options.weights is None else options.weights
    if is_array_like(X) and is_array_like(y) and not (options.exact or has_roles):
        matrix, response = as_array(X, "X"), as_array(y, "y")
        if is_array_like(weights):
            weights = as_array(weights, "weights")
        if _can_be_read_whole(matrix, response, weights):
            return _array_design(matrix, response, weights, options)
    return design_of(*model_of(X, y, options), options)


def _can_be_read_whole(X: np.ndarray, y: np.ndarray, weights: object) -> bool:
    if not (is_readable(X) and is_readable(y) and X.size and len(X) == len(y) == y.size):
        return False
    if weights is None:
        return True
    if type(weights) is not np.ndarray or weights.shape != (len(X),):
        return False
    return is_readable(weights) and not beyond_floats(weights)


def _array_design(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray | None, options: Options
) -> ArrayDesign:
    predictors, intercept = X.shape[1] if X.ndim == 2 else 1, bool(options.intercept)
    spec, roles = _array_model(predictors, intercept, _weighting(options), options.missing)
    return ArrayDesign(X, y, weights, roles, spec, options.threads)


@functools.lru_cache(maxsize=16)
def _array_model(
    predictors: int, intercept: bool, weighting: Weighting, missing: str
) -> tuple[Spec, Roles]:
    if predictors + intercept > limits.DESIGN_COLUMNS:
        raise too_wide(predictors + intercept, {})
    spec = numeric_spec(formula_of("y", array_names(predictors), intercept))
    return spec, Roles(WEIGHT_KEYWORDS[weighting], weighting, strict=missing == "raise")


def _weighting(options: Options) -> Weighting:
    if options.weights is not None:
        return Weighting.WEIGHTS
    return Weighting.NONE if options.y_err is None else Weighting.ERRORS


def model_of(X: Any, y: Any, options: Options, by: Any = None) -> tuple[Formula, Source]:
    """The formula and source that a call means: (formula, data), or (X, y) with one response."""
    if isinstance(X, str):
        if not options.intercept:
            raise SumsqError(
                "intercept=False applies to X, y. In a formula, write 0 + after the ~."
            )
        source = open_source(y)
        if options.absorb is None:
            return _parsed(X, _predictors(source, by), source), source
        effects, source = absorbed_columns(options.absorb, source)
        formula = _parsed(X, _predictors(source, by, effects), source)
        return with_effects(formula, effects), source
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
        return _with_response(open_source({str(key): values}), str(key), options, None)
    if source.rows is not None and not is_lazy(values) and source.rows != len(values):
        raise SumsqError(
            f"X has {counted(source.rows, 'row')}, but y has {len(values):,}. "
            "Give both one row for each observation; X is rows × columns."
        )
    response = str(key)
    while source.find(response) is not None:
        response += "_"
    return _with_response(extended(source, {response: values}), response, options, by)


def _with_response(
    source: Source, response: str, options: Options, by: Any
) -> tuple[Formula, Source]:
    effects: tuple[str, ...] = ()
    if options.absorb is not None:
        effects, source = absorbed_columns(options.absorb, source)
    predictors = _predictors(source, by, (response, *effects))
    return _plain_formula(response, predictors, options.intercept, effects), source


_plain_formula = functools.lru_cache(maxsize=32)(formula_of)


@functools.lru_cache(maxsize=32)
def _parsed_strictly(text: str, columns: tuple[str, ...]) -> Formula:
    return parse_formula(text, columns)


def _parsed(text: str, columns: tuple[str, ...], source: Source) -> Formula:
    """Where every name is spelled as its column is, the formula does not depend on the source."""
    try:
        return _parsed_strictly(text, columns)
    except SumsqError:
        return parse_formula(text, columns, source.find, source.hint)


def _predictors(source: Source, by: Any, others: Sequence[str] = ()) -> tuple[str, ...]:
    """A group's key is constant within it, so "all columns" leaves the keys out, like `others`."""
    if by is None and not others:
        return tuple(source.names)
    keys = [source.find(key) for key in (*ways_of(by, source), *others) if isinstance(key, str)]
    return tuple([name for name in source.names if name not in keys])


def design_of(
    formula: Formula, source: Source, options: Options, by: Any = None, in_one_pass: bool = False
) -> Design:
    extras, weighting = Extras(source), _weighting(options)
    if formula.response in formula.responses:
        raise SumsqError("cbind() works only in sumsq.fit. Here, give one response at a time.")
    weights = weights_from = None
    if keyword := WEIGHT_KEYWORDS[weighting]:
        given = options.y_err if options.weights is None else options.weights
        weights, weights_from = extras.weights(keyword, given)
    clusters = extras.names("cluster", options.cluster)
    if options.cluster is not None and len(clusters) not in options.cov.cluster_ways:
        allowed, remedy = "one or two columns", "Choose the main ones."
        if options.cov.cluster_ways == (1,):
            allowed, remedy = f'one column with cov="{options.cov.name}"', "Choose the main one."
        raise SumsqError(f"cluster= takes {allowed}, not {len(clusters)}. {remedy}")
    roles = Roles(
        weights=weights,
        weighting=weighting,
        clusters=clusters,
        order=None if options.order is None else extras.name("order=", options.order),
        strict=options.missing == "raise",
        exact=bool(options.exact),
        keys=extras.names("by", by),
        panel=None if options.panel is None else extras.name("panel=", options.panel),
        drops_singletons=options.singletons == "drop",
        weights_from=weights_from,
        where=None if options.where is None else extras.condition(options.where),
    )
    reader = reader_for(formula, roles)
    if roles.panel is not None and not (options.cov.takes_panel or reader.needs.lags):
        raise idle_panel()
    if in_one_pass and (unready := reader.needs.to_learn + [lag.name for lag in reader.needs.lags]):
        raise SumsqError(
            f"{unready[0]} depends on other rows, which one batch at a time cannot give. Write its "
            "numbers out, as in I((x - 50) / 10) or bs(x, knots=c(3, 5), Boundary.knots=c(0, 9)), "
            "or use sumsq.fit on the files or frames."
        )
    return prepared_design(reader, extras.source, options.threads)


def by_keyword(X: Any, y: Any, formula: str | None, data: Any) -> tuple[Any, Any]:
    """The first two arguments of a fit, where `formula=` or `data=` stands for one of them."""
    if (formula is not None and X is not None) or (data is not None and y is not None):
        raise SumsqError("Pass either X and y, or a formula and data, each only once.")
    X = X if formula is None else formula
    if not isinstance(X, str):
        raise SumsqError('data= goes with a formula, as in fit("y ~ x", data=frame).')
    return X, y if data is None else data
