"""Small-sample and panel covariances. The fit is timed too."""

from functools import partial

import ours
import peers
import pyfixest
from measure import Task
from r_process import R
from samples import firms, formula_for, predictors


def covariances():
    r = R("estimatr", "fixest", "sandwich")
    for rows in (26 * 19, 26 * 1100):
        yield from _few_clusters(r, rows)
    for rows in (26 * 19, 26 * 27_000):
        yield from _panel(r, rows)


def _few_clusters(r, rows):
    """estimatr has CR2 and its degrees of freedom in C++, where clubSandwich is in R."""
    frame = firms(rows)
    formula, table = formula_for(frame), frame.to_pandas()
    X, y, firm = (frame[names].to_numpy() for names in (predictors(frame), "y", "firm"))
    task = partial(Task, prepare=partial(r.send_frame, table))
    size = f"{rows:,} rows, {rows // 26:,} clusters"

    robust = f"lm_robust({formula}, d, clusters = firm, se_type = 'CR2'"
    peer = {"estimatr": r.job(f"{robust})$std.error")}
    yield task(f"CR2, pandas, {size}", ours.errors(formula, table, cov="CR2", cluster="firm"), peer)
    yield task(f"CR2, arrays, {size}", ours.errors(X, y, cov="CR2", cluster=firm), peer)
    yield task(
        f"CR2, an effect, {size}",
        ours.errors(f"{formula} | year", frame, cov="CR2", cluster="firm"),
        {"estimatr": r.job(f"{robust}, fixed_effects = ~year)$std.error")},
    )

    jackknife = f"vcovCL(lm({formula}, d), cluster = d$firm, type = 'HC3', cadjust = TRUE)"
    no_factor = pyfixest.ssc(k_adj=False, G_adj=False)
    others = {
        "sandwich": r.job(f"sqrt(diag({jackknife}))"),
        "pyfixest": peers.pyfixest_errors(formula, table, {"CRV3": "firm"}, ssc=no_factor),
    }
    job = ours.errors(formula, table, cov="CR3", cluster="firm")
    yield task(f"CR3, pandas, {size}", job, others)
    yield task(f"CR3, arrays, {size}", ours.errors(X, y, cov="CR3", cluster=firm), others)


def _panel(r, rows):
    frame = firms(rows)
    table = frame.to_pandas()
    for name, options, vcov in [
        ("Driscoll-Kraay", {"cov": "DK"}, "DK(3) ~ year"),
        ("panel HAC", {"cov": "HAC", "panel": "firm"}, "NW(3) ~ firm + year"),
    ]:
        for kind, source, absorbed in [
            ("polars", frame, ""),
            ("pandas, an effect", table, "| firm"),
        ]:
            formula = f"{formula_for(frame)} {absorbed}"
            yield Task(
                f"{name}, {kind}, {rows:,} rows",
                ours.errors(formula, source, lags=3, order="year", **options),
                {"fixest": peers.fixest_errors(r, formula, vcov)},
                prepare=partial(r.send_frame, table),
            )
