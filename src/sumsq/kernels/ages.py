"""The ages of rows: where windows in time begin, and weights that halve with age.

Times are uint64 ticks that ascend within each series. Their differences are then exact, even where
the ticks were negative and have wrapped around.
"""

import numpy as np

from sumsq.kernels.double_double import add, multiply, two_sum
from sumsq.kernels.jit import kernel

TABLE_SIZE = 1024
_LOG_2 = 0.6931471805599453, 2.3190468138462996e-17
_LOW_BITS = np.uint64(0xFFFFFFFF)


@kernel
def find_starts(ticks: np.ndarray, bounds: np.ndarray, oldest: int, starts: np.ndarray) -> None:
    """For each row, the first row of its series that is at most `oldest` ticks before it."""
    for series in range(len(bounds) - 1):
        start = bounds[series]
        for row in range(bounds[series], bounds[series + 1]):
            while ticks[row] - ticks[start] > oldest:
                start += 1
            starts[row] = start


@kernel
def root_weights(
    ticks: np.ndarray,
    starts: np.ndarray,
    rate: tuple[float, float],
    powers: np.ndarray,
    roots: np.ndarray,
) -> None:
    """Write 2^(rate × time) as (high + low) × 2^exponent, in the three columns of `roots`.

    Only ratios within a window matter, so time starts again at each row that is alone in its own.
    powers[k, j] is 2^(j / TABLE_SIZE^(k + 1)) in double-double.
    """
    origin = ticks[0]
    for row in range(len(ticks)):
        if starts[row] == row:
            origin = ticks[row]
        elapsed = ticks[row] - origin
        bottom = elapsed & _LOW_BITS
        high, low = multiply(two_sum(float(elapsed - bottom), float(bottom)), rate)

        # Split the power into a whole number, an entry of each table, and a rest below 2^-20.
        steps = np.floor(high * TABLE_SIZE**2)
        exponent, entry = divmod(int(steps), TABLE_SIZE**2)
        coarse, fine = divmod(entry, TABLE_SIZE)
        rest = multiply(two_sum(high - steps / TABLE_SIZE**2, low), _LOG_2)
        x = rest[0]
        series = add(add((1.0, 0.0), rest), (x * x * (1 / 2 + x * (1 / 6 + x / 24)), 0.0))

        tabled = multiply(
            (powers[0, coarse, 0], powers[0, coarse, 1]), (powers[1, fine, 0], powers[1, fine, 1])
        )
        roots[row, 0], roots[row, 1] = multiply(tabled, series)
        roots[row, 2] = exponent
