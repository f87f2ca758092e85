"""What a model of one predictor, one category or both predicts, along a line."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from sumsq.design.columns import wanted_by
from sumsq.design.evaluation import Evaluator
from sumsq.design.new_rows import NewRows
from sumsq.design.screening import as_expressions
from sumsq.design.spec import BOOLEAN, Spec
from sumsq.errors import quiet
from sumsq.formula import names_in
from sumsq.formula.function_registry import is_call_of
from sumsq.formula.functions.date_parts import DatePart
from sumsq.formula.tree import Factor, Name
from sumsq.formula.walk import nodes_in
from sumsq.inference.estimate import Estimate
from sumsq.inference.prediction import PredictOptions, Predictor
from sumsq.sources.base import Batch, ColumnValues, Labels, Numbers, Use, Wanted
from sumsq.sources.batches import take
from sumsq.sources.in_memory import InMemory
from sumsq.sources.levels import Level

_MOST_LEVELS = 50


class Variables(NamedTuple):
    number: str | None
    category: Factor | None
    levels: Sequence[Level]


def variables_of(spec: Spec, booleans: Collection[str]) -> Variables | None:
    """None if the model has too many to draw against one axis. `booleans` names columns."""
    needs = NewRows(spec, False, "raise").needs
    reads_labels = any(
        use not in (Use.NUMBER, Use.LEADING) for _, use in wanted_by(as_expressions(spec.plan))
    )
    if (
        spec.formula.has_bar
        or needs.lags
        or reads_labels
        or not spec.levels.keys() <= needs.sources.keys()
    ):
        return None
    calls = (node for node in nodes_in(as_expressions(spec.plan)) if is_call_of(node, DatePart))
    if any(calls):  # the line is drawn along plain numbers of days
        return None
    numbers = {name for node in as_expressions(spec.plan) for name in names_in(node)}
    categories = dict(spec.levels)
    for name in numbers.intersection(booleans):
        numbers.remove(name)
        categories[Factor(Name(name), name)] = BOOLEAN
    if len(numbers) > 1 or len(categories) > 1:
        return None
    category, levels = next(iter(categories.items()), (None, [None]))
    if category and (category.label in numbers or len(levels) > _MOST_LEVELS):
        return None
    return Variables(next(iter(numbers), None), category, levels)


def curve(
    estimate: Estimate, variables: Variables, x: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """The fit less any offset, and its 95% band: 3 rows, NaN where they are undefined.

    `x` counts days if the predictor is a date, and `levels` are places among the category's.
    """
    formula = dataclasses.replace(estimate.spec.formula, offsets=())
    spec, settings = Spec(formula, estimate.spec.levels, times=()), estimate.settings
    settings = settings._replace(roles=settings.roles._replace(exact=False))
    labels = Labels(levels, next(iter(spec.levels.values()), ()))
    # A model with no predictor still needs a column to count the rows by.
    wanted = NewRows(spec, False, "raise").wanted or (("x", Use.NUMBER),)
    columns: dict[Wanted, ColumnValues] = {}
    for name, use in wanted:
        numbers = x if name == variables.number else levels  # a boolean's places are 0 and 1
        columns[name, use] = Numbers(numbers) if use in (Use.NUMBER, Use.LEADING) else labels
    batch = Batch(len(x), columns, str)
    evaluator, defined = Evaluator(batch), np.ones(len(x), bool)
    with np.errstate(all="ignore"):
        for node in as_expressions(spec.plan):  # such as 1/x, between rows on both sides of 0
            defined &= np.isfinite(evaluator.value(node))
    plain = Estimate(spec, estimate.factorization, estimate.covariance, settings)
    source = InMemory(take(batch, np.flatnonzero(defined)), settings.library)
    options = PredictOptions("confidence" if settings.estimator.has_errors else None)
    with quiet():  # the user asked for none of these rows, so a gap in the line needs no warning
        predictions = Predictor(plain, options).of_source(source)
        parts = [np.array(list(part.values())) for part, _ in predictions]
    result = np.full((3, len(x)), np.nan)
    result[: len(parts[0]), defined] = np.hstack(parts)
    return result
