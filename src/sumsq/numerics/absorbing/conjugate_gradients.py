"""Preconditioned conjugate gradients (Hestenes and Stiefel, 1952), for all columns at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sumsq import kernels
from sumsq.numerics.absorbing.dummies import aligned
from sumsq.progress import Bar

Operator = Callable[[np.ndarray], np.ndarray]

_STEPS_JUDGED = 3  # the rate of so many steps tells how many more it will take
_UNWEIGHTED = np.empty(0)


class Converged(NamedTuple):
    x: np.ndarray
    residual: np.ndarray  # for each column, √(rᵀM⁻¹r)
    # The largest ratio, over the steps, of the error's length √(eᵀSe) to that residual.
    understatement: float


def column_products(a: np.ndarray, b: np.ndarray, weights: np.ndarray = _UNWEIGHTED) -> np.ndarray:
    sums = np.empty(a.shape[1])
    kernels.schur.column_products(a, b, weights, sums)
    return sums


def weighted_squares(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return column_products(table, table, weights.ravel())


@np.errstate(all="ignore")
def conjugate_gradients(
    times: Operator,
    precondition: Operator,
    right_side: np.ndarray,
    reduction: float,
    floor: np.ndarray,
    most_steps: int,
    is_patient: bool,
) -> Converged | None:
    """Solve S·x = `right_side`, where `times` applies S and `precondition` applies M⁻¹.

    Each column's residual r is reduced by a factor, or to its `floor`. None if that fails.
    Unless it `is_patient`, it gives up as soon as its rate would not get there in time.
    """
    x, residuals = np.zeros_like(right_side), right_side.copy()
    direction, ones = aligned(np.empty, *x.shape), np.ones(x.shape[1])
    direction[:] = precondition(residuals)
    squares = [column_products(residuals, direction)]  # rᵀM⁻¹r, before each step
    goal = np.maximum(reduction**2 * squares[0], floor**2)
    gains: list[np.ndarray] = []  # each step's fall in eᵀSe
    distances: list[float] = []  # from the goal, as a logarithm
    with Bar("Absorbing the effects") as bar:
        while (is_active := squares[-1] > goal).any():
            distances.append(np.log(squares[-1][is_active] / goal[is_active]).max())
            if len(gains) >= most_steps or not (is_patient or _is_in_time(distances, most_steps)):
                return None
            bar.show(1 - min(distances) / distances[0])

            product = times(direction)
            step = np.where(is_active, squares[-1] / column_products(direction, product), 0.0)
            if not (np.isfinite(step) & (step >= 0)).all():
                return None
            kernels.schur.combine(x, ones, direction, step)
            kernels.schur.combine(residuals, ones, product, -step)
            gains.append(step * squares[-1])

            preconditioned = precondition(residuals)
            squares.append(column_products(residuals, preconditioned))
            beta = np.where(is_active, squares[-1] / squares[-2], 0.0)
            kernels.schur.combine(direction, beta, preconditioned, ones)
    # Before each step, eᵀSe was what that step and the later ones have gained.
    errors = np.cumsum(np.array(gains)[::-1], axis=0)[::-1]
    ratio = np.nanmax(errors / np.array(squares[:-1]), initial=1.0)
    return Converged(x, np.sqrt(np.abs(squares[-1])), float(np.sqrt(ratio)))


def _is_in_time(distances: list[float], most_steps: int) -> bool:
    if len(distances) <= _STEPS_JUDGED:
        return True
    rate = (distances[-1 - _STEPS_JUDGED] - distances[-1]) / _STEPS_JUDGED
    return distances[-1] <= rate * (most_steps - len(distances))
