"""The other tools. Coefficients come with the intercept first."""

import numpy as np
import polars as pl
import polars_ds
import pyfixest
import statsmodels.api as sm
from samples import frame_of
from sklearn import linear_model

try:
    from sklearnex.linear_model import LinearRegression as Intelex
except ImportError:  # it exists only for x86-64
    Intelex = None


def _estimator(kind, X, y, weights=None):
    model = kind().fit(X, y, weights)
    return np.r_[model.intercept_, model.coef_]


def polars_ds_fit(frame, names, **options):
    fitted = frame.select(polars_ds.lin_reg(*names, target="y", add_bias=True, **options))
    coef = (fitted.collect() if isinstance(fitted, pl.LazyFrame) else fitted).item()
    return np.nan if coef is None else np.roll(coef.to_numpy(), 1)


def statsmodels_fit(X, y):
    result = sm.OLS(y, X).fit()
    return result.params, result.bse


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


def pyfixest_errors(formula, frame, vcov="iid", **options):
    lean = {"lean": True, "copy_data": False, "store_data": False}
    return lambda: pyfixest.feols(formula, frame, vcov=vcov, **(lean | options)).se()


def fixest_errors(r, formula, vcov="'iid'"):
    """On the frame that was last sent to R."""
    return r.job(f"se(feols({formula}, d, vcov = {vcov}))")
