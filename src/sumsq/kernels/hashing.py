"""Number distinct keys with a hash table (open addressing, linear probing).

A key is a row of int32. `known` holds the distinct ones in order of appearance, and `table`, whose
length is a power of two, holds positions in `known`, or -1.
"""

from typing import Any

import numpy as np

from sumsq.kernels.jit import inlined, kernel
from sumsq.kernels.simd import floats_at, pointer, prefetch

_SPREAD = 0x2545F4914F6CDD1D  # odd, with bits that look random
_AT_ONCE = 256  # keys. A large table is not in cache, so their places are all fetched first.
_PROBES_FETCHED = 3


@inlined
def _hash(key: Any, width: int) -> int:
    mixed = 0
    for j in range(width):
        mixed = (mixed + key[j]) * _SPREAD
        mixed ^= mixed >> 29
    return mixed * _SPREAD >> 31


@inlined
def _differ(key: Any, other: Any, width: int) -> bool:
    differences = 0
    for j in range(width):
        differences |= key[j] ^ other[j]
    return differences != 0


@kernel
def look_up(
    keys: np.ndarray, table: np.ndarray, known: np.ndarray, count: int, adds: bool, out: np.ndarray
) -> int:
    """Write each key's position among the first `count` known ones, and return the new count.

    A new key is added if `adds`, and otherwise gets -1. The caller has made room for all.
    """
    n, width = keys.shape
    last, places, homes = len(table) - 1, pointer(table), pointer(out)
    known_keys = pointer(known)
    table_address, known_address = table.ctypes.data, known.ctypes.data
    for start in range(0, n, _AT_ONCE):
        stop = min(start + _AT_ONCE, n)
        for r in range(start, stop):
            homes[r] = np.int32(_hash(pointer(keys) + r * width, width) & last)
            prefetch(floats_at(table_address + 4 * homes[r]))
        for r in range(start, stop):
            for probe in range(_PROBES_FETCHED):
                position = max(places[(homes[r] + probe) & last], 0)
                prefetch(floats_at(known_address + 4 * width * position))

        for r in range(start, stop):
            key, place = pointer(keys) + r * width, np.int64(homes[r])
            while places[place] >= 0 and _differ(key, known_keys + places[place] * width, width):
                place = (place + 1) & last
            if adds and places[place] < 0:
                places[place] = np.int32(count)
                for j in range(width):
                    known_keys[count * width + j] = key[j]
                count += 1
            out[r] = places[place]
    return count
