import numpy as np
import pandas as pd
import pytest
from oracles import BASE, HEIGHTS, Exact, digits

from sumsq import SumsqError
from sumsq.textbook import LinearRegression

X, Y = np.random.default_rng(0).normal(size=(9, 3)), np.arange(9.0)


@pytest.mark.parametrize("method", ["pinv", "inv"])
def test_heights(method):
    model = LinearRegression(*np.loadtxt(HEIGHTS, delimiter=",", skiprows=1).T)
    w, b = model.train(method=method)
    assert (w.shape, type(b)) == ((1,), float)
    assert digits([*w, b], [964 / 1875, 53659 / 62500]) > 14.5
    assert model.predict([2]) == model.predict(2) == pytest.approx(2 * w[0] + b)
    assert model.predict([1, 2]).shape == (2,)


def test_shapes_and_values():
    model, right = LinearRegression(X.tolist(), Y[:, None]), Exact(X, Y)
    model.train()
    assert digits([model.b, *model.w], right.coef) > 14
    assert model.predict(X) == pytest.approx(X @ model.w + model.b)
    assert model.predict(X[:1]).shape == (1,)
    assert isinstance(model.predict(X[0]), float)
    X1, y, w, b = model.get()
    assert (right.X == X1).all() and (y == Y).all() and w is model.w and b == model.b


def test_a_frames_columns_match_by_name():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = LinearRegression(frame, pd.Series(Y))
    model.train()
    assert model.predict(frame[list("cab")]) == pytest.approx(X @ model.w + model.b)
    assert model.predict(frame.iloc[0]) == pytest.approx(X[0] @ model.w + model.b)


def test_a_singular_matrix_has_only_a_pseudo_inverse():
    model = LinearRegression([[0, 1]] * 3 + [[1, 0]] * 3, BASE["y"])
    with pytest.raises(SumsqError, match=r"singular.*'x2'"):
        model.train(method="inv")
    w, b = model.train()
    assert [b, *w] == pytest.approx([10 / 3, 10 / 3, 0])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: LinearRegression(X, Y).predict(X), r"Call train\(\)"),
        (lambda: LinearRegression(X, Y).get(), r"Call train\(\)"),
        (lambda: LinearRegression(X, Y).train("qr"), "'pinv', 'inv'"),
        (lambda: LinearRegression(X, Y[1:]).train(), "9 rows, but y has 8"),
        (lambda: LinearRegression(X, X).train(), r"shape \(9, 3\)"),
        (lambda: LinearRegression(X[None], Y).train(), "3 dimensions"),
        (lambda: LinearRegression(list("aabbcc"), BASE["y"]).train(), "must hold numbers"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(SumsqError, match=message):
        mistake()


@pytest.mark.parametrize("row", [[1, 2], [[1, 2]], 1])
def test_a_row_of_the_wrong_length_is_refused(row):
    model = LinearRegression(X, Y)
    model.train()
    with pytest.raises(SumsqError, match="needs 3"):
        model.predict(row)
