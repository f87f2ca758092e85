"""The solver on graphs too large for fractions, its count of the rank, and how it fails."""

import numpy as np
import pytest
from oracles import digits
from panels import dummies, panel

import sumsq
from sumsq import SumsqError, limits, progress
from sumsq.linalg import Distinct, factorization
from sumsq.numerics.absorbing import effects_solver, preconditioners


def linked_levels(seed):
    """Up to four effects, each of which is tied to an earlier one in some way."""
    random = np.random.default_rng(seed)
    levels, rows = 40, 600
    effects = [np.sort(random.integers(0, levels, rows))]
    for _ in range(random.integers(1, 4)):
        earlier = effects[random.integers(len(effects))]
        ways = [
            random.integers(0, 5, rows),
            earlier + random.integers(0, 2, rows),  # a chain
            np.where(random.random(rows) < 0.6, 0, earlier // 2 + 1),  # a star
            earlier // 3,  # nested
            earlier // 5 * 3 + random.integers(0, 3, rows),  # in separate blocks
            np.where(random.random(rows) < 0.05, random.integers(0, levels, rows), earlier) // 2,
            earlier - effects[0] % 7,  # as age is to the year and the cohort
        ]
        effects.append(ways[random.integers(len(ways))])
    data = {f"f{k}": codes for k, codes in enumerate(effects)}
    total = sum(random.normal(size=99)[codes] for codes in effects)
    x = random.normal(size=rows) + total
    return list(data), data | {"x": x, "y": x + total + random.normal(size=rows)}


def true_rank(data, effects):
    return np.linalg.matrix_rank(np.hstack([dummies(data[name]) for name in effects]))


@pytest.mark.parametrize("seed", range(60))
def test_the_effects_count_by_their_true_rank(seed):
    effects, data = linked_levels(seed)
    fit = sumsq.fit(f"y ~ x | {' + '.join(effects)}", data, singletons="keep")
    assert fit.df_resid == 600 - 1 - true_rank(data, effects)
    assert "cautious" not in str(fit)


@pytest.mark.parametrize("seed", range(30))
def test_beyond_the_dense_limit_the_count_is_cautious(seed, monkeypatch):
    effects, data = linked_levels(seed)
    formula = f"y ~ x | {' + '.join(effects)}"
    exact = sumsq.fit(formula, data)
    monkeypatch.setattr(limits, "DENSE_LEVELS", 0)
    fit = sumsq.fit(formula, data)
    assert digits(fit.coef, exact.coef) >= 14
    assert fit.df_resid == exact.df_resid if len(effects) == 2 else fit.df_resid <= exact.df_resid
    assert ("cautious" in str(fit)) == (len(effects) > 2)


def test_a_cautious_count_that_leaves_no_df_does_not_make_the_fit_perfect(monkeypatch):
    cube, i, j, k = np.indices((10, 2, 2, 2)).reshape(4, -1)
    x, noise = np.random.default_rng(0).normal(size=(2, len(cube)))
    data = {"cube": cube, "i": i, "j": j, "k": k, "x": x, "y": x + noise}
    formula = "y ~ x | cube^i^j + cube^i^k + cube^j^k"
    exact = sumsq.fit(formula, data)
    monkeypatch.setattr(limits, "DENSE_LEVELS", 0)
    fit = sumsq.fit(formula, data)
    assert (exact.df_resid, fit.df_resid) == (9, 0)
    assert [fit.rss, fit.r2] == pytest.approx([exact.rss, exact.r2], rel=1e-13)
    assert fit.residuals() == pytest.approx(exact.residuals(), abs=1e-9)
    assert np.isnan(fit.se).all()
    assert "every row" not in " ".join(str(fit).split())


def long_chain(links, moves=1.0):
    """Whole numbers, for which the coefficient is 3 and the residuals are ±1, exactly."""
    random = np.random.default_rng(links)
    worker = np.repeat(np.arange(links), 8)
    is_mover = random.random(links) < moves
    firm = worker // 2 + np.tile(np.repeat([0, 1], 4), links) * is_mover[worker]
    effects = [
        random.integers(-(10**6), 10**6, links + 1).cumsum()[codes] for codes in (worker, firm)
    ]
    # Each pair of rows shares its levels and its x, so residuals of opposite sign are orthogonal.
    x = np.repeat(random.integers(0, 9, 4 * links), 2) + effects[0] - effects[1]
    residuals = np.tile([1, -1], 4 * links)
    data = {"worker": worker, "firm": firm, "x": x, "y": 3 * x + sum(effects) + residuals}
    order = random.permutation(len(x))
    return {name: values[order] for name, values in data.items()}, residuals[order]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("moves", [1.0, 0.3])
def test_a_long_chain_keeps_its_digits(moves, threads):
    data, residuals = long_chain(30_000, moves)
    fit = sumsq.fit("y ~ x | worker + firm", data, threads=threads)
    assert 14 <= fit.digits <= digits(fit.coef, [3])
    assert digits(fit.rss, len(residuals)) >= 12
    assert np.abs(fit.residuals() - residuals).max() < 1e-9


def test_a_solve_that_has_not_converged_is_an_error(monkeypatch):
    monkeypatch.setattr(limits, "DENSE_LEVELS", 0)
    monkeypatch.setattr(effects_solver, "_LAST_STEPS", 2)
    data, _ = long_chain(300)
    data["firm"] = data["worker"] + np.arange(2400) % 9
    with pytest.raises(SumsqError, match="did not converge"):
        sumsq.fit("y ~ x | worker + firm", data)


def test_weights_beyond_the_solver_are_an_error():
    data = panel("chain", 0)
    weights = np.where(np.arange(len(data["y"])) % 3, 1.0, 1e60)
    with pytest.raises(SumsqError, match=r"did not converge: the largest weight is 1e\+60"):
        sumsq.fit("y ~ a | worker + firm", data, weights=weights)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_slope_of_extreme_size_is_refused(scale):
    data = panel("mixed", 0)
    with pytest.raises(SumsqError, match="Rescale it"):
        sumsq.fit("y ~ a | worker + firm[t]", data | {"t": data["t"] * scale})


def test_a_long_solve_shows_progress_and_can_be_interrupted(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_BAR", 0)
    monkeypatch.setattr(progress, "is_terminal", lambda stream: True)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    data, _ = long_chain(3000)
    steps, step = [], preconditioners.Diagonal.__call__

    def interrupted(self, residuals):
        steps.append(len(residuals))
        if len(steps) == 4:
            raise KeyboardInterrupt
        return step(self, residuals)

    monkeypatch.setattr(preconditioners.Diagonal, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sumsq.fit("y ~ x | worker + firm", data)
    assert "Absorbing the effects" in capsys.readouterr().err
    assert sumsq.fit("y ~ x | worker + firm", data).coef.tolist() == [3]


@pytest.mark.parametrize("options", [{"cov": "HC1"}, {"cluster": "group"}], ids=str)
@pytest.mark.parametrize("bar", ["", "| worker + firm", "| p ~ z1 + z2", "| firm | p ~ z1 + z2"])
@pytest.mark.parametrize("offset", [0, 15, 1e9])
def test_whitening_in_floats_changes_no_error(offset, bar, options, monkeypatch):
    data = panel("mixed", 1)
    data["a"] = data["a"] + offset
    careful = sumsq.fit(f"y ~ a + b {bar}", data, weights="w", **options)
    monkeypatch.setattr(factorization, "_LONG", 0)
    assert digits(sumsq.fit(f"y ~ a + b {bar}", data, weights="w", **options).se, careful.se) >= 13


@pytest.mark.parametrize("width", [1, 2, 5])
def test_distinct_keys_are_numbered_as_a_dictionary_would(width):
    random, distinct, numbers = np.random.default_rng(width), Distinct(width), {}
    for size in (0, 1, 700, 5, 9000):
        keys = random.integers(-4, 5, (size, width), np.int32) << random.integers(
            0, 28, width, np.int32
        )
        tuples = list(map(tuple, keys.tolist()))
        assert distinct.find(keys).tolist() == [numbers.get(key, -1) for key in tuples]
        assert distinct.add(keys).tolist() == [
            numbers.setdefault(key, len(numbers)) for key in tuples
        ]
    assert list(map(tuple, distinct.keys.tolist())) == list(numbers)
