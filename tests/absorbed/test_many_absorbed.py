"""Groups, windows and responses with absorbed effects or instruments, against single fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import panel

import sumsq
from sumsq import SumsqError, SumsqWarning
from sumsq.design import holding

FORMULAS = [
    "y ~ a + b | worker + firm",
    "y ~ a + g | worker + year[t]",
    "y ~ 1 | worker + firm",
    "y ~ a | p ~ z1 + z2",
    "y ~ a + g | firm^year | p ~ z1 + z2",
]


def frame():
    data = pd.concat([pd.DataFrame(panel("mixed", seed)).assign(key=seed) for seed in range(3)])
    data = data.sample(frac=1, random_state=0, ignore_index=True)
    data.loc[[3, 50, 99], "worker"] = [100, 101, 102]  # singletons
    return data.assign(g=np.array(["u", "v", "w"])[data.group % 3])


@pytest.fixture(params=["held", "streamed"])
def source_of(request, tmp_path, monkeypatch):
    def streamed(data):
        monkeypatch.setattr(holding, "_HELD_BYTES", 0)
        data.to_parquet(tmp_path / "rows.parquet")
        return tmp_path / "rows.parquet"

    return streamed if request.param == "streamed" else lambda data: data


def assert_is_member(fits, k, single):
    assert (fits.names, fits.nobs[k]) == (single.names, single.nobs)
    for name in ("coef", "se", "t", "p", "r2"):
        assert_allclose(getattr(fits, name)[k], getattr(single, name), rtol=1e-10)
    whole = fits[fits.keys[k]]
    assert_allclose(whole.residuals(), single.residuals(), atol=1e-11)
    for name, first in single.first_stage.items():
        assert_allclose(whole.first_stage[name].residuals(), first.residuals(), atol=1e-11)


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("options", [{}, {"cluster": "firm", "weights": "w"}])
def test_each_group_is_its_own_fit(formula, options, source_of):
    data = frame()
    fits = sumsq.fit_groups(formula, source_of(data), by="key", **options)
    for key in range(3):
        assert_is_member(fits, key, sumsq.fit(formula, data[data.key == key], **options))
    assert len(fits.table()) == 3 * len(fits.names)
    assert "3 groups" in repr(fits)


def test_groups_of_arrays():
    data = frame()
    X, effects = data[["a", "b"]].to_numpy(), data[["worker", "firm"]].to_numpy()
    fits = sumsq.fit_groups(X, data.y, by=data.key, absorb=effects)
    own = data.key == 1
    assert_is_member(fits, 1, sumsq.fit(X[own], data.y[own].to_numpy(), absorb=effects[own]))


@pytest.mark.parametrize(
    ("changes", "nobs", "reason"),
    [({"worker": np.arange(120)}, 0, "singletons"), ({"z1": 1.0}, 120, "too few instruments")],
)
def test_a_group_with_no_fit_does_not_stop_the_others(changes, nobs, reason, source_of):
    formula, good = "y ~ a | worker | p ~ z1", frame()
    bad = pd.DataFrame(panel("mixed", 5)).assign(key=-1, **changes)
    with pytest.warns(SumsqWarning, match=f"1 of 4 groups .*{reason}.*group -1"):
        fits = sumsq.fit_groups(formula, source_of(pd.concat([good, bad])), by="key")
    assert np.isnan([*fits.coef[0], *fits.se[0], *fits.p[0], fits.r2[0]]).all()
    assert fits.nobs[0] == nobs
    assert_is_member(fits, 1, sumsq.fit(formula, good[good.key == 0]))
    with pytest.raises(SumsqError, match=f"In group -1: .*{reason}"):
        fits[-1]
    with pytest.raises(SumsqError, match=reason):
        sumsq.fit_groups(formula, bad, by="key")


@pytest.mark.parametrize("rows", [1, 2, 3])
@pytest.mark.parametrize("formula", ["y ~ a + b | key", "y ~ a | p ~ z1", "y ~ a | key | p ~ z1"])
@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cluster": "firm"}])
def test_a_group_that_is_too_small(rows, formula, options):
    data = frame()
    data.loc[: rows - 1, "key"] = 9
    with pytest.warns(SumsqWarning, match="1 of 4 groups"):
        fits = sumsq.fit_groups(formula, data, by="key", **options)
    assert np.isnan(fits.se[3]).all()
    assert np.isfinite(fits.se[:3]).all()


@pytest.mark.parametrize("as_singletons", [False, True])
def test_a_group_without_the_baseline_has_no_contrasts(as_singletons, source_of):
    data = frame().assign(h=lambda d: np.where(d.t > 5, "late", "early"))
    lost = (data.key == 1) & (data.g == "u")
    if as_singletons:
        data.loc[lost, "worker"] = 1000 + np.arange(lost.sum())
    else:
        data = data[~lost]
    with pytest.warns(SumsqWarning, match="1 of 3 groups"):
        fits = sumsq.fit_groups("y ~ h + g | worker", source_of(data), by="key")
    single = sumsq.fit("y ~ h + g | worker", data[data.key == 1])
    assert_allclose(fits.coef[1], [single.coef[0], np.nan, np.nan])
    assert_array_equal(fits[1].coef, fits.coef[1])


def test_missing_cells_of_effects_and_instruments_are_counted(source_of):
    data = frame().astype({"firm": float})
    data.loc[0, "firm"] = data.loc[1, "z1"] = np.nan
    with pytest.warns(SumsqWarning, match="2 rows with a missing"):
        fits = sumsq.fit_groups("y ~ a | firm | p ~ z1", source_of(data), by="key")
    assert fits.nobs.sum() == len(data) - 2
    with pytest.raises(SumsqError, match="missing cell"):
        sumsq.fit_groups("y ~ a | firm | p ~ z1", source_of(data), by="key", missing="raise")


@pytest.mark.parametrize("formula", ["y ~ a | year", "y ~ a | p ~ z1", "y ~ a | year | p ~ z1"])
def test_each_window_is_its_own_fit(formula):
    data = frame()[:50]
    fits = sumsq.fit_rolling(formula, data, 40, order="t")
    assert np.isnan(fits.coef[:, 0]).sum() == np.isnan(fits.r2).sum() == 39
    window = data.sort_values("t")[5:45]
    assert_is_member(fits, window.index[-1], sumsq.fit(formula, window))


def test_each_response_is_its_own_fit():
    data = frame()
    data.loc[7, "p"] = np.nan
    X, effects = data[["a", "b"]], [data.worker, data.firm]
    with pytest.warns(SumsqWarning, match="missing"):
        fits = sumsq.fit(X, data[["y", "p"]], absorb=effects)
        singles = [sumsq.fit(X, data[name], absorb=effects) for name in "yp"]
    for k, single in enumerate(singles):
        assert_is_member(fits, k, single)


def test_conflicting_options_are_no_one_groups_fault():
    with pytest.raises(SumsqError, match=r"^exact=True conflicts"):
        sumsq.fit_groups("y ~ a | firm", frame(), by="key", exact=True)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ a | firm", {}), ("y ~ a | p ~ z1", {}), ("y ~ a", {"absorb": "firm"})],
)
def test_an_accumulator_refuses(formula, options):
    with pytest.raises(SumsqError, match="needs the rows a second time"):
        sumsq.Accumulator(formula, **options).update(frame())
