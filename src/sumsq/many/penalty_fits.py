"""One fit for each value of a penalty, all from one pass over the rows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from sumsq.design.design import Design
from sumsq.errors import SumsqError, quiet, warn
from sumsq.estimators.penalties import is_rule, require_penalty
from sumsq.fitting import pipeline, problems, tuning
from sumsq.intake.options import Options, conflict
from sumsq.linalg import PROMISED_DIGITS, Factorization, Penalty, Problem, RereadableProblem
from sumsq.linalg.penalty_choice import PenaltyChoice
from sumsq.linalg.stacked import PerfectFits, Solutions
from sumsq.linalg.stacked_coefficients import further_digits
from sumsq.many.model_matrix import ModelMatrix
from sumsq.many.naming import ByKey
from sumsq.many.regressions import Regressions
from sumsq.results.fit import Fit
from sumsq.sources.base import Labels
from sumsq.views import remarks

_MOST_PENALTIES = 10_000


class PathRequest:
    """Which penalty varies, over which values, and the options that all the fits share."""

    def __init__(self, lasso: Any, ridge: Any, folds: Any, keywords: Mapping[str, Any]) -> None:
        if _is_list(lasso) and _is_list(ridge):
            raise SumsqError("A path varies one penalty. Give lasso= or ridge= as a single number.")
        if is_rule(lasso) or is_rule(ridge):
            raise SumsqError(
                "A path chooses no penalty. Pass folds=10 for the error of each, or use sumsq.fit."
            )
        has_no_lasso = lasso is not None and not _is_list(lasso) and lasso == 0
        self.name = "ridge" if _is_list(ridge) or has_no_lasso else "lasso"
        given = ridge if self.name == "ridge" else lasso
        self.values = None if given is None else _checked(self.name, given)
        fixed = {"lasso": lasso or 0} if self.name == "ridge" else {"ridge": ridge or 0}
        self._keywords = {**keywords, **fixed}
        self.options = self.options_at(1.0)._replace(folds=folds)
        if self.options.exact:
            raise conflict("exact=True", "fit_path", "a path is solved in floats, to 14 digits")

    def options_at(self, value: float) -> Options:
        return Options.of(self._keywords | {self.name: value})


def _is_list(given: Any) -> bool:
    return (
        isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "ndim", 1) > 0
    )


def _checked(name: str, given: Any) -> list[float]:
    values = list(given) if _is_list(given) else [given]
    if not 0 < len(values) <= _MOST_PENALTIES:
        raise SumsqError(f"{name}= must list 1 to {_MOST_PENALTIES:,} values, not {len(values):,}.")
    for value in values:
        require_penalty(name, value)
    if any(map(is_rule, values)) or len(set(map(float, values))) < len(values):
        raise SumsqError(f"{name}= must list distinct numbers, since they are the fits' keys.")
    return list(map(float, values))


def _solved(problem: Problem, penalties: list[Penalty]) -> list[Factorization]:
    """With no penalty at all, the fit is least squares, which has its own rule for aliasing."""
    plain = [m for m, each in enumerate(penalties) if each.is_quadratic and not each.ridge]
    penalised = [each for m, each in enumerate(penalties) if m not in plain]
    fits = problem.solve_penalised(penalised) if penalised else []
    for m in plain:
        fits.insert(m, problem.solve())
    return fits


def _stacked(fits: list[Factorization], baselines: int) -> Solutions:
    coef, none = np.array([fit.coef for fit in fits]), np.empty(0)
    is_skipped, falls_short = np.zeros((2, len(fits)), bool)
    return Solutions(
        coef=coef,
        coef_low=np.array([further_digits(fit) for fit in fits]),
        se=np.full_like(coef, np.nan),
        rss=np.array([fit.rss for fit in fits], float),
        mss=np.array([fit.mss for fit in fits], float),
        residual_norm=np.array([fit.user_length(float(fit.rss) ** 0.5) for fit in fits]),
        nobs=np.full(len(fits), fits[0].nobs),
        lacks_baseline=np.zeros((len(fits), baselines), bool),
        is_skipped=is_skipped,
        is_degenerate=np.isnan(coef).any(axis=1),
        falls_short=falls_short,
        perfect=PerfectFits(np.empty(0, int), coef[:0], none, none),
        dropped=fits[0].dropped,
    )


class PenaltyFits(Regressions):
    holds_rows = False

    def __init__(self, design: Design, request: PathRequest) -> None:
        if design.formula.has_bar:
            raise SumsqError(
                "A path takes no absorbed effects or instruments. Write an effect as C(firm)."
            )
        options, folds = request.options, None
        if options.folds is None:
            spec, problem = problems.problem_of(design, options)
            assert isinstance(problem, RereadableProblem)
            choice = PenaltyChoice(problem)
        else:
            spec, choice, folds = tuning.folded_problem(design, options)
        super().__init__(design, options, ModelMatrix(design.reader, spec, set(), options))
        self._request, self._problem = request, choice

        name, others = request.name, Penalty(**options.estimator.options())
        self.values = request.values or choice.candidates(name, others)
        penalties = [others.at(name, value) for value in self.values]
        self._fits = _solved(choice, penalties)
        self.errors = None if folds is None else choice.cross_validate(folds, penalties)
        self.standard_deviations = choice.standard_deviations

    def solve(self, keep_results: bool) -> Solutions:
        fits = self._fits
        for k, fit in enumerate(fits):
            if fit.interchangeable is not None:
                warn(f"At {self.describe(k)}: {remarks.not_unique(self.matrix.spec, fit)}")
                break
        if (digits := min(fit.digits for fit in fits)) < PROMISED_DIGITS:
            warn(f"Some of the path is vouched for to only {digits} digits. Raise the penalties.")
        return _stacked(fits, baselines=len(self.matrix.model.baselines))

    @property
    def naming(self) -> ByKey:
        keys = Labels(np.arange(len(self.values)), self.values)
        return ByKey("fit", {self._request.name: keys})

    def describe(self, fit: int) -> str:
        return f"{self._request.name}={self.values[fit]:g}"

    def rows_of(self, fit: int) -> slice:
        return slice(None)

    def designs(self, fits: np.ndarray, nobs: np.ndarray) -> Iterator[tuple[int, Design]]:
        return ((fit, self.lasting_design(fit, 0)) for fit in fits.tolist())

    def lasting_design(self, fit: int, nobs: int) -> Design:
        self.design.require_unchanged()
        return self.design

    def fit_singly(self, position: int, design: Design, solutions: Solutions) -> Fit:
        options = self._request.options_at(self.values[position])
        with quiet():
            if options.estimator.is_quadratic:  # solved again, for the factors that a path omits
                return pipeline.fit_problem(self.matrix.spec, self._problem, design, options)
            # A lasso may have many solutions, and solving it alone might find another.
            return pipeline.fit_of(self.matrix.spec, self._fits[position], design, options)
