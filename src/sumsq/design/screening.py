"""The slow, close look at a batch: which rows count, and which cell is impossible."""

import numpy as np

from sumsq.design.columns import floats_of
from sumsq.design.evaluation import Evaluator
from sumsq.design.needs import Needs
from sumsq.design.plan import ContrastColumn, Plan
from sumsq.design.roles import Roles, weights_in
from sumsq.errors import SumsqError
from sumsq.formula import spell
from sumsq.formula.function_registry import Basis, is_call_of
from sumsq.formula.inputs import inputs_of
from sumsq.formula.tree import Call, Node, Product
from sumsq.linalg import Weighting
from sumsq.sources.base import Batch


def usable_rows(batch: Batch, needs: Needs, roles: Roles) -> tuple[np.ndarray, int]:
    """Those with a weight and no missing cell, and how many were dropped for one."""
    counts = np.ones(batch.rows, bool) if roles.weights is None else _have_weight(batch, roles)
    usable = counts.copy()
    for name, gaps in needs.gaps(batch):
        if gaps is False:
            continue
        usable &= np.logical_not(gaps)
        if roles.strict and (gaps & counts).any():
            place = _first(batch, gaps & counts)
            cause = f"{name} has no value in {place}. Change it to cover that row"
            if any(name == column for column, _ in needs.wanted):
                cause = f"Column {name!r} has a missing cell in {place}. Fill it in"
            raise SumsqError(f'{cause}, or pass missing="drop" to leave such rows out.')
    return usable, int(np.count_nonzero(counts) - np.count_nonzero(usable))


def _have_weight(batch: Batch, roles: Roles) -> np.ndarray:
    weights = floats_of(weights_in(batch, roles))
    errors = roles.weighting is Weighting.ERRORS
    if (wrong := (weights <= 0 if errors else weights < 0) | (weights == np.inf)).any():
        rule = (
            "y_err must be finite and above 0"
            if errors
            else "Weights must be finite and not negative"
        )
        remedy = "Correct the cell, or make it missing to leave the row out."
        if roles.weights_from:
            remedy = "Change the expression, or leave such rows out with where=."
        found = f"{roles.weights!r} is {weights[wrong][0]} in {_first(batch, wrong)}"
        raise SumsqError(f"{rule}, but {found}. {remedy}")
    return weights != 0


def as_expressions(plan: Plan) -> list[Node]:
    """The dense predictors, each preceded by its factors. Contrasts are left out."""
    nodes: list[Node] = []
    for product in plan.products:
        factors = [node for node in product if not isinstance(node, ContrastColumn)]
        nodes += factors
        if len(factors) > 1:
            nodes.append(Product(tuple(("*", factor) for factor in factors)))
    return nodes


def refuse_undefined(batch: Batch, plan: Plan, usable: np.ndarray) -> None:
    slopes = [slope.expression for slope in plan.formula.slopes]
    evaluator = Evaluator(batch)
    for node in (*as_expressions(plan), plan.response, *slopes):
        with np.errstate(all="ignore"):
            wrong = usable & ~np.isfinite(evaluator.value(node))
        if wrong.any():
            raise _not_finite(node, evaluator, wrong)


def _first(batch: Batch, rows: np.ndarray) -> str:
    return batch.locate(int(np.argmax(rows)))


def _not_finite(node: Node, evaluator: Evaluator, wrong: np.ndarray) -> SumsqError:
    place = _first(evaluator.batch, wrong)
    columns = (each.column for each in inputs_of(node) if each.read_as in ("number", "leading"))
    cells = {column.name: evaluator.value(column)[wrong][0] for column in columns}
    for name, value in cells.items():
        if np.isinf(value):
            return SumsqError(
                f"Column {name!r} holds infinity in {place}, or a number too large for float64. "
                "Correct the cell, or make it missing (NaN) to leave the row out."
            )
    if isinstance(node, Call) and is_call_of(node, Basis):
        node = node.operands[0]  # in a spline's column, the argument is at fault
    values = ", ".join(f"{name} = {value:g}" for name, value in cells.items())
    return SumsqError(
        f"{spell(node)} is undefined or infinite in {place}, where {values}. "
        "Leave the row out with where=, rescale the column, or change the formula."
    )
