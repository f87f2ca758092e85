"""Living with Numba: other people's code, its cache, and its switch."""

import sys

import pytest
from processes import python, run

OTHERS = """
import numba, numpy as np, sumsq, sympy
from numba.experimental import jitclass

sumsq.fit([1, 2, 3], [2, 3, 5])

@jitclass([("size", numba.float64)])
class Box:
    def __init__(self, size):
        self.size = size
    def __add__(self, other):
        return Box(self.size + other.size)
    def __getitem__(self, times):
        return self.size * times

x = sympy.Symbol("x")
assert numba.njit(sympy.lambdify(x, x**2 + 1))(3.0) == 10
assert numba.njit(lambda a: (a + a)[3])(Box(2.0)) == 12
assert numba.njit(lambda a: abs((-a)[(a > 1) & (a != 3)].sum()))(np.arange(5.0)) == 6
assert numba.vectorize(lambda a, b: a * b - a)(3, 4) == 9
"""

ONE_KERNEL = """
import numpy as np
from sumsq.kernels.combine import ADD, elementwise

out = np.empty((2, 1))
elementwise(ADD, np.array([[1.0], [0.0]]), np.array([[2.0], [0.0]]), out)
assert out[0, 0] == 3
print("loaded" if elementwise.stats.cache_hits else "compiled", end="")
"""


def test_other_numba_code_is_untouched():
    run(OTHERS)


def with_a_flipped_byte(content):
    place = max(content.find(b"ELF") + 200, 200)  # in the machine code, where there is any
    return content[:place] + bytes([content[place] ^ 0xFF]) + content[place + 1 :]


def test_a_damaged_cache_is_replaced(tmp_path):
    def outcome():
        return run(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path))

    assert outcome() == "compiled"
    for pattern, damage in [
        ("*.nbi", lambda content: b""),
        ("*.nbc", lambda content: content[:100]),
        ("*.nbc", with_a_flipped_byte),
    ]:
        (path,) = tmp_path.rglob(pattern)
        path.write_bytes(damage(path.read_bytes()))
        assert outcome() == "compiled"
    assert outcome() == "loaded"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_cache_on_a_full_disk(tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))"
    assert run(full + ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) == "compiled"
    assert not list(tmp_path.rglob("*.nbc*"))


def test_with_the_compiler_switched_off():
    code = "import numpy as np, sumsq; sumsq.fit(np.arange(9.0), np.ones(9))"
    done = python("-c", code, environment={"NUMBA_DISABLE_JIT": "1"})
    assert "SumsqError: NUMBA_DISABLE_JIT is set" in done.stderr.splitlines()[-1]
