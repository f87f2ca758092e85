"""What a fit reads besides the columns of its formula, and how it reads them all."""

from typing import NamedTuple

import numpy as np

from sumsq.design.columns import inputs_absent, numbers_in
from sumsq.design.evaluation import Evaluator
from sumsq.formula.tree import Formula, Node
from sumsq.linalg import Weighting
from sumsq.sources.base import Batch, Numbers

WEIGHT_KEYWORDS = {Weighting.NONE: None, Weighting.WEIGHTS: "weights=", Weighting.ERRORS: "y_err="}


class TimeStep(NamedTuple):
    """One period of a lag, in the units of the times, or in days for dates."""

    size: float
    skips_weekends: bool = False


class Roles(NamedTuple):
    weights: str | None = None  # a column, or the text of `weights_from`
    weighting: Weighting = Weighting.NONE
    clusters: tuple[str, ...] = ()
    order: str | None = None
    strict: bool = False  # a missing cell is an error
    exact: bool = False
    keys: tuple[str, ...] = ()  # of groups
    panel: str | None = None  # the units that are each observed over time
    drops_singletons: bool = True
    rows_of: Formula | None = None  # of a first stage: the whole model, whose gaps drop rows too
    weights_from: Node | None = None
    where: Node | None = None  # the condition that chooses the rows
    time_step: TimeStep | None = None  # along `order`, once a fit with lags has found it

    @property
    def weights_keyword(self) -> str:
        """The option that gives new rows their spread, as it gave the fitted rows theirs."""
        return WEIGHT_KEYWORDS[self.weighting] or "weights="

    @property
    def labels(self) -> tuple[str, ...]:
        """The columns that are read as labels."""
        return self.clusters + self.keys + (() if self.panel is None else (self.panel,))


def is_given_as_values(role: str) -> bool:
    """Such a column has its keyword for a name, as in "weights="."""
    return role.endswith("=")


def described(role: str) -> str:
    """A role's column for a sentence."""
    return f"the values of {role}" if is_given_as_values(role) else repr(role)


def weights_in(batch: Batch, roles: Roles) -> Numbers:
    """The weights, or the errors of y. An expression gives infinity where it is undefined."""
    if roles.weights_from is None:
        assert roles.weights is not None
        return numbers_in(batch, roles.weights)
    with np.errstate(all="ignore"):
        values = Evaluator(batch).value(roles.weights_from)
    if (is_nan := np.isnan(values)).any():
        values = np.where(is_nan & ~inputs_absent(batch, [roles.weights_from]), np.inf, values)
    return Numbers(values)
