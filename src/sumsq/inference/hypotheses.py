"""Tests of linear hypotheses, tables of variance, and variance inflation."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from sumsq.errors import SumsqError, listed
from sumsq.formula import parse_hypothesis
from sumsq.inference import distributions, sharp
from sumsq.inference.choices import choose
from sumsq.inference.estimability import NullSpace
from sumsq.inference.estimate import Estimate
from sumsq.inference.inflation import inflation_factors
from sumsq.inference.row_pass import combinations
from sumsq.inference.sandwich import products_of
from sumsq.kernels import layout
from sumsq.numerics.block import block_of
from sumsq.numerics.exact_solver import independent_columns
from sumsq.numerics.factors import factor
from sumsq.numerics.moments import Moments
from sumsq.numerics.projection import double_double, matmul
from sumsq.numerics.solution import rounded


class Test(NamedTuple):
    """A Wald test. `df` restrictions were tested on `df_resid` degrees of freedom."""

    hypothesis: str
    f: float
    p: float
    df: int
    df_resid: float


# A term's degrees of freedom, working sum of squares and χ².
_Line = tuple[int, float | Fraction, float | Fraction]


def require_errors(estimate: Estimate, wanted: str) -> None:
    if estimate.settings.ridge:
        raise SumsqError(
            f"A ridge fit has no standard errors, so it gives no {wanted}. "
            "Fit with ridge=0 for that."
        )


def _orthonormal(estimate: Estimate, restrictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Restate restrictions as orthonormal directions among the effects, and the gap along each.

    Each restriction is a row of working weights followed by its constant, in high and low parts.
    The first k directions span the first k restrictions.
    """
    count, rank = restrictions.shape[1], estimate.rank
    rows, gains = combinations(estimate.solution, direct=estimate.covariance.direct)
    stated = matmul(restrictions, rows.transpose(0, 2, 1))
    for _ in range(3):  # each round gains about 13 digits of orthogonality
        moments = Moments(count + 1)
        parts = np.ascontiguousarray(stated[:, :, :rank])
        moments.add(block_of(*parts)._replace(weights=gains[:rank] ** 2, weighting=layout.WEIGHTS))
        order = np.append(np.arange(1, count + 1), -1)
        w, facts = factor(moments.record, order, decisions=np.full(count + 1, layout.KEEP))
        stated = matmul(w[:2, :-1, :-1] * facts[layout.SCALE, :-1], stated)
        if facts[layout.VARIANCE_ERROR, 0] < 1e-15:
            break
    directions = stated[0, :, :-1] * gains[:-1]
    lengths = np.linalg.norm(directions[:, :rank], axis=1)
    return directions / lengths[:, None], -stated[0, :, -1] / lengths


def _require_estimable(estimate: Estimate, hypothesis: str, weights: np.ndarray) -> None:
    """Otherwise the answer would depend on which of the dependent columns was dropped."""
    if not estimate.aliased:
        return
    null_space = NullSpace(estimate.solution)
    failing = weights[~null_space.estimable(weights)]
    if len(failing):
        dependencies = null_space.dependencies()
        touched = dependencies[dependencies[:, failing.any(axis=0)].any(axis=1)]
        names = [estimate.spec.names[j] for j in np.flatnonzero(touched.any(axis=0))]
        raise SumsqError(
            f"The hypothesis {hypothesis!r} is not estimable: with aliased columns, the data does "
            f"not decide the separate coefficients of {listed(names)}. Test a combination that "
            f"it does decide, or fit again without {listed(estimate.aliased)}."
        )


def test(estimate: Estimate, hypothesis: str) -> Test:
    require_errors(estimate, "tests")
    solution, names = estimate.solution, estimate.spec.names
    parsed = parse_hypothesis(hypothesis, names)
    used = sorted({j for weights, _ in parsed for j, weight in weights.items() if weight})
    exact = np.array([[*(w.get(j, Fraction(0)) for j in used), constant] for w, constant in parsed])
    needed = independent_columns(exact[:, :-1] @ exact[:, :-1].T + Fraction(0)) if used else None
    if (
        needed is None
        or not needed.any()
        or needed.sum() < independent_columns(exact @ exact.T).sum()
    ):
        raise SumsqError(
            f"The hypothesis {hypothesis!r} contradicts itself or tests nothing. Restate it."
        )
    restrictions = np.zeros((2, needed.sum(), len(names) + 1))
    for k, line in enumerate(exact[needed] * [Fraction(solution.scale[j]) for j in (*used, -1)]):
        line = line / max(abs(line[:-1]))
        highs = [rounded(value) for value in line]
        if not math.isfinite(highs[-1]):
            raise SumsqError(f"A constant in {hypothesis!r} is too large to test. Restate it.")
        restrictions[:, k, [*used, -1]] = (
            highs,
            [v - Fraction(h) for v, h in zip(line, highs, strict=True)],
        )
    _require_estimable(estimate, hypothesis, restrictions[0, :, :-1])
    df, df_resid = int(needed.sum()), estimate.covariance.df
    f = estimate.wald(*_orthonormal(estimate, restrictions)) / df
    return Test(hypothesis, f, distributions.f_above(f, df, df_resid), df, df_resid)


def anova(estimate: Estimate, kind: int) -> dict[str, Any]:
    """Type 1 adds the terms in order. Type 2 adds each after all that do not contain it."""
    choose("type", kind, (1, 2))
    require_errors(estimate, "analysis of variance")
    if estimate.cov_type not in ("classical", "known") and (kind == 1 or estimate.aliased):
        raise SumsqError(
            f"With a {estimate.cov_type} covariance there are no sequential sums of squares "
            "to test. Use anova(type=2) on a model with no aliased column, or test()."
        )
    terms = range(len(estimate.spec.formula.terms))
    lines = [(_sequential if kind == 1 else _marginal)(estimate, term) for term in terms]
    fs = [rounded(wald / df) if df else math.nan for df, _, wald in lines]
    ps = [
        distributions.f_above(f, df, estimate.covariance.df)
        for f, (df, _, _) in zip(fs, lines, strict=True)
    ]
    return {
        "term": [*estimate.spec.term_names, "Residuals"],
        "df": np.array([*(df for df, _, _ in lines), estimate.df_resid]),
        "sum_sq": np.array(
            [*(estimate.natural_squares(each) for _, each, _ in lines), estimate.rss]
        ),
        "f": np.array([*fs, math.nan]),
        "p": np.array([*ps, math.nan]),
    }


def _plain_line(estimate: Estimate, effects: np.ndarray) -> _Line:
    """For a covariance that is not robust."""
    return len(effects), float(effects @ effects), estimate.wald(effects, effects)


def _sequential(estimate: Estimate, term: int) -> _Line:
    solution, columns = estimate.solution, estimate.spec.term_columns[term]
    own = np.isin(np.flatnonzero(solution.kept), columns)
    if variance := estimate.exact_variance:
        squares = sharp.explained(solution, own)
        return int(own.sum()), squares, squares / variance
    return _plain_line(estimate, solution.effects[own])


def _marginal(estimate: Estimate, term: int) -> _Line:
    spec = estimate.spec
    own, factors = list(spec.term_columns[term]), set(spec.formula.terms[term])
    containing = [
        j for other, span in zip(spec.formula.terms, spec.term_columns, strict=True)
        if factors < set(other) for j in span
    ]  # fmt: skip
    if not own or estimate.aliased:
        return _plain_line(estimate, _effects_after(estimate, {*own, *containing}, own))
    restrictions = double_double(np.eye(len(spec.columns))[containing + own])
    directions, gaps = _orthonormal(estimate, restrictions)
    wald, before = estimate.covariance.wald, len(containing)
    if estimate.covariance.root is None:
        return _plain_line(estimate, gaps[before:])
    gain = wald(directions, gaps) - wald(directions[:before], gaps[:before])
    squares = float(gaps[before:] @ gaps[before:])
    return len(own), squares, math.nan if estimate.is_noise(math.sqrt(squares)) else gain


def _centred_columns(estimate: Estimate) -> np.ndarray:
    """Each column and the response in orthonormal coordinates, less any intercept's."""
    return np.ascontiguousarray(estimate.solution.factor[estimate.spec.formula.intercept :].T)


def _effects_after(estimate: Estimate, left_out: set[int], own: Sequence[int]) -> np.ndarray:
    """What the columns `own` add to those not left out, where aliasing rules out a Wald test."""
    p = len(estimate.spec.names)
    if not own or not estimate.df_model:
        return np.empty(0)
    order = np.array([*(j for j in range(p) if j not in left_out), *own, p])
    columns = _centred_columns(estimate)
    columns[np.abs(columns) <= estimate.solution.grain[:, None]] = 0.0
    w, facts = factor(products_of(columns).record, order + 1)
    span = slice(-len(own) - 1, -1)
    inverses = facts[layout.INVERSE_HIGH, span]
    return (w[2, span, -1] * np.sqrt(inverses))[inverses > 0] / facts[layout.SCALE, -1]


def vif(estimate: Estimate) -> dict[str, Any]:
    """Variance inflation per term: Fox and Monette's generalised one for several columns."""
    require_errors(estimate, "variance inflation")
    if estimate.aliased:
        raise SumsqError(
            f"Variance inflation is infinite with aliased columns. Drop {listed(estimate.aliased)}."
        )
    return {"term": estimate.spec.term_names, "vif": inflation_factors(estimate)}
