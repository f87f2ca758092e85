"""A drop-in for scikit-learn's LinearRegression."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from sumsq import api, limits
from sumsq.covariance.classical import NoErrors
from sumsq.design.plan import too_wide
from sumsq.errors import SumsqError, missing_extra, quiet, warn
from sumsq.estimators.elastic_net import ElasticNet
from sumsq.fitting import pipeline, problems
from sumsq.fitting.one_pass import Totals
from sumsq.forks import require_polars
from sumsq.intake import inputs
from sumsq.intake.options import Options
from sumsq.linalg import PROMISED_DIGITS
from sumsq.results.fit import Fit
from sumsq.sources.libraries import is_a

try:
    from scipy import sparse
    from sklearn import linear_model
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.validation import _check_sample_weight, check_array, validate_data
except ImportError as error:
    raise ImportError(missing_extra("sklearn", "sumsq.sklearn")) from error

_DENSE_CELLS = 2 * 10**7  # a sparse matrix up to this size is made dense
_WIDE = 300  # with more columns than this and than rows, a Gram matrix is the wrong tool
_LEARNED = ("singular_", "rank_", "_first", "_rows", "_totals")  # what not every solver sets


class LinearRegression(linear_model.LinearRegression):
    """Least squares to 14 digits, with scikit-learn's parameters and attributes.

    `result_` holds the sumsq `Fit`, or `Fits` for several targets (after `partial_fit`, a list of
    `Fit`). It is None where SciPy's solvers do the work: for large sparse matrices, and with fewer
    rows than columns if those are over 300 or `positive=True`. `tol` applies only there. For
    float32 X the learned attributes are float32, and `result_` keeps all digits.
    """

    result_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "LinearRegression":
        return self._attempt(self._fit, X, y, sample_weight)

    @available_if(lambda self: not self.positive)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> "LinearRegression":
        """Add a batch to the rows seen so far, and solve again."""
        return self._attempt(self._add, X, y, sample_weight)

    def _attempt(
        self, learn: Callable[..., None], X: Any, y: Any, weights: Any
    ) -> "LinearRegression":
        """A call that fails leaves the estimator as it was."""
        before = self.__dict__.copy()
        try:
            learn(X, y, weights)
        except BaseException as error:
            self.__dict__ = before
            if isinstance(error, SumsqError):
                _refuse_gaps(X=X, y=y)
            raise
        return self

    def _forget(self) -> None:
        for name in _LEARNED:
            self.__dict__.pop(name, None)

    def _fit(self, X: Any, y: Any, weights: Any) -> None:
        self._forget()
        X, y, options = self._checked(X, y, weights, reset=True)
        rows, columns = X.shape
        wide = columns > (rows if self.positive else max(rows, _WIDE))
        large = sparse.issparse(X) and (self.positive or rows * columns > _DENSE_CELLS)
        if not (wide or large or columns >= limits.DESIGN_COLUMNS):
            self._solve(X, y, options)
            return
        names = self.__dict__.get("feature_names_in_")
        super().fit(X, y, options.weights)
        self.result_ = None
        if names is not None:  # X may be an array by now
            self.feature_names_in_ = names

    def _solve(self, X: Any, y: np.ndarray, options: Options) -> None:
        named = self._named(X)
        if y.ndim == 1 or y.shape[1] == 1:
            design = inputs.single_design(named, y, options)
            self._totals = [totals := Totals.of(design)]
            problems.require_rows(totals.moments, design)
            spec = totals.spec()
            problem = design.problem(spec, totals.moments, options.aliasing)
            fit = pipeline.fit_problem(spec, problem, design, self._constrained(options))
            if self._is_slack(fit.coef):
                fit = pipeline.fit_problem(spec, problem, design, options)
            self._learn(fit, fit, fit.coef, X, y)
        else:
            with quiet():
                fits = api.fit_responses(named, y, self._constrained(options))
                if self._is_slack(fits.coef):
                    fits = api.fit_responses(named, y, options)
            self._learn(fits, fits[0], fits.coef, X, y)
        if self.positive and not self._first.factorization.has_factors:
            del self.rank_  # scikit-learn has none either

    def _constrained(self, options: Options) -> Options:
        if not self.positive:
            return options
        return options._replace(estimator=ElasticNet(positive=True), cov=NoErrors())

    def _is_slack(self, coef: np.ndarray) -> bool:
        """If positive=True binds nowhere, the plain fit is the same and has standard errors."""
        return bool(self.positive and (coef[..., int(self.fit_intercept) :] > 0).all())

    def _add(self, X: Any, y: Any, weights: Any) -> None:
        fresh = not hasattr(self, "coef_")
        X, y, options = self._checked(X, y, weights, reset=fresh)
        if (columns := X.shape[1] + self.fit_intercept) > limits.DESIGN_COLUMNS:
            raise too_wide(columns, {})  # before a sparse matrix is made dense
        targets, named = y.reshape(len(y), -1).T, self._named(X)
        if not fresh:
            self._require_alike(len(targets))
        totals = [Totals.of(inputs.single_design(named, target, options)) for target in targets]
        self._totals = totals if fresh else list(map(Totals.merged, self._totals, totals))
        with quiet():
            fits = [each.fit(options) for each in self._totals]
        if (digits := min(fit.digits for fit in fits)) < PROMISED_DIGITS:
            warn(
                f"partial_fit vouches for {digits} digits on this data. "
                "fit keeps 14, by reading it again."
            )
        self.__dict__.pop("singular_", None)
        coef = np.array([fit.coef for fit in fits])
        self._learn(fits if fits[1:] else fits[0], fits[0], coef, X, y)

    def _require_alike(self, targets: int) -> None:
        if not hasattr(self, "_totals"):
            raise SumsqError(
                "partial_fit can go on from fit only for one target and sumsq's own solver. "
                "Use partial_fit from the first batch."
            )
        if targets != len(self._totals):
            raise SumsqError(
                f"y has {targets} targets, but earlier batches had {len(self._totals)}. "
                "Keep them alike."
            )
        if self.fit_intercept != self._first.spec.formula.intercept:
            raise SumsqError("fit_intercept has changed between batches. Call fit to start afresh.")

    def _checked(
        self, X: Any, y: Any, weights: Any, reset: bool
    ) -> tuple[Any, np.ndarray, Options]:
        """scikit-learn's checks, where needed. The kernel itself finds NaN and infinity."""
        usual = type(self.fit_intercept) is type(self.copy_X) is type(self.positive) is bool
        if not (usual and self.n_jobs is None and self.tol == 1e-6):
            self._validate_params()
        if is_a(X, "polars", "DataFrame") or is_a(y, "polars", "DataFrame"):
            require_polars()
        if is_a(y, "pandas", "Series", "DataFrame") or is_a(y, "polars", "Series", "DataFrame"):
            y = y.to_numpy()
        plain_y = type(y) is np.ndarray and y.dtype.kind in "fi" and 0 < y.ndim < 3 and y.size
        plain_X = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fi" and X.size
        if plain_y and plain_X and len(X) == len(y) and reset:
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = X.shape[1]
        elif plain_y and _is_numeric_frame(X) and len(X) == len(y):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X, y = validate_data(
                self, X, y, reset=reset, accept_sparse=["csr", "csc", "coo"], y_numeric=True,
                multi_output=True, ensure_all_finite=False,
            )  # fmt: skip
        if weights is not None:
            weights = _check_sample_weight(weights, X, dtype=np.float64, ensure_non_negative=True)
        threads = self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
        options = Options(
            weights, intercept=bool(self.fit_intercept), aliased="pinv", missing="raise",
            threads=threads, free_intercept=True,
        )  # fmt: skip
        return X, y.toarray() if sparse.issparse(y) else y, options

    def _named(self, X: Any) -> Any:
        """Dense columns, under the names that the estimator has learned."""
        names = self.__dict__.get("feature_names_in_")
        if names is not None and _is_numeric_frame(X):
            return X
        X = X if type(X) is np.ndarray else X.toarray() if sparse.issparse(X) else np.asarray(X)
        return X if names is None else dict(zip(names, X.T, strict=True))

    def _learn(self, result: Any, first: Fit, coef: np.ndarray, X: Any, y: np.ndarray) -> None:
        intercept, dtype = int(self.fit_intercept), np.float32 if _is_float32(X) else np.float64
        coef = coef.reshape((-1,) if y.ndim == 1 else (-1, coef.shape[-1]))
        self.coef_ = coef[..., intercept:].astype(dtype)
        self.intercept_ = coef.T[0].astype(dtype) if intercept else 0.0
        self.result_, self._first, self.rank_ = result, first, first.rank - intercept
        self._rows = max(X.shape[0], first.nobs)  # scikit-learn counts those of weight 0 too

    @cached_property
    def singular_(self) -> np.ndarray:
        """The singular values of X, centred and weighted, from the fit's triangular factor."""
        if "rank_" not in self.__dict__ or "_first" not in self.__dict__:
            raise AttributeError("singular_ is known only after a fit of dense least squares.")
        values = self._first.factorization.singular_values()
        values = np.pad(values, (0, min(self._rows, self.n_features_in_) - len(values)))
        return values.astype(self.coef_.dtype)


def _is_numeric_frame(X: Any) -> bool:
    if is_a(X, "pandas", "DataFrame"):
        return (
            X.size > 0 and X.columns.is_unique and all(dtype.kind in "fiub" for dtype in X.dtypes)
        )
    return (
        is_a(X, "polars", "DataFrame")
        and not X.is_empty()
        and all(d.is_numeric() for d in X.dtypes)
    )


def _is_float32(X: Any) -> bool:
    """Whether scikit-learn would compute in float32, as it does if no column needs more."""
    if hasattr(X, "dtype"):
        return bool(X.dtype == np.float32)
    return {str(dtype).lower() for dtype in X.dtypes} - {"bool", "boolean"} == {"float32"}


def _refuse_gaps(**given: Any) -> None:
    """Name a cell that is not finite in scikit-learn's words: here there is no missing= option."""
    for name, values in given.items():
        cells = check_array(values, accept_sparse="csr", ensure_2d=False, ensure_all_finite=False)
        for place in _not_finite(cells)[:1].tolist():
            kind = "NaN" if np.isnan(cells[*place]) else "infinity"
            column = f", column {_column_name(values, place[1])!r}" if place[1:] else ""
            raise SumsqError(
                f"Input {name} contains {kind}, first in row {place[0]}{column}. "
                "Impute the cell, or drop the row."
            ) from None


def _not_finite(cells: Any) -> np.ndarray:
    if not sparse.issparse(cells):
        return np.argwhere(~np.isfinite(cells))
    stored = cells.tocoo()
    return np.column_stack([stored.row, stored.col])[~np.isfinite(stored.data)]


def _column_name(values: Any, place: int) -> object:
    return list(values.columns)[place] if hasattr(values, "columns") else place
