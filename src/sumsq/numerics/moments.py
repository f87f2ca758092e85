"""The mergeable state behind every fit: cross-products of the rows seen so far."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from sumsq import kernels
from sumsq.kernels import layout
from sumsq.numerics.block import BadRow, Block, Cell, ColumnKey, Rows

NO_INDEX = np.empty(0, np.int64)
NO_EQUILIBRATION = np.empty(0)

_TOTALS = layout.TOTALS - layout.STATE_ROWS  # that row of a record, counted from its end
_LONG_SUM = 1 << 21  # rows


def record_shape(size: int) -> tuple[int, int]:
    lanes = kernels.simd.LANES
    return 2 * size + layout.STATE_ROWS, -(-size // lanes) * lanes


def note_flags(records: np.ndarray, block: Block) -> None:
    """Tell a record, or a stack of them, what is known of the block's columns."""
    covariates = [each.cells[0].covariate for each in block.indicators] if block.indicators else ()
    stop = 1
    for view in block.views:
        start, flags = stop, view.flags
        stop += view.high.shape[1] if view.high.ndim > 1 else 1
        # Only an intercept can absorb a shift, and only of a column that is not split by levels.
        if not block.has_intercept or start in covariates:
            flags |= layout.UNSHIFTED
        if flags:
            records[..., layout.FLAGS - layout.STATE_ROWS, start:stop] = flags
        if view.input_error:
            errors = records[..., layout.INPUT_ERROR - layout.STATE_ROWS, start:stop]
            np.maximum(errors, view.input_error, out=errors)


def magnitudes(block: Block) -> np.ndarray:
    """The typical size of each dense column and then of the weights; infinity if none shows."""
    sample = block.take(slice(None, None, block.rows // 255 + 1))
    weights = np.ones(sample.rows) if sample.weights is None else sample.weights.astype(np.float64)
    sizes = np.abs(np.column_stack([*(view.high for view in sample.views), weights]))
    shows = np.isfinite(sizes) & (sizes > 0)
    ranked = np.sort(np.where(shows, sizes, np.inf), axis=0)
    lower_terciles = ranked[shows.sum(axis=0) // 3, np.arange(sizes.shape[1])]
    return np.maximum(lower_terciles, 1e-300)


def equilibration_of(block: Block) -> np.ndarray:
    """What a row's cells count for in its size: one over each predictor's typical magnitude."""
    return np.r_[0.0, 1 / magnitudes(block)[:-2], 0.0]


class Moments:
    """The Gram matrix of [1 X y] and of any dummy columns, with a bound on its error.

    `record` is laid out as kernels/layout.py says. The first `dense` places hold the dense
    columns, and `cells` gives the place of each dummy.
    """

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
        return int(self.record.item(_TOTALS, layout.USED))

    @property
    def dropped(self) -> int:
        return int(self.record.item(_TOTALS, layout.DROPPED))

    @property
    def log_weights(self) -> float:
        return self.record.item(_TOTALS, layout.LOG_WEIGHTS)

    @property
    def root_scale(self) -> float:
        return self.record.item(_TOTALS, layout.ROOT_SCALE)

    @property
    def weight_sum(self) -> float:
        return self.record.item(0)

    @property
    def in_range(self) -> bool:
        """False if the rows span more magnitudes than one scale can serve."""
        errors = self.state[layout.GRAM_ERROR, : self.size]
        is_ample = self.record.diagonal()[: self.size] > 1e30 * layout.TINY
        return bool(np.all((errors == 0) | (np.isfinite(errors) & is_ample)))

    def seen_cells(self) -> list[Cell]:
        """The cells that some usable row falls in."""
        counts = self.state[layout.COUNT].tolist()
        return [cell for cell, place in self.cells.items() if counts[place]]

    def places(self, columns: Sequence[ColumnKey]) -> np.ndarray:
        """Where each column lies in the record; -1 for a cell that no row has shown."""
        dense, cells = self.dense, self.cells
        return np.array([c % dense if isinstance(c, int) else cells.get(c, -1) for c in columns])

    def sums(self, columns: Sequence[ColumnKey]) -> np.ndarray:
        """Σ w·x of each column, less its shift, in double-double."""
        places = self.places(columns)
        first_column = self.record[: -layout.STATE_ROWS, 0].reshape(2, -1)
        return np.where(places >= 0, first_column[:, places], 0.0)

    def spreads(self, columns: Sequence[ColumnKey]) -> np.ndarray:
        """The length of each column about its mean."""
        squares = self.record.diagonal()[self.places(columns)]
        return np.sqrt(np.abs(squares - self.sums(columns)[0] ** 2 / self.weight_sum))

    def copy(self) -> "Moments":
        copy = Moments(self.dense)
        copy.cells, copy.record = dict(self.cells), self.record.copy()
        return copy

    def set_rounding(self, columns: Sequence[ColumnKey], rounding: np.ndarray) -> None:
        """Set the share of each column that the rank test takes for input rounding."""
        places = self.places(columns)
        self.state[layout.ROUNDING, places[places >= 0]] = rounding[places >= 0]

    def add(
        self,
        block: Block,
        equilibration: np.ndarray = NO_EQUILIBRATION,
        responses: int = 1,
        in_floats: bool = False,
    ) -> None:
        """Take in a block. With `equilibration`, its rows are made equal in size, not weighted.

        The last `responses` columns are not multiplied with each other. Sums `in_floats` keep 15
        digits, and not 27.
        """
        reached = self._add_from(block, 0, equilibration, responses, in_floats)
        while reached < block.rows:  # magnitudes have changed: go on with new scales
            rest = Moments(self.dense)
            reached = rest._add_from(block, reached, equilibration, responses, in_floats)
            merged = self + rest
            self.record, self.cells = merged.record, merged.cells

    def _add_from(
        self, block: Block, start: int, equilibration: np.ndarray, responses: int, in_floats: bool
    ) -> int:
        dense, weighting = self.dense, int(block.weighting)
        table, work = block.table(), kernels.panel.scratch(dense)
        note_flags(self.record, block)
        segments = np.array([[start, block.rows, 0]])
        strips = kernels.float_tile.room_for_strips(dense) if in_floats else None
        reached = kernels.gram.add_rows(
            table, segments, self.record[None], dense, dense - responses, weighting,
            equilibration, True, work, strips,
        )  # fmt: skip
        if reached == layout.BAD_ROW:
            raise BadRow
        if block.indicators and self.nobs:
            self._make_room(cell for each in block.indicators for cell in each.cells)
            slots, covariates = block.slots(self.cells.__getitem__)
            kernels.gram.add_indicators(
                table, slots, covariates, (start, reached), self.record, dense, weighting,
                equilibration, work,
            )  # fmt: skip
        return reached

    def _make_room(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            self.cells.setdefault(cell, self.dense + len(self.cells))
        old, size, needed = self.record, self.size, self.dense + len(self.cells)
        if needed > size:
            self.record = np.zeros(record_shape(max(needed, size + size // 8)))
            self.record[:size, :size] = old[:size, :size]  # the high parts
            self.record[self.size : self.size + size, :size] = old[size : 2 * size, :size]
            self.state[:, : old.shape[1]] = old[-layout.STATE_ROWS :]
        covariates = [cell.covariate for cell in self.cells]
        for row in (layout.SCALE, layout.ROUNDING, layout.INPUT_ERROR):
            self.state[row, self.dense : needed] = self.state[row, covariates]

    def __add__(self, other: "Moments") -> "Moments":
        return Moments.sum_of([self, other])

    @staticmethod
    def sum_of(parts: Sequence["Moments"]) -> "Moments":
        """A fresh value: Dask may reuse any operand."""
        dense, cells = parts[0].dense, dict.fromkeys(cell for part in parts for cell in part.cells)
        total = Moments(dense, dense + len(cells))
        heaviest, *others = sorted(parts, key=Moments._log_weight_sum, reverse=True)
        for part in others:
            kernels.gram.widen_frame(total.record, part.record, dense, False)
        kernels.gram.widen_frame(total.record, heaviest.record, dense, True)
        if cells:
            total._make_room(cells)
        work = np.empty((4, total.size))
        for part in parts:
            places = total.places([*range(dense), *part.cells]) if part.cells else NO_INDEX
            kernels.gram.add_record(total.record, part.record, places, dense, work)
        return total

    def _log_weight_sum(self) -> float:
        if not self.nobs:
            return -math.inf
        return math.log(max(layout.TINY, self.weight_sum)) - 2 * math.log(self.root_scale)


class RunningMoments:
    """Moments of any number of blocks.

    A running sum's error grows with its length, so a long one is set aside and a new one begun.
    """

    __slots__ = ("_earlier", "_latest")

    def __init__(self, moments: Moments) -> None:
        self._latest = moments
        self._earlier: Moments | None = None

    def add(
        self, block: Block, equilibration: np.ndarray = NO_EQUILIBRATION, responses: int = 1
    ) -> "RunningMoments":
        nobs = self._latest.nobs
        if nobs > _LONG_SUM and nobs > 8 * self._latest.size**2:  # or merging would be the dearer
            self._earlier, self._latest = self.total(), Moments(block.columns)
        self._latest.add(block, equilibration, responses)
        return self

    def __add__(self, other: "RunningMoments") -> "RunningMoments":
        return RunningMoments(self.total() + other.total())

    def total(self) -> Moments:
        return self._latest if self._earlier is None else self._earlier + self._latest


def accumulate(
    rows: Rows, equilibration: np.ndarray = NO_EQUILIBRATION, responses: int = 1
) -> Moments:
    """One pass over the rows."""

    def step(running: RunningMoments | None, block: Block) -> RunningMoments:
        running = running or RunningMoments(Moments(block.columns))
        return running.add(block, equilibration, responses)

    return rows.fold(step, RunningMoments.__add__).total()
