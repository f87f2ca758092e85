"""Finding each row's partner: the row of the same unit that is so many periods earlier."""

import numpy as np

from sumsq.kernels.jit import kernel


@kernel
def find_partners(units: np.ndarray, periods: np.ndarray, lag: int, partners: np.ndarray) -> int:
    """Write each partner's position, or -1. Return the number of runs of one unit.

    Within a run the periods must rise. At the first row where they do not, return minus its place.
    """
    rows, runs, candidate = min(len(units), len(periods), len(partners)), 0, 0
    for row in range(rows):
        if row == 0 or units[row] != units[row - 1]:
            runs, candidate = runs + 1, row
        elif periods[row] <= periods[row - 1]:
            return -row
        wanted = periods[row] - lag
        if candidate < row - lag <= row and periods[row - lag] == wanted:  # no gap
            candidate = row - lag
        while (
            periods[candidate] < wanted
            and candidate + 1 < rows
            and units[candidate + 1] == units[row]
        ):
            candidate += 1
        partners[row] = candidate if periods[candidate] == wanted else -1
    return runs
