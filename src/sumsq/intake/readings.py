"""The readings that a calibration curve is to turn back into values, and their spread."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sumsq.design.columns import wanted_by
from sumsq.design.evaluation import Evaluator
from sumsq.errors import SumsqError, listed
from sumsq.formula import names_in
from sumsq.formula.spelling import expression_text
from sumsq.formula.tree import Name, Node
from sumsq.inference.estimate import Estimate
from sumsq.intake.array_input import is_single
from sumsq.intake.column_options import Extras, spread_of_new_rows
from sumsq.sources.base import Batch, Request, Source, Use, Wanted
from sumsq.sources.frames import column_source
from sumsq.sources.opening import open_source, table_source

_READINGS = "y="


class Readings(NamedTuple):
    values: np.ndarray  # on the scale of the model's response
    spread: np.ndarray  # their standard deviations, in units of σ
    batch: Batch
    awaits_weights: bool  # the spread is yet to take the fit's own weights, at the x that is found


def source_of_readings(y: Any) -> Source:
    """A table, or else bare values."""
    table = None if isinstance(y, list | tuple) else table_source(y, keep_empty_rows=True)
    if table is not None:
        return table
    return open_source({_READINGS: [y]}) if is_single(y) else column_source(_READINGS, y)


def _weights_given(fit: Estimate, source: Source, weights: Any, y_err: Any) -> tuple[str, Any]:
    roles = fit.settings.roles
    keyword, given = roles.weights_keyword, spread_of_new_rows(roles, weights, y_err)
    if given is not None or roles.weights is None:
        return keyword, given
    is_number = roles.weights_from is not None and not any(names_in(roles.weights_from))
    if source.find(roles.weights) and not is_number:  # y_err=1 does not mean a column named "1"
        return keyword, roles.weights
    if roles.weights_from and set(names_in(roles.weights_from)) <= set(fit.spec.predictors):
        return keyword, None
    if roles.weights_from and all(map(source.find, names_in(roles.weights_from))):
        return keyword, expression_text(roles.weights_from)
    raise SumsqError(
        f"This fit is weighted, so a reading's interval needs its own {keyword} too. "
        "Give one value, or one for each reading."
    )


def readings_in(
    fit: Estimate,
    source: Source,
    replicates: Any = 1,
    weights: Any = None,
    y_err: Any = None,
    also: Sequence[Wanted] = (),
) -> Iterator[Readings]:
    """A table has the response's own columns, to which any function in the formula is applied."""
    response, is_bare = fit.spec.formula.response.expression, _READINGS in source.names
    names = [_READINGS] if is_bare else list(names_in(response))
    if not all(map(source.find, names)):
        raise SumsqError(
            f"The readings must be in {listed(names)}, as in the fit, but the columns are "
            f"{listed(source.names)}. Rename the column."
        )
    extras = Extras(source)
    keyword, given = _weights_given(fit, source, weights, y_err)
    awaits_weights = given is None and fit.settings.roles.weights is not None
    spreads: list[Node | float] = []
    for key, value in (("replicates=", replicates), (keyword, 1 if given is None else given)):
        if is_single(value) and not isinstance(value, str):
            spreads.append(value)
        elif is_bare and isinstance(value, str):
            raise SumsqError(f"Bare readings have no columns. Give {key} as numbers.")
        else:
            name, expression = extras.weights(key, value)
            spreads.append(expression or Name(name))
    columns = wanted_by(each for each in spreads if isinstance(each, Node))

    @np.errstate(all="ignore")
    def read(batch: Batch) -> Readings:
        evaluator = Evaluator(batch)
        counts, given = (
            evaluator.value(each) if isinstance(each, Node) else np.float64(each)
            for each in spreads
        )
        if np.any(counts < 1) or np.any(given < 0):
            raise SumsqError(f"replicates= must be 1 or more, and {keyword} cannot be negative.")
        single = given if keyword == "y_err=" else 1 / np.sqrt(given)
        spread = np.broadcast_to(single / np.sqrt(counts), batch.rows)
        values = evaluator.value(Name(_READINGS) if is_bare else response)
        return Readings(values, spread, batch, awaits_weights)

    wanted = dict.fromkeys([*((name, Use.NUMBER) for name in names), *columns, *also])
    return extras.source.map(Request(tuple(wanted)), read, 1)
