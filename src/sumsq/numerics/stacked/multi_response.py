"""A fit for each of many responses. The predictors' products are formed once for all of them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sumsq.kernels.layout import BOUND_SHORT, Outcomes
from sumsq.numerics.block import Block, ColumnView, Rows
from sumsq.numerics.moments import accumulate, equilibration_of
from sumsq.numerics.stacked.moment_stack import solve_into
from sumsq.numerics.stacked.stacked_problem import Refit, StackedProblem, StackPass

_TOGETHER = 240  # responses in one panel; their unused products take room all the same


@dataclass
class ResponsesProblem(StackedProblem):
    predictors: Block  # its own response is a placeholder
    count: int
    read: Callable[[np.ndarray], list[ColumnView]]  # some of the responses
    missing_rows: Callable[[int], np.ndarray]  # of one response
    as_rows: Callable[[Block], Rows]  # shares a block out among threads

    def solve_once(self, equilibration: np.ndarray) -> StackPass:
        outcomes, most_dropped = Outcomes.empty(self.count, self.model), 0
        for fits in np.array_split(np.arange(self.count), -(-self.count // _TOGETHER)):
            dropped = self._solve_into(outcomes, fits, equilibration)
            most_dropped = max(most_dropped, dropped)
            # Each response drops only its own missing rows, so those that differ are solved apart.
            if dropped and len(patterns := self._by_missing_rows(fits)) > 1:
                for alike in patterns:
                    self._solve_into(outcomes, alike, equilibration)
        return StackPass(outcomes, most_dropped)

    def equilibration(self) -> np.ndarray:
        return equilibration_of(self.predictors)

    def refit_residuals(self, fits: np.ndarray, first: Outcomes) -> Iterator[Refit]:
        """Refits nothing: a response's residuals would cost as much as its fit by itself."""
        return iter(())

    def _by_missing_rows(self, fits: np.ndarray) -> list[np.ndarray]:
        alike = defaultdict(list)
        for fit in fits.tolist():
            alike[self.missing_rows(fit).tobytes()].append(fit)
        return [np.array(each) for each in alike.values()]

    def _solve_into(self, outcomes: Outcomes, fits: np.ndarray, equilibration: np.ndarray) -> int:
        """Fit some responses on the rows that all of them have, and count the rows dropped."""
        shared, count = self.predictors, len(fits)
        views = [*shared.views, *self.read(fits)]
        block = shared._replace(columns=shared.columns + count, views=views)
        if len(equilibration):
            equilibration = np.append(equilibration, np.zeros(count))
        moments = accumulate(self.as_rows(block), equilibration, count)
        model = self.model._replace(columns=np.append(self.model.columns[:-1], shared.columns))
        solve_into(outcomes, fits, moments.record[None], model, count)
        if not moments.in_range:
            outcomes.status[fits] = BOUND_SHORT
        return moments.dropped
