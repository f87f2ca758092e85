"""The tests of instruments against the textbook's dense formulas, and at their edges."""

import numpy as np
import pytest
from panels import dummies, panel
from scipy import stats

import sumsq

pytestmark = pytest.mark.filterwarnings("ignore::sumsq.errors.SumsqWarning")
WHOLE_LINE = [(-np.inf, np.inf)]


def left_by(X, Y):
    return Y - X @ np.linalg.lstsq(X, Y, rcond=1e-10)[0]


def f_of_adding(given, added, y):
    both = np.column_stack([given, added])
    ranks = [np.linalg.matrix_rank(each, tol=1e-8) for each in (given, both)]
    before, after = (np.sum(left_by(each, y) ** 2) for each in (given, both))
    return (before - after) / (ranks[1] - ranks[0]) / (after / (len(y) - ranks[1]))


def dense_tests(data, instrumented, instruments, absorbed=False, weights=None):
    root = np.sqrt(np.ones(120) if weights is None else weights)[:, None]
    constant = dummies(data["worker"]) if absorbed else np.ones(120)
    W = np.column_stack([constant, data["a"]]) * root
    X, Z = (np.column_stack([data[k] for k in each]) * root for each in (instrumented, instruments))
    y, full = data["y"] * root[:, 0], np.hstack([W, Z])
    U = left_by(full, X)
    E = left_by(W, X) - U
    e = left_by(W, y - X @ np.linalg.solve(E.T @ E, E.T @ y))
    greatest = np.linalg.eigvals(np.linalg.solve(E.T @ E, U.T @ U)).real.max()
    return {
        **{
            f"First stage: {k}": f_of_adding(W, Z, x)
            for k, x in zip(instrumented, X.T, strict=True)
        },
        "Cragg-Donald": (120 - full.shape[1]) / Z.shape[1] / greatest,
        "Wu-Hausman": f_of_adding(np.hstack([W, X]), U, y),
        "Sargan": 120 * (1 - np.sum(left_by(full, e) ** 2) / (e @ e)),
        "Anderson-Rubin": f_of_adding(W, Z, y),
    }


def statistics_of(fit):
    return dict(fit.iv_tests().select("test", "statistic").iter_rows())


@pytest.fixture
def data():
    data, random = panel("mixed", 1), np.random.default_rng(5)
    data["z3"], data["noise"] = random.normal(size=(2, 120))
    data["q"] = data["z3"] + data["z2"] + random.normal(size=120)
    return data


@pytest.mark.parametrize("absorbed", [False, True])
@pytest.mark.parametrize("instrumented", [["p"], ["p", "q"]])
@pytest.mark.parametrize("weighting", [None, "weights", "y_err"])
def test_dense_formulas(data, absorbed, instrumented, weighting):
    formula = f"y ~ a {'| worker' * absorbed} | {' + '.join(instrumented)} ~ z1 + z2 + z3"
    fit = sumsq.fit(formula, data, **({weighting: "w"} if weighting else {}))
    weights = {None: None, "weights": data["w"], "y_err": data["w"] ** -2}[weighting]
    expected = dense_tests(data, instrumented, ["z1", "z2", "z3"], absorbed, weights)
    assert statistics_of(fit) == pytest.approx(expected, rel=1e-9)


def test_first_stage_residuals_that_are_collinear(data):
    data["q"] = 2 * data["p"] + data["z3"]
    fit = sumsq.fit("y ~ a | p + q ~ z1 + z2 + z3", data)
    expected = dense_tests(data, ["p", "q"], ["z1", "z2", "z3"])
    assert statistics_of(fit) == pytest.approx(expected, rel=1e-9)
    assert fit.iv_tests()["df"].to_list() == [3, 3, 3, 1, 1, 3]


def test_aliased_instruments_and_columns_change_nothing(data):
    expected = sumsq.fit("y ~ a | p ~ z1 + z2", data)
    for formula in ("y ~ a | p ~ z1 + I(z1 - a) + z2", "y ~ a + I(2 * a) | p ~ z1 + z2 + I(-z2)"):
        fit = sumsq.fit(formula, data)
        assert statistics_of(fit) == pytest.approx(statistics_of(expected), rel=1e-9)
        assert np.allclose(fit.anderson_rubin(), expected.anderson_rubin(), rtol=1e-9, atol=0)


def test_an_instrumented_column_that_the_effects_explain(data):
    fit = sumsq.fit("y ~ a | worker | c ~ z1", data | {"c": data["worker"] / 3})
    assert fit.anderson_rubin() == WHOLE_LINE
    assert np.isnan([statistics_of(fit)[k] for k in ("Cragg-Donald", "Wu-Hausman")]).all()
    assert "weak" not in repr(fit)


def test_a_perfect_first_stage(data):
    data["p"] = data["z1"] - data["z2"]
    fit = sumsq.fit("y ~ a | p ~ z1 + z2", data)
    found = statistics_of(fit)
    assert min(found["First stage: p"], found["Cragg-Donald"]) > 1e25
    assert np.isnan(found["Wu-Hausman"])
    ((low, high),) = fit.anderson_rubin()
    assert (low + high) / 2 == pytest.approx(fit["p"].coef, rel=1e-12)


def test_a_perfect_fit(data):
    data["y"] = 0.3 * data["p"] + data["a"]
    fit = sumsq.fit("y ~ a | p ~ z1 + z2", data)
    found = statistics_of(fit)
    assert np.isnan([found["Wu-Hausman"], found["Sargan"]]).all()
    assert found["Anderson-Rubin"] == pytest.approx(found["First stage: p"], rel=1e-9)
    assert fit.anderson_rubin() == [(fit["p"].coef, fit["p"].coef)]
    assert sumsq.fit("y ~ a | p ~ noise", data).anderson_rubin() == WHOLE_LINE
    without_p = sumsq.fit("y ~ a | p ~ z1 + z2", data | {"y": 0.1 + 0.3 * data["a"]})
    assert np.isnan(statistics_of(without_p)["Anderson-Rubin"])


@pytest.mark.parametrize("formula", ["y ~ a + b | p ~ z1", "y ~ a | p ~ z1 + z2"])
def test_a_first_stage_with_no_degrees_of_freedom(data, formula):
    fit = sumsq.fit(formula, {name: values[:4] for name, values in data.items()})
    assert np.isnan(list(statistics_of(fit).values())).all()
    assert fit.anderson_rubin() == WHOLE_LINE
    assert "First stage: p" in repr(fit)


@pytest.mark.parametrize(
    ("y", "p", "z"), [(1e150, 1e-140, 1), (1e-200, 1e-170, 1e200), (1, 1e200, 1e-9)]
)
def test_units_do_not_matter(data, y, p, z):
    scaled = data | {"y": data["y"] * y, "p": data["p"] * p, "z1": data["z1"] * z}
    for formula in ("y ~ a | p + q ~ z1 + z2 + z3", "y ~ a | p ~ z1 + z2"):
        fit, expected = sumsq.fit(formula, scaled), sumsq.fit(formula, data)
        assert statistics_of(fit) == pytest.approx(statistics_of(expected), rel=1e-9)
    ends = np.array(fit.anderson_rubin()) * p / y
    assert np.allclose(ends, expected.anderson_rubin(), rtol=1e-9, atol=0)


def test_the_anderson_rubin_set_holds_what_the_test_accepts():
    shapes = set()
    for seed in range(40):
        random = np.random.default_rng(seed)
        z1, z2, u, v = random.normal(size=(4, 60))
        p = (0.1, 1)[seed % 2] * z1 + u + v
        y = p + 2 * u + 2 * z2 * (seed % 8 == 1)
        found = sumsq.fit("y ~ 1 | p ~ z1 + z2", {"y": y, "p": p, "z1": z1, "z2": z2})
        found = found.anderson_rubin(0.9)

        def p_value(b, y=y, p=p, Z=(z1, z2)):
            return stats.f.sf(f_of_adding(np.ones((60, 1)), np.transpose(Z), y - b * p), 2, 57)

        ends = [end for end in np.ravel(found) if np.isfinite(end)]
        assert list(map(p_value, ends)) == pytest.approx([0.1] * len(ends), rel=1e-9)
        for b in (-1e4, -3, 0, 1, 2, 5, 1e4):
            assert any(low <= b <= high for low, high in found) == (p_value(b) > 0.1)
        shapes.add((len(found), len(ends)))
    assert shapes == {(0, 0), (1, 0), (1, 2), (2, 2)}


def test_the_set_is_for_one_column(data):
    with pytest.raises(sumsq.SumsqError, match="joint test"):
        sumsq.fit("y ~ a | p + q ~ z1 + z2", data).anderson_rubin()
