"""The unknowns as SymPy users meet them, and the picture of a derivation."""

import pickle

import numpy as np
import pytest
import sympy
from oracles import BASE, HEIGHTS

import sumsq


def test_any_symbol_of_the_name_is_a_key():
    steps = sumsq.derive("son ~ father", HEIGHTS)
    w = sympy.Symbol("w", real=True)
    assert steps.solution[w] == steps.solution.get(w) == sympy.Rational(964, 1875)
    assert w in steps.solution and sympy.Symbol("z") not in steps.solution
    assert steps.loss.diff(steps.unknowns[w]) == steps.gradient[w] != 0


def test_the_solution_and_the_matrices_typeset():
    steps = sumsq.derive("son ~ father", HEIGHTS)
    assert r"\frac{964}{1875}" in steps.solution._repr_latex_()
    assert "<span>964</span><span>1875</span>" in steps.solution._repr_html_()
    assert steps.matrix._repr_html_().count('class="grid"') == 4
    assert r"\begin{array}" in steps.matrix._repr_latex_()


@pytest.mark.parametrize(
    ("formula", "unknowns"),
    [
        ("y ~ x", ["b", "w"]),
        ("y ~ log(w)", ["b", "m"]),
        ("b ~ w", ["c", "m"]),
        ("y ~ b + w1", ["c", "m1", "m2"]),
    ],
)
def test_no_unknown_is_named_as_a_column_of_the_model(formula, unknowns):
    data = BASE | {"w": BASE["x"], "w1": BASE["x"], "b": [3, 1, 4, 1, 5, 9]}
    assert list(sumsq.derive(formula, data).solution) == unknowns


def drawn_line(figure):
    return max((line.get_xydata() for line in figure.axes[0].lines), key=len).T


@pytest.mark.parametrize(("model", "ridge"), [("y ~ x", 0), ("y = w*x + b", 0), ("y ~ x", 3)])
def test_the_plot_draws_the_solution(model, ridge):
    steps = sumsq.derive(model, BASE, ridge=ridge)
    x, y = drawn_line(steps.plot())
    np.testing.assert_allclose(y, float(steps.solution["w"]) * x + float(steps.solution["b"]))
    with pytest.raises(sumsq.SumsqError, match="Derive it again"):
        pickle.loads(pickle.dumps(steps)).plot()


def test_the_textbook_model_draws_its_line():
    model = sumsq.textbook.LinearRegression(BASE["x"], BASE["y"])
    with pytest.raises(sumsq.SumsqError, match="train"):
        model.plot()
    w, b = model.train()
    x, y = drawn_line(model.plot())
    np.testing.assert_allclose(y, w[0] * x + b)


def test_a_notebook_typesets_the_gradient():
    gradient = sumsq.derive("y ~ x", {"x": [0, 1, 2], "y": [1, 2, 4]}).gradient
    assert gradient._repr_html_().count("∂") == gradient._repr_latex_().count(r"\partial") == 4
    assert "14" in gradient._repr_latex_()  # ∂L/∂b = 2b + 2w − 14/3
    assert pickle.loads(pickle.dumps(gradient)) == gradient
