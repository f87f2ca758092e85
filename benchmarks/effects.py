"""Absorbed effects, against fixest, pyfixest and within."""

from functools import partial

import numpy as np
import ours
import pandas as pd
import peers
import pyfixest
import within
from measure import Task, unchecked
from r_process import R

ROWS = 10**6
CASES = [(2, False), (10, True)]  # the predictors, and whether the rows are shuffled


def workers(rows, random):
    """Each is seen for ten years."""
    worker, year = np.divmod(np.arange(rows), 10)
    return {"worker": worker, "year": year}


def attrition(rows, random):
    """Each enters in some year, and stays for 2 to 18."""
    spells = random.integers(2, 19, rows // 9)
    worker = np.repeat(np.arange(len(spells)), spells)[:rows]
    tenure = np.arange(rows) - (np.cumsum(spells) - spells)[worker]
    return {"worker": worker, "year": random.integers(0, 12, len(spells))[worker] + tenure}


def mixed(rows, random):
    return workers(rows, random) | {"firm": random.integers(0, rows // 230, rows)}


def chain(rows, random):
    """Each worker passes through ten neighbouring firms of a ring."""
    return workers(rows, random) | {"firm": np.arange(rows) % (rows // 230)}


def labour(rows, random):
    """Firms of skewed size in 200 regions. One in twenty moves each year, and seldom far."""
    levels = workers(rows, random)
    new_job = (levels["year"] == 0) | (random.random(rows) < 0.05)
    new_region = (levels["year"] == 0) | (new_job & (random.random(rows) < 0.02))

    def held_since(changes, draws):
        return draws[np.cumsum(changes) - 1]

    place = held_since(new_region, random.integers(0, 200, rows)) + held_since(
        new_job, random.random(rows)
    )
    sizes = np.cumsum(1 + random.pareto(1.2, rows // 58))
    return levels | {"firm": np.searchsorted(sizes, place / 200 * sizes[-1])}


def movers(rows, random):
    """The same, with no years."""
    return {name: codes for name, codes in labour(rows, random).items() if name != "year"}


def crossed(rows, random):
    """Few levels, each of which meets most others."""
    sizes = {"worker": 10_000, "firm": 1_000, "year": 100}
    return {name: random.integers(0, count, rows) for name, count in sizes.items()}


def trade(rows, random):
    """A gravity model: pairs of 220 countries, and each one's exports and imports by year."""
    pair, year = np.divmod(np.sort(random.permutation(220**2 * 25)[:rows]), 25)
    return {"worker": pair, "firm": pair // 220 * 25 + year, "year": pair % 220 * 25 + year}


def one_effect(rows, random):
    return {"worker": np.arange(rows) // 10}


def panel(graph, rows, predictors, is_shuffled):
    random = np.random.default_rng([rows, predictors])
    levels = {k: np.unique(v, return_inverse=True)[1] for k, v in graph(rows, random).items()}
    effects = sum(random.normal(size=codes.max() + 1)[codes] for codes in levels.values())
    columns = {f"x{j}": random.normal(size=rows) + effects / 2 for j in range(predictors)}
    y = (
        sum(random.uniform(0.2, 2) * x for x in columns.values())
        + effects
        + random.normal(size=rows)
    )
    frame = pd.DataFrame(columns | {"y": y} | levels)
    frame = frame.sample(frac=1, random_state=0, ignore_index=True) if is_shuffled else frame
    return f"y ~ {' + '.join(columns)} | {' + '.join(levels)}", frame


def demeaning(frame):
    """within only demeans, and is given its codes and columns ready made."""
    codes = np.asfortranarray(frame.select_dtypes(int), np.uint32)
    columns = np.asfortranarray(frame.select_dtypes(float))
    return {"within": unchecked(partial(within.solve_batch, codes, columns))}


def _name(graph, predictors, is_shuffled):
    return f"{graph.__name__.replace('_', ' ')} × {predictors}{', shuffled' * is_shuffled}"


def _task(r, graph, predictors, is_shuffled):
    """Peers that lag far behind on a graph are tried only on its smallest case."""
    formula, frame = panel(graph, ROWS, predictors, is_shuffled)
    is_smallest, is_hard = predictors == 2 and not is_shuffled, graph in (movers, chain, labour)
    others = {} if graph is one_effect else demeaning(frame)
    if is_smallest or not is_hard:
        others["fixest"] = peers.fixest_errors(r, formula)
    if is_smallest:  # pyfixest's default solver takes minutes on a hard graph
        solver = {"demeaner": pyfixest.LsmrDemeaner()} if is_hard else {}
        others["pyfixest"] = peers.pyfixest_errors(formula, frame, **solver)
    name, goal = _name(graph, predictors, is_shuffled), 5 if graph is one_effect else 2
    return Task(
        name, ours.errors(formula, frame), others, goal, prepare=partial(r.send_frame, frame)
    )


def effects():
    r = R("fixest")
    formula, frame = panel(workers, 2000, 2, False)
    name, job = "2,000 rows, two effects", ours.errors(formula, frame)
    yield Task(name, job, {"pyfixest": peers.pyfixest_errors(formula, frame)}, 5)
    peer = {"fixest": peers.fixest_errors(r, formula)}
    yield Task(f"{name}, fixest", job, peer, prepare=partial(r.send_frame, frame))
    for graph in (one_effect, workers, attrition, movers, mixed, chain, labour, crossed, trade):
        for predictors, is_shuffled in CASES:
            yield _task(r, graph, predictors, is_shuffled)


def clustered_effects():
    r = R("fixest")
    for graph in (workers, mixed, chain, labour):
        for case in CASES:
            formula, frame = panel(graph, ROWS, *case)
            yield Task(
                f"{_name(graph, *case)}, clustered",
                ours.errors(formula, frame, cluster="worker"),
                {"fixest": peers.fixest_errors(r, formula, "~worker")},
                4,
                prepare=partial(r.send_frame, frame),
            )
