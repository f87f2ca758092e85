"""For a lag: the row of the same unit that is so many periods earlier than each row."""

from typing import NamedTuple

import numpy as np

from sumsq import kernels


class Partners(NamedTuple):
    rows: np.ndarray  # -1 where there is none
    runs: int  # of rows of one unit
    out_of_order: int | None  # the first row of a run whose period does not rise; it voids the rest


def partners_in_runs(units: np.ndarray, periods: np.ndarray, lag: int) -> Partners:
    """For rows in which each unit's lie together, in order of time."""
    units, periods = (np.require(each, np.int64, "C").view() for each in (units, periods))
    units.flags.writeable = periods.flags.writeable = False  # so that one compilation serves all
    rows = np.empty(len(units), np.int64)
    runs = kernels.lags.find_partners(units, periods, lag, rows)
    return Partners(rows, runs, -runs if runs < 0 else None)
