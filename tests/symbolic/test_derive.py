import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
import sympy
from oracles import BASE, HEIGHTS, Exact
from sympy import Rational

import sumsq
from sumsq import SumsqError, SumsqWarning
from sumsq.intake import inputs
from sumsq.intake.options import Options
from sumsq.symbolic import derive_design

KELVIN = {
    "c": [0.1, 0.7, 1.3, 2.2, 2.9, 3.4],
    "k": [273.25, 273.85, 274.45, 275.35, 276.05, 276.55],
    "y": BASE["y"],
}


def values(steps):
    return [Fraction(value.p, value.q) for value in steps.solution.values()]


def test_heights_by_both_routes_and_by_the_exact_fit():
    steps = sumsq.derive("son ~ father", HEIGHTS)
    assert steps.solution == {"w": Rational(964, 1875), "b": Rational(53659, 62500)}
    assert steps.loss.subs(steps.solution) == steps.least_loss == Rational(20713, 28125000)
    assert list(steps.matrix.solution) == list(steps.solution.values())
    assert steps.matrix.XtX * steps.matrix.inverse == sympy.eye(2)
    assert steps.columns == {"b": "Intercept", "w": "father"}
    assert sumsq.fit("son ~ father", HEIGHTS, exact=True).exact_coef == values(steps)


@pytest.mark.parametrize("seed", range(12))
def test_it_equals_a_row_by_row_derivation(seed):
    random = np.random.default_rng(seed)
    slopes, intercept, ridge = 1 + seed % 3, seed % 4 != 3, [0, 0.3][seed % 5 == 0]
    X, y = random.normal(size=(7, slopes)).round(2), random.normal(size=7).round(3)
    weights = random.uniform(0.5, 3, 7).round(1) if seed % 2 else None
    steps = sumsq.derive(X, y, weights=weights, intercept=intercept, ridge=ridge)

    exactly = np.frompyfunc(lambda cell: Rational(str(cell)), 1, 1)
    w = sympy.symbols(f"w1:{slopes + 1}") if slopes > 1 else (sympy.Symbol("w"),)
    b = (sympy.Symbol("b"),) * intercept
    shares = exactly([1] * 7 if weights is None else weights)
    squares = shares @ (exactly(y) - exactly(X) @ w - sum(b)) ** 2
    loss = (squares + exactly(ridge) * sum(slope**2 for slope in w)) / sum(shares)
    gradient = {each.name: loss.diff(each).expand() for each in b + w}
    solution = sympy.solve(list(gradient.values()), b + w)

    assert steps.loss == loss.expand()
    assert steps.gradient == gradient
    assert steps.equations == [sympy.Eq(partial, 0) for partial in gradient.values()]
    assert steps.solution == {each.name: value for each, value in solution.items()}
    assert list(steps.matrix.solution) == [solution[each] for each in b + w]
    assert steps.least_loss == loss.subs(solution)


def test_a_hilbert_design_returns_its_planted_coefficients():
    X = [[Fraction(1, i + j + 1) for j in range(12)] for i in range(15)]
    planted = [Fraction((-1) ** j * (j + 2), 7) for j in range(12)]
    y = list(np.array(X) @ planted)
    assert sumsq.fit(X, y, intercept=False, exact=True).exact_coef == planted
    steps = sumsq.derive(X, y, intercept=False)
    assert values(steps) == planted
    assert steps.least_loss == 0


def test_the_exact_fit_sees_a_dependence_hidden_by_rounding():
    with pytest.warns(SumsqWarning, match="'k' is aliased"):
        fit = sumsq.fit("y ~ c + k", KELVIN, exact=True)
    assert fit.exact_coef == [Fraction(4195, 2482), Fraction(2325, 1241), None]


@pytest.mark.parametrize(
    "X",
    [
        np.array([KELVIN["c"], KELVIN["k"]]).T.tolist(),
        [[0, 1]] * 3 + [[1, 0]] * 3,
        [[x, 0, 2 * x, x * x] for x in range(6)],
        np.random.default_rng(0).integers(-9, 9, (6, 8)).tolist(),
    ],
)
def test_collinear_columns_give_the_pseudo_inverses_answer(X):
    steps = sumsq.derive(X, BASE["y"])
    ones_first = sympy.Matrix([[1, *(Rational(str(cell)) for cell in row)] for row in X])
    assert list(steps.solution.values()) == list(ones_first.pinv() * sympy.Matrix(BASE["y"]))
    assert steps.matrix.inverse == (ones_first.T * ones_first).pinv()
    assert list(steps.matrix.solution) == list(steps.solution.values())
    assert values(steps) == sumsq.fit(X, BASE["y"], aliased="pinv", exact=True).exact_coef
    assert not steps.matrix.invertible
    assert "the inverse does not exist" in str(steps)
    assert "rounding" not in str(steps)


@pytest.mark.parametrize("seed", range(4))
def test_columns_collinear_within_rounding_are_treated_as_fit_treats_them(seed):
    a, c, y = np.random.default_rng(seed).normal(size=(3, 9))
    X = np.column_stack([a, a * 1.8 + 32, c, a / 3 - c / 7])
    steps, fit = sumsq.derive(X, y), sumsq.fit(X, y, aliased="pinv", exact=True)
    assert values(steps) == fit.exact_coef
    assert list(steps.matrix.solution) == list(steps.solution.values())
    assert all(partial.subs(steps.solution) == 0 for partial in steps.gradient.values())
    assert float(steps.least_loss) == pytest.approx(fit.mse, rel=1e-13)
    assert "within the rounding" in " ".join(str(steps).split())


def test_nothing_but_zeros():
    steps = sumsq.derive([0, 0], [1, 3], intercept=False)
    assert (steps.solution, steps.least_loss) == ({"w": 0}, 5)
    assert "x1 is 0 in every row" in str(steps)


def test_categories_and_offsets():
    steps = sumsq.derive("y ~ g + offset(x)", BASE | {"g": list("aabbcc")})
    indicators = np.repeat(np.eye(3, dtype=int), 2, axis=0)[:, 1:]
    assert values(steps) == list(Exact(indicators, np.subtract(BASE["y"], BASE["x"])).coef)
    assert steps.columns == {"b": "Intercept", "w1": "g[b]", "w2": "g[c]"}


def test_missing_rows_are_dropped_with_a_warning():
    data = BASE | {"y": [2, 3, None, 4, 7, 9]}
    with pytest.warns(SumsqWarning, match="1 row with a missing cell"):
        steps = sumsq.derive(formula="y ~ x", data=data)
    assert values(steps) == [Fraction(8, 43), Fraction(115, 86)]
    with pytest.raises(SumsqError, match="missing cell in row 2"):
        sumsq.derive("y ~ x", data, missing="raise")


def test_what_a_file_reader_skips_is_passed_on(tmp_path):
    path = tmp_path / "sales.csv"
    path.write_text("item,x,y\na,1,2\nb,2,3\nc,4,9\nTotal,7,14\n")
    with pytest.warns(SumsqWarning, match="(?i)total"):
        assert values(sumsq.derive("y ~ x", path)) == list(Exact([1, 2, 4], [2, 3, 9]).coef)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HC1"}, "does not take cov="),
        ({"weight": "x"}, "Did you mean 'weights'"),
        ({"ridge": -1}, "ridge must be"),
        ({"intercept": False}, "applies to X, y"),
    ],
)
@pytest.mark.parametrize("model", ["y ~ x", "y = a*x + b"])
def test_wrong_options_are_refused(model, options, message):
    with pytest.raises(SumsqError, match=message):
        sumsq.derive(model, BASE, **options)


def test_the_limit_on_unknowns():
    X = np.random.default_rng(0).integers(0, 9, (40, 30))
    assert len(sumsq.derive(X, np.arange(40), intercept=False).solution) == 30
    with pytest.raises(SumsqError, match=r"up to 30 unknowns.* 31"):
        sumsq.derive(X, np.arange(40))
    with pytest.raises(SumsqError, match="up to 30 unknowns"):
        sumsq.derive("y = " + " + ".join(f"a{k}*x" for k in range(5000)), BASE)


@pytest.mark.parametrize("keyword", ["weights", "y_err"])
def test_a_fits_own_design_is_read_again_exactly(keyword):
    given = np.array([0.1, 0.2, 0.5, 1, 2, 4])
    X, y = np.array(KELVIN["c"]), np.array(BASE["y"])
    design = inputs.single_design(X, y, Options.of({keyword: given}))
    weights = [Fraction(str(cell)) ** (1 if keyword == "weights" else -2) for cell in given]
    right = Exact([Fraction(str(cell)) for cell in X], y, weights, ridge=Fraction(1, 3))
    assert values(derive_design(design, Fraction(1, 3))) == list(right.coef)


def test_it_pickles():
    steps = sumsq.derive("y ~ x", BASE)
    assert str(pickle.loads(pickle.dumps(steps))) == str(steps)


def test_it_needs_no_numba():
    script = (
        f"import sys, sumsq; str(sumsq.derive('son ~ father', {str(HEIGHTS)!r}));"
        "sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
