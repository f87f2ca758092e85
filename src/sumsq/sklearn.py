"""A drop-in for scikit-learn's LinearRegression."""

from functools import cached_property
from typing import Any

import numpy as np

from sumsq import api, limits
from sumsq.design.design import Design
from sumsq.errors import SumsqError, missing_extra, quiet, warn
from sumsq.fitting.pipeline import assemble, solve_design
from sumsq.fitting.result import Fit
from sumsq.fitting.totals import Totals
from sumsq.intake import inputs
from sumsq.intake.options import Options
from sumsq.sources.purpose import is_a

try:
    from scipy import sparse
    from sklearn import linear_model
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.validation import _check_sample_weight, check_array, validate_data
except ImportError as error:
    raise ImportError(missing_extra("sklearn", "sumsq.sklearn")) from error

_DENSE_CELLS = 2 * 10**7  # a sparse matrix up to this size is made dense
_WIDE = 300  # with more columns than this and than rows, a Gram matrix is the wrong tool
_LEARNED = ("singular_", "rank_", "_first", "_totals")


class LinearRegression(linear_model.LinearRegression):
    """Least squares to 14 digits, with scikit-learn's parameters and attributes.

    `result_` holds the sumsq `Fit`, or `Fits` for several targets (after `partial_fit`, a list of
    `Fit`). It is None where SciPy's solvers do the work: for `positive=True`, for large sparse
    matrices, and for more than 300 columns with fewer rows than columns. `tol` applies only there.
    """

    result_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "LinearRegression":
        for name in _LEARNED:
            self.__dict__.pop(name, None)
        X, y, options = self._checked(X, y, sample_weight, reset=True)
        rows, columns = X.shape
        too_wide = columns > max(rows, _WIDE) or columns >= limits.DESIGN_COLUMNS
        if self.positive or too_wide or (sparse.issparse(X) and rows * columns > _DENSE_CELLS):
            names = self.__dict__.get("feature_names_in_")
            super().fit(X, y, options.weights)
            vars(self).update({} if names is None else {"feature_names_in_": names}, result_=None)
            return self
        X = self._named(X)
        try:
            if y.ndim == 1 or y.shape[1] == 1:
                design = _design(X, y, options)
                self._totals = [totals := Totals.of(design)]
                solved = solve_design(design, options, moments=totals.moments)
                result = assemble(*solved, design, options)
                self._learn(result, result, result.coef, y.ndim)
            else:
                with quiet():
                    result = api.fit_with(X, y, options)
                self._learn(result, result[0], result.coef, y.ndim)
        except SumsqError as error:
            raise _in_its_words(error) from None
        return self

    @available_if(lambda self: not self.positive)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> "LinearRegression":
        """Add a batch to the rows seen so far, and solve again."""
        fresh = not hasattr(self, "coef_")
        X, y, options = self._checked(X, y, sample_weight, reset=fresh)
        targets = y.reshape(len(y), -1).T
        if not fresh and not hasattr(self, "_totals"):
            raise SumsqError(
                "partial_fit can go on from fit only for one target and sumsq's own solver. "
                "Use partial_fit from the first batch."
            )
        if not fresh and len(targets) != len(self._totals):
            raise SumsqError(
                f"y has {len(targets)} targets, but earlier batches had {len(self._totals)}. "
                "Keep them alike."
            )
        X = self._named(X)
        try:
            totals = [Totals.of(_design(X, target, options)) for target in targets]
        except SumsqError as error:
            raise _in_its_words(error) from None
        totals = totals if fresh else list(map(Totals.merged, self._totals, totals))
        with quiet():
            fits = [each.fit(options) for each in totals]
        if (digits := min(fit.digits for fit in fits)) < 14:
            warn(
                f"partial_fit vouches for {digits} digits on this data. fit keeps 14, by reading it again."
            )
        self.__dict__.pop("singular_", None)
        self._totals = totals
        self._learn(
            fits if fits[1:] else fits[0], fits[0], np.array([fit.coef for fit in fits]), y.ndim
        )
        return self

    def _checked(
        self, X: Any, y: Any, weights: Any, reset: bool
    ) -> tuple[Any, np.ndarray, Options]:
        """scikit-learn's checks, where needed. The kernel itself finds NaN and infinity."""
        usual = type(self.fit_intercept) is type(self.copy_X) is type(self.positive) is bool
        if not (usual and self.n_jobs is None and vars(self).get("tol", 1e-6) == 1e-6):
            self._validate_params()
        plain_y = type(y) is np.ndarray and y.dtype.kind in "fi" and 0 < y.ndim < 3 and y.size
        plain_X = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fi" and X.size
        if plain_y and plain_X and len(X) == len(y) and reset:
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = X.shape[1]
        elif _is_numeric_frame(X) and y is not None and len(X) == len(y):
            validate_data(self, X, reset=reset, skip_check_array=True)
            y = y if plain_y else check_array(y, ensure_2d=False, input_name="y")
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

    def _learn(self, result: Any, first: Fit, coef: np.ndarray, dimensions: int) -> None:
        intercept = int(self.fit_intercept)
        coef = coef.reshape((-1,) if dimensions == 1 else (-1, coef.shape[-1]))
        self.coef_ = coef[..., intercept:].copy()
        self.intercept_ = coef.T[0].copy() if intercept else 0.0
        self.result_, self._first, self.rank_ = result, first, first.rank - intercept

    @cached_property
    def singular_(self) -> np.ndarray:
        """The singular values of X, centred and weighted, from the fit's triangular factor."""
        solution, intercept = self._first.solution, self._first.spec.formula.intercept
        factor = solution.factor[intercept:, intercept:-1] / solution.scale[intercept:-1]
        values = np.linalg.svd(factor / solution.root_scale, compute_uv=False)
        return np.pad(values, (0, min(solution.nobs, self.n_features_in_) - len(values)))


def _design(X: Any, y: np.ndarray, options: Options) -> Design:
    return inputs.array_design(X, y, options) or inputs.design_of(
        *inputs.model_of(X, y, options), options
    )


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


def _in_its_words(error: SumsqError) -> SumsqError:
    """The estimator has no missing= option, and scikit-learn's users look for "NaN"."""
    cause, found, _ = str(error).partition("Fill it in")
    return SumsqError(f"Input contains NaN. {cause}Impute it or drop the row.") if found else error
