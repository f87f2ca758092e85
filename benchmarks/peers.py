"""The other tools. Each returns coefficients with the intercept first."""

import numpy as np
import polars as pl
import polars_ds
import statsmodels.api as sm
from sklearn import linear_model

try:
    from sklearnex.linear_model import LinearRegression as Intelex
except ImportError:  # it exists only for x86-64
    Intelex = None


def _estimator(kind, X, y, weights=None):
    model = kind().fit(X, y, weights)
    return np.r_[model.intercept_, model.coef_]


def polars_ds_fit(frame, names, **options):
    coef = frame.select(polars_ds.lin_reg(*names, target="y", add_bias=True, **options)).item()
    return np.nan if coef is None else np.roll(coef.to_numpy(), 1)


def statsmodels_fit(X, y):
    result = sm.OLS(y, X).fit()
    return result.params, result.bse


def frame_of(X, y):
    return pl.DataFrame({f"x{j + 1}": column.copy() for j, column in enumerate(X.T)} | {"y": y})


def fastest(X, y):
    """The two quickest tools, each given the data in the form it likes best."""
    frame = frame_of(X, y)
    peers = {"polars-ds": lambda: polars_ds_fit(frame, frame.columns[:-1])}
    return peers | ({"sklearnex": lambda: _estimator(Intelex, X, y)} if Intelex else {})


def usual(X, y):
    design = np.column_stack([np.ones(len(y)), X])
    return {
        "NumPy": lambda: np.linalg.lstsq(design, y)[0],
        "scikit-learn": lambda: _estimator(linear_model.LinearRegression, X, y),
        "statsmodels": lambda: statsmodels_fit(design, y)[0],
    }
