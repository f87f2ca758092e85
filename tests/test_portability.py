"""Other processors, and other ways of being run. Each needs a process of its own."""

import os
import platform

import pytest
from processes import run

DIGITS = """
import hard_inputs, numpy as np, sumsq
from oracles import Exact, digits
from sumsq.kernels import simd

assert simd.LANES == 4
for kind in hard_inputs.KINDS:
    formula, data, exact = problem = hard_inputs.make(kind, 0, 45)
    fit = sumsq.fit(formula, data, **problem.options)
    last = sumsq.fit_rolling(formula, data, min_nobs=44, **problem.options)
    for coef, se in ((fit.coef, fit.se), (last.coef[-1], last.se[-1])):
        assert exact.digits_of(coef) >= 14 and digits(se, exact.se) >= 12, kind
X = np.random.default_rng(0).integers(-9, 9, (700, 70))
assert digits(sumsq.fit(X, X @ np.arange(1, 71) + 5).coef, [5, *range(1, 71)]) >= 15
"""

FORK = """
import os, numpy as np, sumsq

x = np.arange(2_000_000.0)
def slopes():
    return sumsq.fit(x, 3 * x, threads=2).coef[1], sumsq.fit(x[:9], 2 * x[:9], exact=True).coef[1]

assert slopes() == (3, 2)
if (child := os.fork()) == 0:
    os._exit(slopes() != (3, 2))
assert os.waitpid(child, 0)[1] == 0
"""

WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(["dask", "distributed", "sklearn", "pandas", "pyarrow"]))
import sumsq
from click.testing import CliRunner
from sumsq.cli import main

fit = sumsq.fit("son ~ father", "examples/heights.csv", cov="HC1")
assert len(fit.table()) == 2 and "father" in str(fit)
result = CliRunner().invoke(main, ["fit", "examples/heights.csv", "--scheduler", "127.0.0.1:1"])
assert result.exit_code == 2 and 'pip install ".[dask]"' in result.stderr
try:
    import sumsq.sklearn
except ImportError as error:
    print(error)
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86-64 host")
@pytest.mark.parametrize(
    ("name", "features"), [("haswell", "+avx,+avx2,+fma"), ("x86-64", "")], ids=["AVX2", "no FMA"]
)
def test_other_processors_keep_the_digits(name, features):
    run(DIGITS, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_fork():
    run(FORK)


def test_without_the_extras():
    assert 'pip install ".[sklearn]"' in run(WITHOUT)
