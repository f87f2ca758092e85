"""The kernels are given the address that NumPy itself reports."""

import numpy as np
import pytest

from sumsq.kernels import layout
from sumsq.linalg import Block, ColumnView

MATRIX = np.arange(24.0).reshape(6, 4)


@pytest.mark.parametrize(
    "column", [MATRIX[:, 2], MATRIX[::-1, 1], np.broadcast_to(1.0, 6), np.frombuffer(bytes(48))]
)
def test_views_of_any_kind(column):
    table = Block(6, 2, [ColumnView(column)]).table()
    assert table[0, layout.VIEW_ADDRESS] == column.ctypes.data
