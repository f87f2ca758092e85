"""Every kernel at odd sizes, in every dtype and layout. CI repeats this with bounds checked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sumsq

DTYPES = ["f8", "f4", "i8", "u8", "i4", "u4", "i2", "u2", "i1", "u1", "?"]
LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "strided": lambda a: np.repeat(a, 3, axis=0)[::3],
}


def planted(rows, columns, dtype="f8"):
    """Whole numbers of full rank, a response that they give exactly, and its coefficients."""
    X = np.random.default_rng(rows).integers(0, 2 if dtype == "?" else 100, (rows, columns))
    X[: columns + 1] = np.eye(columns + 1, columns)
    coef = np.arange(1.0, columns + 2)
    return X.astype(dtype), coef[0] + X @ coef[1:], coef


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_layout(dtype, layout):
    for rows, columns in [(3, 1), (7, 2), (9, 5), (511, 3), (513, 8), (1031, 1)]:
        X, y, coef = planted(rows, columns, dtype)
        for weights in (None, LAYOUTS[layout](np.arange(1, rows + 1, dtype="i2"))):
            fit = sumsq.fit(LAYOUTS[layout](X), LAYOUTS[layout](y), weights=weights)
            assert_allclose(fit.coef, coef, rtol=1e-14)
            assert_allclose(fit.predict(LAYOUTS[layout](X)), y, rtol=1e-14)


@pytest.mark.parametrize("columns", [*range(1, 18), 30, 31, 62, 63, 64, 65, 95, 127, 129, 161])
def test_every_width(columns):
    X, y, coef = planted(1024 + columns, columns)
    assert_allclose(sumsq.fit(X, y).coef, coef, rtol=1e-14)
    assert_allclose(sumsq.fit(X, np.c_[y, 2 * y, -y]).coef, [coef, 2 * coef, -coef], rtol=1e-14)


def frame(rows, levels):
    rng = np.random.default_rng(rows)
    g, x = np.arange(rows) % levels, rng.uniform(1, 2, rows)
    return {"g": g, "x": x, "y": g + x + rng.normal(size=rows), "c": np.arange(rows) // 2}


@pytest.mark.parametrize(("rows", "levels"), [(15, 2), (77, 3), (513, 9), (1537, 37)])
def test_categories_powers_and_clusters(rows, levels):
    data = frame(rows, levels)
    fit = sumsq.fit("y ~ C(g) * x + I(1 / x^2)", data, cluster="c")
    dummies, x = np.eye(levels)[data["g"]], data["x"][:, None]
    Q = np.linalg.qr(np.c_[dummies, dummies * x, 1 / x**2])[0]
    assert_allclose(fit.residuals(), data["y"] - Q @ (Q.T @ data["y"]), atol=1e-10)


@pytest.mark.parametrize(("rows", "levels"), [(5, 1), (77, 7), (1031, 2), (1537, 17)])
def test_groups(rows, levels):
    data = frame(rows, levels)
    x, y = data["x"], data["y"]
    expected = [np.polyfit(x[g::levels], y[g::levels], 1)[::-1] for g in range(levels)]
    assert_allclose(sumsq.fit_groups("y ~ x", data, "g").coef, expected, atol=1e-10)


@pytest.mark.parametrize(("rows", "window"), [(5, 5), (31, 7), (601, 257), (1100, 513), (99, None)])
def test_windows(rows, window):
    data = frame(rows, 3)
    last = slice(-(window or rows), None)
    expected = np.polyfit(data["x"][last], data["y"][last], 1)[::-1]
    assert_allclose(sumsq.fit_rolling("y ~ x", data, window).coef[-1], expected, atol=1e-10)


def test_merged_moments():
    data, total = frame(301, 5), sumsq.Accumulator("y ~ C(g) + x")
    for rows in (slice(0, 3), slice(3, 301)):
        part = sumsq.Accumulator("y ~ C(g) + x")
        part.update({name: column[rows] for name, column in data.items()})
        total.merge(part)
    X = np.c_[np.ones(301), np.eye(5)[data["g"], 1:], data["x"]]
    assert_allclose(total.fit().coef, np.linalg.lstsq(X, data["y"])[0], atol=1e-12)
