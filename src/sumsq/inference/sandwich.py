"""Robust covariances. In the basis X·R⁻¹ the bread is the identity, so only the meats differ.

Every meat is the Gram matrix of some rows of scores. It is kept as a root, from the same kernel
and solver as the fit, so that small variances survive beside large ones.
"""

import math
from collections.abc import Callable

import numpy as np

from sumsq.design.design import Design
from sumsq.errors import SumsqError, counted, listed, warn
from sumsq.inference import degenerate
from sumsq.inference.clusters import Clustering, cluster_meats
from sumsq.inference.covariance import NOISE, Covariance, length
from sumsq.inference.estimate import Estimate
from sumsq.inference.principal_axes import PrincipalAxes
from sumsq.inference.row_pass import DELICATE, Piece, RowPass
from sumsq.inference.series import Series
from sumsq.inference.two_way import two_way
from sumsq.kernels import layout
from sumsq.numerics.block import Block, block_of
from sumsq.numerics.factors import factor
from sumsq.numerics.moments import Moments
from sumsq.numerics.projection import double_double, matmul
from sumsq.numerics.solution import Solution

_CANCELLED = 1e-5  # a spread this far below the scores' size keeps too few digits in float64
_CANCELLED_TWO_WAY = 2e-3  # there, squares are subtracted, which loses twice the digits
_RESIDUAL_NOISE = 1e-25  # of residuals in double-double, relative to the terms they are made of


class TooFewRows(SumsqError):
    """The covariance is undefined for these rows: an error for one fit, NaN for one of many."""


def robust(estimate: Estimate, design: Design, kind: str, lags: int | None) -> Covariance:
    """`estimate` has the classical covariance; `kind` is HC0 to HC3, HAC or cluster."""
    plain = estimate.covariance._replace(kind=kind, lags=lags)
    if not estimate.rank or (not estimate.df_resid and kind != "cluster"):
        return plain
    if kind == "cluster":
        covariance = _clustered(estimate, design, plain)
    elif lags is None:
        covariance = _heteroskedastic(estimate, design, plain)
    else:
        covariance = _newey_west(estimate, design, plain, lags)
    if estimate.solution.rss or covariance.root is None:
        return covariance
    # Every residual is 0, so whatever the pass has summed is its own rounding.
    return covariance._replace(root=np.zeros_like(covariance.root), floor=0.0, direct=None)


def products_of(rows: np.ndarray, onto: Moments | None = None) -> Moments:
    """The Gram matrix of a matrix's rows."""
    moments = onto or Moments(len(rows) + 1)
    moments.add(block_of(rows))
    return moments


def root_of(meat: Moments) -> np.ndarray:
    """A square matrix that gives the meat when multiplied by its transpose."""
    if not meat.nobs:
        return np.zeros((meat.dense - 1, meat.dense - 1))
    w, facts = factor(meat.record, np.append(np.arange(1, meat.dense), -1))
    return (
        np.triu(w[2, :-1, :-1]).T
        * np.sqrt(facts[layout.INVERSE_HIGH, :-1])
        / facts[layout.SCALE, :-1, None]
    )


def _scores(piece: Piece) -> np.ndarray:
    return np.multiply(piece.coordinates, piece.residuals, out=piece.coordinates)


def _white(design: Design, pieces: RowPass, power: float = 0.0) -> tuple[np.ndarray, bool]:
    """The root of White's meat, with residuals over (1 - h)^power.

    With a power, rows of leverage near 1 are left out, and the flag says if there were any.
    """

    def step(state: tuple[Moments, bool] | None, block: Block) -> tuple[Moments, bool]:
        meat, any_delicate = state or (None, False)
        for piece in pieces(block):
            if power:
                complement = 1 - piece.leverage
                if (delicate := complement < DELICATE).any():
                    complement[delicate], any_delicate = np.inf, True
                np.divide(piece.residuals, complement**power, out=piece.residuals)
            meat = products_of(_scores(piece), meat)
        assert meat is not None
        return meat, any_delicate

    meat, any_delicate = design.fold(step, lambda a, b: (a[0] + b[0], a[1] or b[1]))
    return root_of(meat), any_delicate


def _heteroskedastic(estimate: Estimate, design: Design, plain: Covariance) -> Covariance:
    """White's meat. HC1 scales it by n / (n - rank); HC2 and HC3 weigh by powers of 1 - h."""
    power = {"HC2": 0.5, "HC3": 1.0}.get(plain.kind, 0.0)
    correction = math.sqrt(estimate.nobs / estimate.df_resid) if plain.kind == "HC1" else 1.0
    root, any_delicate = _white(design, RowPass(estimate.solution), power)
    covariance = _with_root(plain, root * correction)
    if any_delicate:
        covariance = _with_delicate_rows(estimate, design, covariance, power)
    return _checked(
        estimate, design, covariance, lambda pieces: _white(design, pieces, power)[0] * correction
    )


def _with_delicate_rows(
    estimate: Estimate, design: Design, covariance: Covariance, power: float
) -> Covariance:
    from sumsq.inference.delicate import delicate_rows

    rows = delicate_rows(estimate, design, lambda piece: 1 - piece.leverage < DELICATE)
    if pulling := [row for row in rows if row.complement]:
        gains = np.diag([row.residual / row.complement**power for row in pulling])
        pulls = np.stack([row.pull for row in pulling], axis=1)
        covariance = covariance._replace(direct=matmul(double_double(gains), pulls))
    if not (alone := [row for row in rows if not row.complement]):
        return covariance
    more = f" and {counted(len(alone) - 3, 'more row')}" if alone[3:] else ""
    warn(
        f"The leverage is 1 in {', '.join(row.place for row in alone[:3])}{more}, so "
        f"{covariance.kind} errors are NaN for the coefficients that such a row alone decides. "
        "Leave the row out, or merge its level with another."
    )
    return covariance._replace(undefined=np.column_stack([row.coordinates for row in alone]))


def _newey_west(estimate: Estimate, design: Design, plain: Covariance, lags: int) -> Covariance:
    """Bartlett weights: the Gram matrix of the scores' moving sums, over the window's length."""
    if lags >= estimate.nobs:
        raise TooFewRows(f"lags={lags} must be below the {estimate.nobs:,} rows used. Lower it.")

    def measure(scores: np.ndarray) -> Moments:
        running = np.zeros((len(scores), scores.shape[1] + 1))
        np.cumsum(scores, axis=1, out=running[:, 1:])
        return products_of(running[:, lags + 1 :] - running[:, : -lags - 1])

    def root_in(pieces: RowPass) -> np.ndarray:
        meat = series.total(_scores, lags, measure, padded=True, pieces=pieces)
        return root_of(meat) / math.sqrt(lags + 1)

    pieces = RowPass(estimate.solution)
    series = Series(design, pieces, distinct=True)
    return _checked(estimate, design, _with_root(plain, root_in(pieces)), root_in)


def _with_root(plain: Covariance, root: np.ndarray) -> Covariance:
    return plain._replace(root=root, floor=NOISE * float(np.linalg.norm(root)))


def _checked(
    estimate: Estimate,
    design: Design,
    covariance: Covariance,
    root_in: Callable[[RowPass], np.ndarray],
) -> Covariance:
    """Where an HC or HAC meat is nearly singular, find out why. `root_in` forms it again."""
    solution, root = estimate.solution, covariance.root
    assert root is not None
    least = _CANCELLED * _size(root, covariance)
    if solution.rss_is_rounding or _is_regular(root, least):
        return covariance
    if covariance.kind not in ("HC2", "HC3"):
        alone, _ = degenerate.leverage_one(design, RowPass(solution), _residual_noise(solution))
        if alone.size:
            covariance = covariance._replace(undefined=alone)
            _warn_of(
                estimate,
                covariance.is_undefined(solution.contrasts),
                f"{counted(alone.shape[1], 'row')} of leverage 1 can show no noise, since such a "
                "row's residual is always 0. influence() gives the leverages. "
                "Leave the row out, or merge its level with another.",
            )
    undefined = 0 if covariance.undefined is None else covariance.undefined.shape[1]
    if _rank(root, least) < solution.rank - undefined:
        axes = PrincipalAxes(solution, *np.linalg.svd(root)[:2])
        covariance = _along(axes, root_in(axes.pieces), covariance, solution)
    _warn_of_zeros(estimate, covariance)
    return covariance


def _clustered(estimate: Estimate, design: Design, plain: Covariance) -> Covariance:
    solution = estimate.solution
    ways, roots = _cluster_roots(estimate, design, RowPass(solution))
    counts = tuple(len(way.keys) for way in ways)
    if not estimate.df_resid:
        return plain._replace(n_clusters=counts)
    # Scores that cancel within a cluster leave noise the size of the scores, not of their sum.
    size = max(_size(root, plain) for root in roots)
    covariance = plain._replace(
        df=min(counts) - 1, root=roots[0], floor=NOISE * size, n_clusters=counts
    )
    least = size * (_CANCELLED if len(ways) == 1 else _CANCELLED_TWO_WAY)
    is_regular = solution.rss_is_rounding or all(_is_regular(r, least) for r in roots[: len(ways)])
    if is_regular and len(ways) == 1:
        return covariance
    axes = None
    if not is_regular:
        covariance, has_cancelled = _without_nested(
            estimate, design, covariance, ways, roots, least
        )
        if has_cancelled:
            scores = _white(design, RowPass(solution))[0]
            # Unless the rows' own scores are unequal, no other coordinates would do better.
            if not _is_regular(scores, least):
                axes = PrincipalAxes(solution, *np.linalg.svd(scores)[:2])
                roots = _cluster_roots(estimate, design, axes.pieces)[1]
    root = roots[0]
    if len(ways) == 2:
        root, covariance = _two_way_root(estimate, covariance, roots, axes)
    covariance = (
        _along(axes, root, covariance, solution) if axes else covariance._replace(root=root)
    )
    _warn_of_zeros(estimate, covariance)
    return covariance


def _cluster_roots(
    estimate: Estimate, design: Design, pieces: RowPass
) -> tuple[list[Clustering], list[np.ndarray]]:
    """The clusters of each way; and the root of the meat for each, and then for two ways' cells.

    Each meat is scaled by G / (G - 1) and (n - 1) / (n - rank).
    """
    names = estimate.settings.roles.clusters
    meats = cluster_meats(design, names, pieces, products_of)
    counts = [len(clusters.keys) for clusters, _ in meats]
    if min(counts) < 2:
        raise TooFewRows(
            f"Clustered errors need at least 2 clusters, but {names[counts.index(1)]!r} has only "
            'one in the rows used. Choose another column, or use cov="HC1".'
        )
    correction = (estimate.nobs - 1) / max(estimate.df_resid, 1)
    roots = [
        root_of(meat) * math.sqrt(correction * count / (count - 1))
        for (_, meat), count in zip(meats, counts, strict=True)
    ]
    return [clusters for clusters, _ in meats[: len(names)]], roots


def _without_nested(
    estimate: Estimate,
    design: Design,
    covariance: Covariance,
    ways: list[Clustering],
    roots: list[np.ndarray],
    least: float,
) -> tuple[Covariance, bool]:
    """Mark what lies within one cluster as undefined, and say if more than that has cancelled."""
    solution, pieces, has_cancelled = estimate.solution, RowPass(estimate.solution), False
    for name, way, root in zip(estimate.settings.roles.clusters, ways, roots, strict=False):
        if _is_regular(root, least):
            continue
        nested = degenerate.within_clusters(design, pieces, way.numbers, len(way.keys))
        if nested.size:
            _, outliers = degenerate.leverage_one(design, pieces, _residual_noise(solution))
            nested = degenerate.without(nested, outliers)
        if nested.size:
            covariance = _also_undefined(covariance, nested)
            _warn_of(
                estimate,
                covariance._replace(undefined=nested).is_undefined(solution.contrasts),
                f"the model fits something that lies within a single cluster of {name!r}, such as "
                "a dummy for it. Its scores there sum to 0 whatever the noise. "
                'To test these coefficients, use smaller clusters or cov="HC1".',
            )
        # The clusters' scores sum to 0, so G of them span at most G - 1 directions.
        most = min(solution.rank - nested.shape[1], len(way.keys) - 1)
        has_cancelled |= _rank(root, least) < most
    contrasts = solution.contrasts[~covariance.is_undefined(solution.contrasts)]
    is_small = length(contrasts @ np.hstack(roots)) < least * length(contrasts)
    return covariance, has_cancelled or bool(is_small.any())


def _two_way_root(
    estimate: Estimate, covariance: Covariance, roots: list[np.ndarray], axes: PrincipalAxes | None
) -> tuple[np.ndarray, Covariance]:
    """The root in the coordinates of `roots`, and the covariance less any negative variances."""
    solution = estimate.solution
    contrasts, sizes = (axes.contrasts, axes.sizes) if axes else (solution.contrasts, np.ones(1))
    units = solution.scale[:-1] / solution.scale[:-1].max()
    combined = two_way(
        [root / sizes[:, None] for root in roots], contrasts * sizes * units[:, None]
    )
    if combined.negative_eigenvalues:
        warn(
            "The two-way clustered covariance has "
            f"{counted(combined.negative_eigenvalues, 'negative eigenvalue')}, now set to 0. "
            "This happens with few clusters: consider clustering one way."
        )
    negative = combined.negative_variances & ~covariance.is_undefined(solution.contrasts)
    if negative.any() and not solution.rss_is_rounding:
        _warn_of(estimate, negative, "the two-way variance is negative. Cluster one way instead.")
        # Column j of the inverse is the direction that coefficient j alone has a share in.
        kept = solution.contrasts[solution.kept]
        inverse = np.linalg.inv(kept / length(kept)[:, None])
        covariance = _also_undefined(covariance, inverse[:, negative[solution.kept]])
    return combined.root * sizes[:, None], covariance


def _size(root: np.ndarray, covariance: Covariance) -> float:
    """The size of the scores behind a root: at least that of errors with equal variance."""
    return max(float(np.linalg.norm(root)), covariance.sigma * math.sqrt(len(root)))


def _is_regular(root: np.ndarray, least: float) -> bool:
    """Whether every direction's spread is above `least`. Ordinary data pays for no other check."""
    meat = root @ root.T
    meat.flat[:: len(meat) + 1] -= least**2
    try:
        np.linalg.cholesky(meat)
    except np.linalg.LinAlgError:
        return False
    return True


def _rank(root: np.ndarray, least: float) -> int:
    """How many directions have a spread above `least`."""
    return int((np.linalg.eigvalsh(root @ root.T) > least**2).sum())


def _residual_noise(solution: Solution) -> float:
    return _RESIDUAL_NOISE * float(np.abs(solution.basis[0, -1]) @ solution.norm)


def _along(
    axes: PrincipalAxes, root: np.ndarray, covariance: Covariance, solution: Solution
) -> Covariance:
    """With a root in the axes' coordinates. None of it may pass through the effects."""
    direct = axes.direct(root)
    if covariance.direct is not None:
        direct = np.concatenate([direct, covariance.direct], axis=1)
    nothing = np.zeros((solution.rank, 1))
    return covariance._replace(root=nothing, floor=_residual_noise(solution), direct=direct)


def _also_undefined(covariance: Covariance, directions: np.ndarray) -> Covariance:
    if covariance.undefined is not None:
        directions = np.hstack([covariance.undefined, directions])
    return covariance._replace(undefined=directions)


def _warn_of_zeros(estimate: Estimate, covariance: Covariance) -> None:
    solution = estimate.solution
    errors = Estimate(estimate.spec, solution, covariance, estimate.settings).se
    _warn_of(
        estimate,
        np.isnan(errors) & ~covariance.is_undefined(solution.contrasts),
        "the robust variance is 0, or too small to tell from 0, though the fit is not perfect. "
        "The residuals behind it vanish or cancel. Use classical errors, or more rows or clusters.",
    )


def _warn_of(estimate: Estimate, is_nan: np.ndarray, cause: str) -> None:
    chosen = np.flatnonzero(is_nan & ~np.isnan(estimate.coef))
    if len(chosen):
        names = listed((estimate.spec.names[j] for j in chosen), 5)
        warn(f"Standard errors, tests and intervals are NaN for {names}: {cause}")
