"""The mergeable state behind every fit: cross-products of the rows seen so far."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from sumsq.kernels import gram, layout
from sumsq.kernels.panel import scratch
from sumsq.kernels.simd import LANES
from sumsq.numerics.block import BadRow, Block, Cell, ColumnKey, Rows

NO_INDEX = np.empty(0, np.int64)
NO_EQUILIBRATION = np.empty(0)


def record_shape(size: int) -> tuple[int, int]:
    return 2 * size + layout.STATE_ROWS, -(-size // LANES) * LANES


def note_flags(records: np.ndarray, block: Block) -> None:
    """Tell a record, or a stack of them, what the runs say of themselves."""
    stop = 1
    for high, _, input_error, flags in block.views:
        start, stop = stop, stop + (high.shape[1] if high.ndim > 1 else 1)
        if flags or input_error:
            state = records[..., -layout.STATE_ROWS :, start:stop]
            state[..., layout.FLAGS, :] = flags
            state[..., layout.INPUT_ERROR, :] = np.maximum(
                state[..., layout.INPUT_ERROR, :], input_error
            )


def magnitudes(block: Block) -> np.ndarray:
    """The typical size of each run's columns and then of the weights; infinity if none shows."""
    sample = block.take(slice(None, None, block.rows // 255 + 1))
    weights = np.ones(sample.rows) if sample.weights is None else sample.weights
    sizes = np.abs(np.column_stack([*(run.high for run in sample.views), weights * 1.0]))
    shows = np.isfinite(sizes) & (sizes > 0)
    ranked = np.sort(np.where(shows, sizes, np.inf), axis=0)
    return np.maximum(ranked[shows.sum(axis=0) // 3, np.arange(sizes.shape[1])], 1e-300)


def equilibration_of(block: Block) -> np.ndarray:
    """What `panel.screen` balances rows by: one over each predictor's typical size."""
    return np.r_[0.0, 1 / magnitudes(block)[:-2], 0.0]


class Moments:
    """The Gram matrix of [1 X y] and of any indicators, with a bound on its error."""

    __slots__ = ("cells", "dense", "record")

    def __init__(self, dense: int, size: int = 0) -> None:
        self.dense = dense
        self.cells: dict[Cell, int] = {}
        self.record = np.zeros(record_shape(max(size, dense)))

    @classmethod
    def unscaled(cls, dense: int, root_scale: float) -> "Moments":
        """Moments that take their columns as they come, with no shift or scale."""
        moments = cls(dense)
        moments.state[layout.SCALE] = 1.0
        moments.state[layout.TOTALS, layout.ROOT_SCALE] = root_scale
        return moments

    @property
    def size(self) -> int:
        return (len(self.record) - layout.STATE_ROWS) // 2

    @property
    def state(self) -> np.ndarray:
        return self.record[-layout.STATE_ROWS :]

    @property
    def nobs(self) -> int:
        return int(self.record.item(layout.TOTALS - layout.STATE_ROWS, layout.USED))

    @property
    def dropped(self) -> int:
        return int(self.record.item(layout.TOTALS - layout.STATE_ROWS, layout.DROPPED))

    @property
    def in_range(self) -> bool:
        """False if the rows span more magnitudes than one scale can serve."""
        slack, squares = (
            self.state[layout.GRAM_ERROR, : self.size],
            self.record.diagonal()[: self.size],
        )
        return bool(((slack == 0) | (slack < np.inf) & (squares > 1e30 * layout.TINY)).all())

    def seen_cells(self) -> list[Cell]:
        counts = self.state[layout.COUNT].tolist()
        return [cell for cell, place in self.cells.items() if counts[place]]

    def places(self, columns: Sequence[ColumnKey]) -> np.ndarray:
        dense, cells = self.dense, self.cells
        return np.array([c % dense if isinstance(c, int) else cells.get(c, -1) for c in columns])

    def with_tolerances(self, columns: Sequence[ColumnKey], tolerances: np.ndarray) -> "Moments":
        """A copy in which the rank test allows the columns other shares of rounding."""
        copy, places = Moments.__new__(Moments), self.places(columns)
        copy.dense, copy.cells, copy.record = self.dense, self.cells, self.record.copy()
        copy.state[layout.ROUNDING, places[places >= 0]] = tolerances[places >= 0]
        return copy

    def sums(self, columns: Sequence[ColumnKey]) -> np.ndarray:
        """Each column's product with the column of ones, in high and low parts."""
        places = self.places(columns)
        return self.record[: -layout.STATE_ROWS, 0].reshape(2, -1).take(places, 1) * (places >= 0)

    def add(
        self, block: Block, equilibration: np.ndarray = NO_EQUILIBRATION, responses: int = 1
    ) -> None:
        """Take in a block. With `equilibration`, its rows are made equal in size, not weighted."""
        reached = self._add_from(block, 0, equilibration, responses)
        while reached < block.rows:  # magnitudes have changed: go on with new scales
            rest = Moments(self.dense)
            reached = rest._add_from(block, reached, equilibration, responses)
            merged = self + rest
            self.record, self.cells = merged.record, merged.cells

    def _add_from(self, block: Block, start: int, equilibration: np.ndarray, responses: int) -> int:
        table, work, q = block.table(), scratch(self.dense), self.dense
        note_flags(self.record, block)
        segments = np.array([[start, block.rows, 0]])
        reached = gram.add_rows(
            table, segments, self.record[None], q, q - responses, block.weighting,
            equilibration, True, work,
        )  # fmt: skip
        if reached == layout.BAD_ROW:
            raise BadRow
        if block.indicators and self.nobs:
            self._make_room(cell for each in block.indicators for cell in each.cells)
            slots, carriers = block.slots(self.cells.__getitem__)
            span = start, reached
            gram.add_indicators(
                table, slots, carriers, span, self.record, q, block.weighting, equilibration, work
            )
        return reached

    def _make_room(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            self.cells.setdefault(cell, self.dense + len(self.cells))
        old, size, needed = self.record, self.size, self.dense + len(self.cells)
        if needed > size:
            self.record = np.zeros(record_shape(max(needed, size + size // 8)))
            for new_row, old_row in ((0, 0), (self.size, size)):
                self.record[new_row : new_row + size, :size] = old[old_row : old_row + size, :size]
            self.state[:, : old.shape[1]] = old[-layout.STATE_ROWS :]
        carriers = [cell.carrier for cell in self.cells]
        for row in (layout.SCALE, layout.ROUNDING, layout.INPUT_ERROR):
            self.state[row, self.dense : needed] = self.state[row, carriers]

    def __add__(self, other: "Moments") -> "Moments":
        # A fresh value: Dask may reuse either operand.
        total = Moments(self.dense, self.dense + len(self.cells.keys() | other.cells.keys()))
        gram.common_frame(total.record, self.record, other.record, self.dense)
        if self.cells or other.cells:
            total._make_room([*self.cells, *other.cells])
        for part in (self, other):
            places = total.places([*range(self.dense), *part.cells]) if part.cells else NO_INDEX
            gram.add_record(
                total.record, part.record, places, self.dense, np.empty((4, total.size))
            )
        return total


def gather(
    rows: Rows,
    equilibration: np.ndarray = NO_EQUILIBRATION,
    responses: int = 1,
    start: Callable[[int], Moments] = Moments,
    recast: Callable[[Block], Iterable[Block]] | None = None,
) -> Moments:
    """One pass over the rows, or over what `recast` makes of each block."""

    def step(sums: list[Moments] | None, whole: Block) -> list[Moments]:
        for block in recast(whole) if recast else (whole,):
            # A running sum's error grows with its length, so long ones are set aside.
            if not sums or sums[-1].nobs > max(1 << 21, 8 * sums[-1].size ** 2):
                sums = [*(merge(sums, []) if sums else []), start(block.columns)]
            sums[-1].add(block, equilibration, responses)
        return sums or []

    def merge(some: list[Moments], others: list[Moments]) -> list[Moments]:
        return [functools.reduce(operator.add, some + others)]

    sums = rows.fold(step, merge)
    return sums[0] if len(sums) == 1 else merge(sums, [])[0]
