"""How many threads are used, and what happens when none can be started."""

import os
import threading

import joblib
import pytest
import threadpoolctl
from processes import run

from sumsq import threads
from sumsq.cpu_limits import THREAD_VARIABLES, cpu_quotas

COUNT_THREADS = """
import threading, numpy as np, sumsq
from sumsq.sklearn import LinearRegression

def started():
    return sum(thread.name.startswith("sumsq") for thread in threading.enumerate())

x = np.arange(2_000_000.0)
sumsq.fit(x, 3 * x)
LinearRegression().fit(x[:, None], 3 * x)
assert not started()
sumsq.fit(x, 3 * x, threads=2)
assert started()
"""

LATE = """
import atexit, threading

def fits():
    import numpy as np, sumsq
    x = np.arange(2_000_000.0)
    heights = sumsq.fit("son ~ father", "examples/heights.csv", cov="HC1")
    assert "father" in str(heights) and len(heights.table()) == 2
    print(sumsq.fit(x, 3 * x, threads=2).coef[1], round(heights.coef[1], 4))

def after_the_main_thread():
    threading.main_thread().join()
    fits()
"""


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(threads, "cpu_quotas", list)
    monkeypatch.setattr(threads, "threadpoolctl_limits", list)
    for name in THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"])
@pytest.mark.parametrize(
    ("text", "cores"), [("1", 1), (" 3,2", 3), ("64", 8), ("0", 8), ("", 8), ("many", 8)]
)
def test_the_environment_sets_the_default(eight_cores, monkeypatch, name, text, cores):
    monkeypatch.setenv(name, text)
    assert threads.usable_cores() == cores


def test_fits_follow_the_default_unless_told():
    run(COUNT_THREADS, OMP_NUM_THREADS="1")


@pytest.mark.skipif(not threadpoolctl.threadpool_info(), reason="no library to limit")
def test_threadpoolctl_sets_the_default():
    before = threads.usable_cores()
    with threadpoolctl.threadpool_limits(1):
        assert threads.usable_cores() == 1
    assert threads.usable_cores() == before


def test_joblib_workers_share_the_cores():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(threads.usable_cores)()]) == [1]


@pytest.mark.parametrize(
    ("groups", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, [2]),
        ("0::/", {"cpu.max": "max 100000\n"}, []),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, [1]),
        (
            "3:cpu,cpuacct:/a",
            {"cpu/cpu.cfs_quota_us": "300\n", "cpu/cpu.cfs_period_us": "100"},
            [3],
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100"}, []),
    ],
)
def test_the_quota_of_a_container(tmp_path, groups, files, quotas):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quotas(tmp_path) == quotas


@pytest.mark.parametrize(
    ("start", "count"),
    [
        ("import sumsq; atexit.register(fits)", 1),
        ("fits(); atexit.register(fits)", 2),
        ("import sumsq; threading.Thread(target=after_the_main_thread).start()", 1),
    ],
)
def test_fits_while_python_exits(start, count):
    assert run(LATE + start) == "3.0 0.5141\n" * count


def test_work_is_done_once_if_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    done = []
    threads._pool.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        list(threads.ordered_map(done.append, range(5), 2))
    threads._pool().submit(int).result()  # a thread starts, and finds the same work in its queue
    assert done == [0, 1, 2, 3, 4]
