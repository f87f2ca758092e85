"""No input makes a kernel leave its arrays, and the checked mode would notice if one did."""

import numpy as np
import pytest
from processes import run

from sumsq import SumsqError
from sumsq.kernels.combine import ADD, elementwise, scatter
from sumsq.kernels.lanes import order_by
from sumsq.numerics.block import Block, Cell, ColumnView, Indicator
from sumsq.numerics.moments import Moments

RESHAPED = """
import numpy as np, pytest, sumsq

for name, shape in [("X", (2, 5000)), ("X", (10000,)), ("X", (50, 100, 2)), ("y", (50, 100))]:
    rng = np.random.default_rng(0)
    arrays = {"X": rng.normal(size=(5000, 2)), "y": rng.normal(size=5000)}
    fit = sumsq.fit(*arrays.values())
    arrays[name].resize(shape)
    for second_pass in (fit.residuals, fit.influence):
        with pytest.raises(sumsq.SumsqError, match="changed"):
            second_pass()
"""

OVERRUNS = """
import numpy as np, pytest
from sumsq.numerics.block import Block, ColumnView as View
from sumsq.kernels import panel
from sumsq.kernels.jit import kernel
from sumsq.kernels.simd import LANES, matrix, pointer, spread, vectors
from sumsq.kernels.double_double import put

@kernel
def touch(way, cells, neighbour, at):
    if way == 0:
        cells[at] = 1.0
    elif way == 1:
        neighbour[0] = pointer(cells)[at]
    elif way == 2:
        vectors(pointer(cells) + (at + 1 - LANES))[0] = spread(1.0)
    elif way == 3:
        matrix(pointer(cells), 5)[at // 5, at % 5] = 1.0
    else:
        put((pointer(neighbour), pointer(cells) + at), 0, (1.0, 1.0))

memory = np.zeros(60)
cells, neighbour = memory[20:40], memory[40:]
for way in range(5):
    touch(way, cells, neighbour, 19)
    for at in (20, -21) if way == 0 else (20, -1):
        before = memory.copy()
        with pytest.raises(IndexError):
            touch(way, cells, neighbour, at)
        assert (memory == before).all()

@kernel
def load(table, rows, work):
    panel.load(panel.lay_out(pointer(work), 2)[0], pointer(table), 1, 0, rows)

views = [View(cells[:15]), View(cells[::-1][:15]), View(np.ones(15, "i1"))]
for view in [*views, View(*np.ones((2, 15)))]:
    table = Block(15, 2, [view]).table()
    load(table, 15, panel.scratch(2))
    for rows, work in [(16, panel.scratch(2)), (15, np.empty(100))]:
        with pytest.raises(IndexError, match="out of bounds"):
            load(table, rows, work)
"""


def test_arrays_reshaped_after_a_fit():
    run(RESHAPED)


def test_the_checked_mode_catches_an_overrun_of_one_cell():
    run(OVERRUNS, SUMSQ_CHECK_BOUNDS="1")


COLUMN = np.ones(6)
SOUND = Block(6, 3, [ColumnView(COLUMN), ColumnView(COLUMN)])
UNSOUND_RUNS = [
    ColumnView(np.ones(5)),
    ColumnView(np.ones(7)),
    ColumnView(np.ones(())),
    ColumnView(np.ones((6, 2))),
    ColumnView(np.ones((6, 1, 1))),
    ColumnView(np.ones(6, "f2")),
    ColumnView(np.ones(6, np.dtype("f8").newbyteorder())),
    ColumnView(COLUMN, np.ones(5)),
    ColumnView(COLUMN, np.ones(6)[::-1]),
    ColumnView(COLUMN, np.ones(12, "f4")[::2]),
]


@pytest.mark.parametrize(
    "changes",
    [{"views": [each, ColumnView(COLUMN)]} for each in UNSOUND_RUNS]
    + [{"weights": each} for each in (np.ones(5), np.ones((6, 2)), np.ones(6, object))]
    + [{"columns": 2}, {"rows": 7}],
)
def test_a_table_is_refused_if_it_disagrees_with_its_block(changes):
    with pytest.raises(SumsqError, match="changed"):
        SOUND._replace(**changes).table()


@pytest.mark.parametrize(
    ("codes", "carrier"),
    [(np.zeros(5, int), 0), (np.zeros((6, 1), int), 0), (np.zeros(6), 0), (np.zeros(6, int), 3)],
)
def test_slots_are_refused_if_they_disagree_with_their_block(codes, carrier):
    block = SOUND._replace(indicators=[Indicator(codes, [Cell(carrier, 0, ("a",))])])
    with pytest.raises(SumsqError, match="changed"):
        block.slots(lambda cell: 3)


def test_a_block_wider_than_its_moments():
    with pytest.raises(SumsqError, match="changed"):
        Moments(3).add(Block(6, 41, [ColumnView(np.ones((6, 40)))]))


def test_kernels_that_take_plain_arrays():
    with pytest.raises(SumsqError, match="changed"):
        elementwise(ADD, np.ones((2, 9)), np.ones((2, 8)), np.empty((2, 9)))
    with pytest.raises(SumsqError, match="code"):
        order_by(np.array([0, 2]), np.zeros(5, np.int64), np.empty(2, np.int64))
    for code in (-1, 2):
        with pytest.raises(SumsqError, match="code"):
            scatter(np.zeros((2, 3)), np.array([0, code]), np.ones((3, 2)))
    with pytest.raises(SumsqError, match="changed"):
        scatter(np.zeros((2, 3)), np.array([0, 1]), np.ones((3, 1)))
    totals = np.zeros((2, 2))
    scatter(totals, np.array([1, 0, 1]), np.arange(12.0).reshape(2, 6)[:, ::2])
    assert totals.tolist() == [[2, 8], [4, 16]]
