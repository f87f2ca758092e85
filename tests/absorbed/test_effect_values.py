"""The values of absorbed effects and the predictions they give, against the dummies."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from flint import fmpq_mat
from numpy.testing import assert_allclose, assert_array_equal
from oracles import fractions
from panels import GRAPHS, _fractions, _matrix, panel

import sumsq
from sumsq import SumsqError, SumsqWarning

# Each effect's columns, and its slope.
EFFECTS = {
    "firm": [(["firm"], None)],
    "worker + firm": [(["worker"], None), (["firm"], None)],
    "year + firm + worker": [(["year"], None), (["firm"], None), (["worker"], None)],
    "firm^year + group": [(["firm", "year"], None), (["group"], None)],
    "worker[t]": [(["worker"], "t")],
    "worker + firm[t]": [(["worker"], None), (["firm"], "t")],
    "group[t] + firm[t]": [(["group"], "t"), (["firm"], "t")],
}


def design(rows, fitted, predictors, effects):
    """The columns of the regression on dummies, for the levels that `fitted` has."""
    columns = [rows[name].to_numpy() for name in predictors]
    for names, slope in EFFECTS[effects]:
        for level in fitted[names].drop_duplicates().to_numpy():
            dummy = (rows[names].to_numpy() == level).all(axis=1).astype(int)
            columns += [dummy, dummy * rows[slope].to_numpy()] if slope else [dummy]
    return np.column_stack(list(map(fractions, columns)))


def exact_predictions(data, new, predictors, effects):
    """NaN for a row outside the span of the fitted ones."""
    X, rows = (design(each, data, predictors, effects) for each in (data, new))
    reduced, rank = _matrix(X).rref()
    basis = reduced.tolist()[:rank]
    kept = [next(j for j, cell in enumerate(row) if cell) for row in basis]
    own, chosen = _matrix(X[:, kept]), _matrix(rows[:, kept])
    coef = (own.transpose() * own).solve(own.transpose() * _matrix(data[["y"]].to_numpy()))
    is_estimable = (_fractions(chosen * fmpq_mat(basis)) == rows).all(axis=1)
    return np.where(is_estimable, _fractions(chosen * coef)[:, 0].astype(float), np.nan)


def assert_predicts(fit, data, new, predictors, effects):
    expected = exact_predictions(data, new, predictors, effects)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_allclose(fit.predict(new, unseen="nan"), expected, rtol=1e-9)
    is_lost = np.isnan(expected)
    for names, _ in EFFECTS[effects]:  # a new combination is NaN with no warning
        is_lost &= pd.MultiIndex.from_frame(new[names]).isin(pd.MultiIndex.from_frame(data[names]))
    assert any("not estimable" in str(w.message) for w in caught) == is_lost.any()
    return expected


def shuffled(data, names):
    """Some fitted rows, and then others whose values in these columns are of different rows."""
    random = np.random.default_rng(0)
    return pd.concat([data[:20], data.assign(**{n: random.permutation(data[n]) for n in names})])


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("origin", [0, 1_700_000_000])
def test_predictions_are_exact_or_nan(graph, effects, origin):
    data = pd.DataFrame(panel(graph, 1))
    data["t"] = origin + np.where(data.worker < 3, 7, (data.t * 50).astype(int))  # some undecided
    data["b"] += origin
    fit = sumsq.fit(f"y ~ a + b | {effects}", data, singletons="keep")
    assert_predicts(fit, data, shuffled(data, ["a", "firm", "t"]), ["a", "b"], effects)


@pytest.mark.parametrize("effects", ["firm", "worker + firm", "worker + firm[t]"])
@pytest.mark.parametrize("origin", [0, 1_700_000_000])
def test_a_row_that_breaks_an_aliased_pattern(effects, origin):
    data = pd.DataFrame(panel("chain", 1))
    data = data.assign(size=origin + data.firm**2, c=lambda d: 3 * d.group + d.firm)
    predictors = ["size", "a", "group", "c"]
    with pytest.warns(SumsqWarning, match="aliased"):
        fit = sumsq.fit(f"y ~ {' + '.join(predictors)} | {effects}", data)
    new = pd.concat([data, data.assign(size=data["size"] + 1), data.assign(c=data.c - 1)])
    new = pd.concat([new, data.assign(group=data.group + 1, c=data.c + 3, a=0.5)])
    expected = assert_predicts(fit, data, new, predictors, effects)
    assert np.isnan(expected).reshape(4, -1).mean(axis=1).tolist() == [0, 1, 1, 0]


def test_rounding_does_not_break_an_aliased_pattern():
    data = pd.DataFrame(panel("chain", 1))
    with pytest.warns(SumsqWarning, match="aliased"):
        fit = sumsq.fit("y ~ effects + a | worker + firm", data)
    assert_allclose(fit.predict(data), fit.fitted(), rtol=1e-10)


def test_unseen_missing_and_singleton_levels():
    data = pd.DataFrame(panel("mixed", 1))
    data.loc[0, "firm"] = 50
    fit, new = sumsq.fit("y ~ a | firm + year", data), data[1:3]
    with pytest.raises(SumsqError, match="'firm' has the level 77 in row 1"):
        fit.predict(new.assign(firm=[1, 77]))
    assert np.isnan(fit.predict(new.assign(firm=[1, 77]), unseen="nan")).tolist() == [False, True]
    assert np.isnan(fit.predict(new.assign(firm=[1, None]))).tolist() == [False, True]
    assert np.isnan(fit.predict(new.assign(firm=None))).all()
    assert fit.predict(new[:0]).shape == (0,)
    with pytest.warns(SumsqWarning, match="NaN for 1 row.*singleton"):
        assert np.isnan(fit.predict(data[:2])).tolist() == [True, False]
    with pytest.raises(SumsqError, match="no column 'year'"):
        fit.predict(new.drop(columns="year"))
    with pytest.raises(SumsqError, match="interval"):
        fit.predict(new, "confidence")


@pytest.mark.parametrize("effects", [e for e in EFFECTS if "^" not in e])
@pytest.mark.parametrize("graph", GRAPHS)
def test_the_values_add_up_to_the_fitted_ones(effects, graph):
    data = pd.DataFrame(panel(graph, 1))
    fit = sumsq.fit(f"y ~ a | {effects} | p ~ z1 + z2", data, weights="w", singletons="keep")
    values = fit.effects().set_index(["effect", "level"]).value
    total = data[fit.names].to_numpy() @ fit.coef
    for (name,), slope in EFFECTS[effects]:
        total += values[name][data[name]].to_numpy()
        if slope:
            total += values[f"{name}[{slope}]"][data[name]].to_numpy() * data[slope].to_numpy()
    assert_allclose(total, fit.fitted(), atol=1e-9)


def test_each_component_has_a_reference_level():
    data = pd.DataFrame(panel("disconnected", 1))
    table = sumsq.fit("y ~ a | worker + firm + year", data).effects()
    zeros = table[table.value.abs() < 1e-25]
    assert zeros[["effect", "level"]].to_numpy().tolist() == [
        ["firm", 0], ["firm", 4], ["firm", 8], ["year", 2000],
    ]  # fmt: skip


@pytest.mark.parametrize("effects", ["worker + firm", "year + firm + worker", "firm^year + group"])
def test_the_values_do_not_depend_on_the_order_of_the_rows(effects):
    data = pd.DataFrame(panel("disconnected", 1))
    data["firm"] = "f" + data.firm.astype(str)
    expected = sumsq.fit(f"y ~ a | {effects}", data).effects()
    backwards = data[::-1].reset_index(drop=True)
    for source in (backwards, dd.from_pandas(backwards, npartitions=4)):
        table = sumsq.fit(f"y ~ a | {effects}", source).effects()
        assert list(table["level"]) == list(expected.level)
        assert_allclose(table["value"], expected.value, atol=1e-10)


def test_booleans_among_other_levels_keep_their_names():
    data = pd.DataFrame(panel("mixed", 1)).assign(late=lambda d: d.t > 5)
    levels = sumsq.fit("y ~ a | late + year", data).effects().level
    assert list(levels[:3]) == ["False", "True", "2000"]


def test_levels_that_no_integer_column_holds():
    data = panel("mixed", 1)
    data["firm"] = data["firm"].astype(np.uint64) + np.uint64(2**63)
    table = sumsq.fit("y ~ a | firm + year", pa.table(data)).effects()
    assert table["level"].to_pylist()[:2] == [str(2**63), str(2**63 + 1)]


@pytest.mark.parametrize("formula", ["y ~ a | worker + firm[t]", "y ~ a | firm | p ~ z1"])
@pytest.mark.parametrize("name", ["y", "a", "firm"])
def test_changed_data_is_noticed(formula, name):
    data = pd.DataFrame(panel("mixed", 1))
    fit, changed = sumsq.fit(formula, data), data.copy()
    changed.loc[5, name] += 1
    assert_array_equal(fit.residuals(data), fit.residuals())
    for rows in (changed, data[1:]):
        for method in (fit.residuals, fit.fitted):
            with pytest.raises(SumsqError, match="changed"):
                method(rows)
