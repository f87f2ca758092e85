"""What a stack must be able to do, however its rows are shared out among its fits."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels.layout import Outcomes, StackModel
from sumsq.numerics.block import Block, ColumnView
from sumsq.numerics.column_arithmetic import parts_of, plus, times

GATHERED_ROWS = 1 << 20  # about how many are copied at once, to look at some fits again


class StackPass(NamedTuple):
    outcomes: Outcomes
    dropped: int  # rows with a missing value


class Refit(NamedTuple):
    """The outcomes of regressing some fits' residuals in place of their response."""

    fits: np.ndarray
    outcomes: Outcomes


@dataclass
class StackedProblem(ABC):
    model: StackModel

    @abstractmethod
    def solve_once(self, equilibration: np.ndarray) -> StackPass:
        """One pass for all fits. With `equilibration`, rows are equal in size, not weighted."""

    @abstractmethod
    def equilibration(self) -> np.ndarray:
        """`equilibration_of` the rows, or of a sample of them."""

    @abstractmethod
    def refit_residuals(self, fits: np.ndarray, first: Outcomes) -> Iterator[Refit]:
        """For as many of these fits as are quicker to refit together than singly."""


def baseline_column(mask: np.ndarray) -> ColumnView:
    """A column for `StackModel.baselines`. A shift would hide that it is all zeros."""
    return ColumnView(mask, flags=layout.UNSHIFTED)


def residual_block(block: Block, bounds: np.ndarray, coef: np.ndarray, model: StackModel) -> Block:
    """The block with y - X·coef[k] for its response, in the rows of each segment k."""
    response, ones = block.views[-1], ColumnView(np.ones(block.rows))
    sizes = np.diff(bounds)
    for j, column in enumerate(model.columns[:-1].tolist()):
        negated = ColumnView(np.repeat(-np.nan_to_num(coef[:, j]), sizes))
        response = plus(response, times(negated, block.views[column - 1] if column else ones))
    high, low = parts_of(response)
    return block._replace(views=[*block.views[:-1], ColumnView(high, low, flags=layout.UNSHIFTED)])


def outcomes_for_refit(fits: np.ndarray, first: Outcomes, model: StackModel) -> Outcomes:
    """Empty but for the rounding of y, which the residuals cannot show."""
    return Outcomes.empty(len(fits), model)._replace(rounding=first.rounding[fits])
