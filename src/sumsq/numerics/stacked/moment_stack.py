"""The moments of many groups of rows, and the solving of any stack of records."""

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels.gram import add_rows
from sumsq.kernels.lanes import queue_cells, solve_records
from sumsq.kernels.layout import Outcomes, StackModel
from sumsq.kernels.panel import scratch
from sumsq.numerics.block import BadRow, Block
from sumsq.numerics.factoring import factor
from sumsq.numerics.moments import Moments, note_flags

_WIDE = 128  # with more columns, a matrix in every lane no longer fits the cache
_UNSOLVED = np.empty((0, 0))


class MomentStack:
    """A record of moments for each group. `equilibration` is as in `Moments.add`."""

    def __init__(self, groups: int, columns: int, equilibration: np.ndarray) -> None:
        self._columns, self._equilibration = columns, equilibration
        shape = groups, 2 * columns + layout.STATE_ROWS, max(columns, layout.TOTALS_CELLS)
        self.records = np.zeros(shape)

    @property
    def dropped(self) -> int:
        return int(self.records[:, layout.TOTALS - layout.STATE_ROWS, layout.DROPPED].sum())

    def copy(self) -> "MomentStack":
        copy = MomentStack(0, self._columns, self._equilibration)
        copy.records = self.records.copy()
        return copy

    def add(self, block: Block, bounds: np.ndarray, groups: np.ndarray) -> None:
        """Add the rows from bounds[k] to bounds[k + 1] to the moments of groups[k]."""
        self._make_room(groups)
        if not block.has_intercept or any(view.flags or view.input_error for view in block.views):
            states = self.records[groups, -layout.STATE_ROWS :]
            note_flags(states, block)
            self.records[groups, -layout.STATE_ROWS :] = states
        segments, q = np.column_stack([bounds[:-1], bounds[1:], groups]), block.columns
        reached = add_rows(
            block.table(), segments, self.records, q, q, int(block.weighting),
            self._equilibration, False, scratch(q), None,
        )  # fmt: skip
        if reached == layout.BAD_ROW:
            raise BadRow

    def merge(self, other: "MomentStack", groups: np.ndarray) -> None:
        """Add the other's group k to groups[k]."""
        self._make_room(groups)
        width = self.records.shape[2]
        mine, theirs = Moments(self._columns), Moments(self._columns)
        for k, group in enumerate(groups.tolist()):
            mine.record[:, :width] = self.records[group]
            theirs.record[:, :width] = other.records[k]
            self.records[group] = (mine + theirs).record[:, :width]

    def _make_room(self, groups: np.ndarray) -> None:
        count, *shape = self.records.shape
        if (needed := int(groups.max(initial=-1)) + 1) > count:
            # In place, which is safe because no view of the records outlives a call.
            self.records.resize((max(needed, count + count // 8), *shape), refcheck=False)


def solve_into(
    outcomes: Outcomes, fits: np.ndarray, records: np.ndarray, model: StackModel, responses: int = 1
) -> None:
    """Solve each record for its `responses`, which lie side by side, and write them to `fits`."""
    q, first_response = len(model.columns), model.columns[-1]
    model = model._replace(columns=model.columns.copy())  # the response moves, in each thread
    work = np.zeros(queue_cells(q, solved=q > _WIDE))
    if q <= _WIDE:
        solve_records(records, responses, model, outcomes, fits, _UNSOLVED, work)
        return
    for k in range(len(fits)):
        record = records[k // responses]
        model.columns[-1] = first_response + k % responses
        stats = factor(record, model.columns, model.has_intercept, model.ridge).stats
        solve_records(record[None], 1, model, outcomes, fits[k : k + 1], stats, work)
