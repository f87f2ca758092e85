"""Number distinct keys with a hash table (open addressing, linear probing).

A key is a row of int32. `known` holds the distinct ones in order of appearance, and `table`, whose
length is a power of two, holds positions in `known`, or -1.
"""

from typing import Any

import numpy as np

from sumsq.kernels.jit import inlined, kernel
from sumsq.kernels.simd import floats_at, pointer, prefetch

_SPREAD = 0x2545F4914F6CDD1D  # odd, with bits that look random
_AHEAD = 16  # keys; a large table is not in cache


@inlined
def _home(key: Any, width: int, size: int) -> int:
    mixed = 0
    for j in range(width):
        mixed = (mixed + key[j]) * _SPREAD
        mixed ^= mixed >> 29
    return (mixed * _SPREAD >> 31) & (size - 1)


@kernel
def look_up(
    keys: np.ndarray, table: np.ndarray, known: np.ndarray, count: int, adds: bool, out: np.ndarray
) -> int:
    """Write each key's position among the first `count` known ones, and return the new count.

    A new key is added if `adds`, and otherwise gets -1. The caller has made room for all.
    """
    n, width = keys.shape
    size = len(table)
    for r in range(n):
        later = pointer(keys) + min(r + _AHEAD, n - 1) * width
        prefetch(floats_at(table.ctypes.data + 4 * _home(later, width, size)))
        sooner = pointer(keys) + min(r + _AHEAD // 2, n - 1) * width
        prefetch(floats_at(known.ctypes.data + 4 * width * table[_home(sooner, width, size)]))

        place = _home(pointer(keys) + r * width, width, size)
        while table[place] >= 0:
            differences = 0
            for j in range(width):
                differences |= known[table[place], j] ^ keys[r, j]
            if differences == 0:
                break
            place = (place + 1) & (size - 1)
        if adds and table[place] < 0:
            table[place] = count
            for j in range(width):
                known[count, j] = keys[r, j]
            count += 1
        out[r] = table[place]
    return count
