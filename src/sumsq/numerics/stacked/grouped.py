"""A fit for each group of rows. Held or streamed, they are summed in a MomentStack."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sumsq import threads
from sumsq.kernels import layout
from sumsq.kernels.layout import Outcomes, StackModel
from sumsq.numerics.block import Block
from sumsq.numerics.moments import NO_EQUILIBRATION, equilibration_of
from sumsq.numerics.stacked.moment_stack import MomentStack, solve_into
from sumsq.numerics.stacked.segments import RowGroups, shares
from sumsq.numerics.stacked.stacked_problem import (
    Refit,
    StackedProblem,
    StackPass,
    outcomes_for_refit,
    residual_block,
)

_SORTED_CELLS = 1 << 23  # up to here all rows are sorted at once, which is quicker
_SHARE_CELLS = 1 << 20  # of the rows, and of the records, that a thread holds at once


class GroupBlock(NamedTuple):
    """All the rows of some groups: groups[k] has those from bounds[k] to bounds[k + 1]."""

    groups: np.ndarray
    block: Block
    bounds: np.ndarray


class GroupMoments(NamedTuple):
    stack: MomentStack
    groups: np.ndarray  # the number of the group that each record is of
    ungrouped: int  # rows with no key


@dataclass
class GroupsProblem(StackedProblem):
    # Given groups and their sizes, the rows of those that are small enough to hold.
    gather: Callable[[np.ndarray, np.ndarray], Iterator[GroupBlock]]
    cores: int

    def refit_residuals(self, fits: np.ndarray, first: Outcomes) -> Iterator[Refit]:
        model = self.model._replace(on_residuals=True)
        for groups, block, bounds in self.gather(fits, first.nobs[fits]):
            residuals = residual_block(block, bounds, first.coef[groups], model)
            outcomes = outcomes_for_refit(groups, first, model)
            self._solve_into(outcomes, model, residuals, bounds, None, NO_EQUILIBRATION)
            yield Refit(groups, outcomes)

    def _solve_into(
        self,
        outcomes: Outcomes,
        model: StackModel,
        block: Block,
        bounds: np.ndarray,
        index: np.ndarray | None,
        equilibration: np.ndarray,
    ) -> int:
        """`index` lists the rows by group, unless the block has them so. Count those dropped."""

        def solve_share(share: slice) -> int:
            groups = np.arange(share.start, share.stop)
            start, stop = bounds[share.start], bounds[share.stop]
            rows = block.take(slice(start, stop) if index is None else index[start:stop])
            stack = MomentStack(len(groups), block.columns, equilibration)
            stack.add(rows, bounds[share.start : share.stop + 1] - start, groups - share.start)
            solve_into(outcomes, groups, stack.records, model)
            return stack.dropped

        even = _even_shares(bounds, block.columns, self.cores)
        return sum(threads.ordered_map(solve_share, even, self.cores))


@dataclass
class HeldGroupsProblem(GroupsProblem):
    """Groups are summed and solved a share at a time, so that their moments stay in the cache."""

    block: Block
    groups: RowGroups

    @cached_property
    def arranged(self) -> Block | None:
        """A copy of the rows in the order of their groups, if they are few enough."""
        is_small = self.block.rows * self.block.columns <= _SORTED_CELLS
        return self.groups.arranged(self.block, self.cores) if is_small else None

    def solve_once(self, equilibration: np.ndarray) -> StackPass:
        groups = self.groups
        block, index = (self.arranged, None) if self.arranged else (self.block, groups.index)
        outcomes = Outcomes.empty(len(groups.codes), self.model)
        dropped = self._solve_into(outcomes, self.model, block, groups.bounds, index, equilibration)
        return StackPass(outcomes, dropped + groups.ungrouped)

    def equilibration(self) -> np.ndarray:
        return equilibration_of(self.block)


@dataclass
class StreamedGroupsProblem(GroupsProblem):
    """Any batch may add to any group, so none is solved before the pass has ended."""

    accumulate: Callable[[np.ndarray], GroupMoments]  # its argument is for the MomentStack
    of_sample: Callable[[Callable[[Block], np.ndarray]], np.ndarray]  # measures some of the rows

    def solve_once(self, equilibration: np.ndarray) -> StackPass:
        moments = self.accumulate(equilibration)
        outcomes = Outcomes.empty(len(moments.groups), self.model)
        solve_into(outcomes, moments.groups, moments.stack.records, self.model)
        return StackPass(outcomes, moments.stack.dropped + moments.ungrouped)

    def equilibration(self) -> np.ndarray:
        return self.of_sample(equilibration_of)


def _even_shares(bounds: np.ndarray, columns: int, cores: int) -> list[slice]:
    """Runs of groups that are about equal in work and small in memory."""
    most_rows = min(int(bounds[-1]) // cores + 1, _SHARE_CELLS // columns)
    # A tiny group counts for more rows than it has, so that a share's records stay few.
    least_rows = most_rows * (2 * columns + layout.STATE_ROWS) * columns // _SHARE_CELLS + 1
    sizes = np.maximum(bounds[1:] - bounds[:-1], least_rows)
    total = int(sizes.sum())
    turns = max(-(-total // (most_rows * cores)), 1)
    return shares(sizes, total // (turns * cores) + 1)
