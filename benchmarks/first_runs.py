"""What each feature compiles, in a new process with an empty cache.

Run as a script, this file tries the feature that it is given, and prints each kernel's seconds.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter

from numba.core import event
from samples import firms

import sumsq

GOAL = 8  # seconds
MODEL = "y ~ x1 + x2"
FEATURES = {
    "plain fit": lambda d: sumsq.fit(MODEL, d).se,
    "categories, splines and lags": lambda d: sumsq.fit("y ~ g + ns(age, df=3) + lag(x1)", d).se,
    "HC3": lambda d: sumsq.fit(MODEL, d, cov="HC3").se,
    "clusters": lambda d: sumsq.fit(MODEL, d, cluster="firm").se,
    "CR2": lambda d: sumsq.fit(MODEL, d, cov="CR2", cluster="firm").p,
    "CR3": lambda d: sumsq.fit(MODEL, d, cov="CR3", cluster="firm").se,
    "panel HAC": lambda d: sumsq.fit(MODEL, d, cov="HAC", lags=2, order="year", panel="firm").se,
    "marginal effects": lambda d: sumsq.fit(MODEL, d).slopes("x1"),
    "one effect": lambda d: sumsq.fit(f"{MODEL} | firm", d).se,
    "three effects, clustered": lambda d: (
        sumsq.fit(f"{MODEL} | firm + year + g", d, cluster="firm").se
    ),
    "instruments": lambda d: sumsq.fit("y ~ x1 | x2 ~ x3 + x4", d).iv_tests(),
    "lasso with folds": lambda d: sumsq.fit(MODEL, d, lasso="cv").coef,
    "groups": lambda d: sumsq.fit_groups(MODEL, d, by="firm").se,
    "groups, HC3": lambda d: sumsq.fit_groups(MODEL, d, by="firm", cov="HC3").se,
    "windows": lambda d: sumsq.fit_rolling(MODEL, d, 50).se,
    "exponential weights": lambda d: sumsq.fit_rolling(MODEL, d, halflife=50).se,
    "exact=True": lambda d: sumsq.fit(MODEL, d, exact=True).se,
}


class _Stopwatch(event.Listener):
    """The seconds of each outermost compilation, which include those of what it calls."""

    def __init__(self):
        self.seconds, self._starts = Counter(), []

    def on_start(self, _):
        self._starts.append(time.thread_time())

    def on_end(self, compilation):
        start = self._starts.pop()
        if not self._starts:
            name = compilation.data["dispatcher"].py_func.__name__
            self.seconds[name] += time.thread_time() - start


def _compiled_by(feature):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-W", "ignore", __file__, feature]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        return json.loads(subprocess.check_output(command, env=environment))


def table():
    yield "| feature | compiling, s | beyond the plain fit, s | goal | kernels |"
    yield "|---|--:|--:|--:|---|"
    plain = _compiled_by("plain fit")
    for feature in FEATURES:
        seconds = plain if feature == "plain fit" else _compiled_by(feature)
        total = sum(seconds.values())
        beyond = sum(each for kernel, each in seconds.items() if kernel not in plain)
        goal = f"{GOAL}" + " (missed)" * (total > GOAL)
        yield f"| {feature} | {total:.1f} | {beyond:.1f} | {goal} | {', '.join(seconds)} |"


if __name__ == "__main__":
    with event.install_listener("numba:compile", _Stopwatch()) as stopwatch:
        FEATURES[sys.argv[1]](firms(26_000))
    print(json.dumps(stopwatch.seconds))
