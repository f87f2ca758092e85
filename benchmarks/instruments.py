"""Two-stage least squares, against fixest, pyfixest and statsmodels."""

from functools import partial

import numpy as np
import ours
import peers
import statsmodels.api as sm
from effects import one_effect, panel
from measure import Task
from r_process import R
from statsmodels.sandbox.regression.gmm import IV2SLS

import sumsq


def _market(rows, controls):
    """x0 is instrumented by the last two columns."""
    _, frame = panel(one_effect, rows, controls + 3, False)
    _, *exogenous, first, second = (name for name in frame if name.startswith("x"))
    frame["x0"] += frame[first] + frame[second]
    return frame, exogenous, [first, second]


def _sorted(job):
    """Each tool puts the instrumented column in a place of its own."""
    return lambda: np.sort(job())


def instruments():
    r = R("fixest")
    for rows in (130, 26_000):
        yield from _small(r, rows)
    frame, exogenous, excluded = _market(10**6, 9)
    formula = f"y ~ {' + '.join(exogenous)} | x0 ~ {' + '.join(excluded)}"
    yield Task(
        "2 instruments, 1,000,000 × 10, HC1",
        _sorted(ours.errors(formula, frame, cov="HC1")),
        {"fixest": _sorted(peers.fixest_errors(r, formula, "'hetero'"))},
        20,
        prepare=partial(r.send_frame, frame),
    )


def _small(r, rows):
    frame, exogenous, excluded = _market(rows, 3)
    controls, stage = f"y ~ {' + '.join(exogenous)}", f"x0 ~ {' + '.join(excluded)}"
    X, Z = (sm.add_constant(frame[exogenous + more].to_numpy()) for more in (["x0"], excluded))
    y, send = frame["y"].to_numpy(), partial(r.send_frame, frame)
    plain, absorbed = f"{controls} | {stage}", f"{controls} | worker | {stage}"
    name = f"2 instruments, {rows:,} × 4"

    others = {
        "fixest": _sorted(peers.fixest_errors(r, plain)),
        "statsmodels": _sorted(lambda: IV2SLS(y, X, Z).fit().bse),
    }
    yield Task(name, _sorted(ours.errors(plain, frame)), others, prepare=send)

    others = {
        "fixest": _sorted(peers.fixest_errors(r, absorbed, "~worker")),
        "pyfixest": _sorted(peers.pyfixest_errors(absorbed, frame, {"CRV1": "worker"})),
    }
    job = _sorted(ours.errors(absorbed, frame, cluster="worker"))
    yield Task(f"{name}, an effect, clustered", job, others, prepare=send)

    tests = f"fitstat(feols({plain}, d, vcov = 'iid'), ~ ivf + wh + sargan)$sargan$stat"

    def sargan():
        return sumsq.fit(plain, frame).iv_tests().set_index("test")["statistic"]["Sargan"]

    yield Task(f"{name}, with its tests", sargan, {"fixest": r.job(tests)}, prepare=send)
