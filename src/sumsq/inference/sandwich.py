"""Robust covariances. In the basis X·R⁻¹ the bread is the identity, so only the meats differ.

Every meat is the Gram matrix of some rows of scores. It is kept as a root, from the same kernel
and solver as the fit, so that small variances survive beside large ones.
"""

import math
from collections.abc import Iterator

import numpy as np

from sumsq.core.block import Block, block_of
from sumsq.core.factors import factor
from sumsq.core.moments import Moments
from sumsq.core.projection import matmul, twofold
from sumsq.design.design import Design
from sumsq.errors import SumsqError, counted, warn
from sumsq.inference.clusters import ClusterTotals
from sumsq.inference.covariance import NOISE, Covariance
from sumsq.inference.estimate import Estimate
from sumsq.inference.row_pass import DELICATE, Piece, RowPass
from sumsq.inference.series import Series
from sumsq.kernels import layout as at
from sumsq.sources.base import Use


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
        covariance = _with_root(plain, _newey_west(estimate, design, lags))
    if estimate.solution.rss or covariance.root is None:
        return covariance
    # Every residual is 0, so whatever the pass has summed is its own rounding.
    return covariance._replace(root=np.zeros_like(covariance.root), floor=0.0, direct=None)


def _with_root(plain: Covariance, root: np.ndarray) -> Covariance:
    return plain._replace(root=root, floor=NOISE * float(np.linalg.norm(root)))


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
        * np.sqrt(facts[at.INVERSE_HIGH, :-1])
        / facts[at.SCALE, :-1, None]
    )


def _scores(piece: Piece) -> np.ndarray:
    return np.multiply(piece.coordinates, piece.residuals, out=piece.coordinates)


def _heteroskedastic(estimate: Estimate, design: Design, plain: Covariance) -> Covariance:
    """White's meat. HC1 scales it by n / (n - rank); HC2 and HC3 weigh by powers of 1 - h."""
    kind = plain.kind
    power, pieces = {"HC2": 0.5, "HC3": 1.0}.get(kind), RowPass(estimate.solution)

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
    correction = estimate.nobs / estimate.df_resid if kind == "HC1" else 1.0
    root = root_of(meat) * math.sqrt(correction)
    if not (any_delicate and power):
        return _with_root(plain, root)
    from sumsq.inference.delicate import delicate_rows

    rows = delicate_rows(estimate, design, lambda piece: 1 - piece.leverage < DELICATE)
    covariance = _with_root(plain, root)
    if pulling := [row for row in rows if row.complement]:
        gains = np.diag([row.residual / row.complement**power for row in pulling])
        pulls = np.stack([row.pull for row in pulling], axis=1)
        covariance = covariance._replace(direct=matmul(twofold(gains), pulls))
    if not (alone := [row for row in rows if not row.complement]):
        return covariance
    more = f" and {counted(len(alone) - 3, 'more row')}" if alone[3:] else ""
    warn(
        f"The leverage is 1 in {', '.join(row.place for row in alone[:3])}{more}, so {kind} "
        "errors are NaN for the coefficients that such a row alone decides. "
        'Leave the row out, or use cov="HC1".'
    )
    return covariance._replace(undefined=np.column_stack([row.coordinates for row in alone]))


def _newey_west(estimate: Estimate, design: Design, lags: int) -> np.ndarray:
    """Bartlett weights: the Gram matrix of the scores' moving sums, over the window's length."""
    if lags >= estimate.nobs:
        raise TooFewRows(f"lags={lags} must be below the {estimate.nobs:,} rows used. Lower it.")

    def measure(scores: np.ndarray) -> Moments:
        running = np.zeros((len(scores), scores.shape[1] + 1))
        np.cumsum(scores, axis=1, out=running[:, 1:])
        return products_of(running[:, lags + 1 :] - running[:, : -lags - 1])

    series = Series(design, RowPass(estimate.solution), distinct=True)
    return root_of(series.total(_scores, lags, measure, padded=True)) / math.sqrt(lags + 1)


def _clustered(estimate: Estimate, design: Design, plain: Covariance) -> Covariance:
    """Each meat is scaled by G / (G - 1) and (n - 1) / (n - rank). Two ways add, less cells."""
    names, rank, pieces = (
        estimate.settings.roles.clusters,
        estimate.rank,
        RowPass(estimate.solution),
    )

    def scores(block: Block) -> Iterator[tuple[slice, np.ndarray]]:
        for piece in pieces(block):
            both = np.empty((rank + 1, len(piece.residuals)))
            np.multiply(piece.coordinates, piece.residuals, out=both[:-1])
            both[-1] = piece.residuals * 0 + 1
            yield piece.rows, both

    def step(totals: ClusterTotals | None, block: Block) -> ClusterTotals:
        totals = totals or ClusterTotals(len(names))
        totals.add([block.batch.columns[name, Use.LABEL] for name in names], scores(block), rank)
        return totals

    tables = design.fold(step, ClusterTotals.merged).tables()
    counts = tuple(len(table) for table in tables[: len(names)])
    if min(counts) < 2:
        raise TooFewRows(
            f"Clustered errors need at least 2 clusters, but {names[counts.index(1)]!r} has only "
            'one in the rows used. Choose another column, or use cov="HC1".'
        )
    if not estimate.df_resid:
        return plain._replace(n_clusters=counts)
    correction = (estimate.nobs - 1) / estimate.df_resid
    roots = [
        root_of(products_of(table.T)) * math.sqrt(correction * len(table) / (len(table) - 1))
        for table in tables
    ]
    root = roots[0] if len(names) == 1 else _two_way_root(estimate, roots)
    # Scores that cancel within a cluster leave noise the size of the scores, not of their sum.
    floor = NOISE * max(float(np.linalg.norm(root)), plain.sigma * math.sqrt(rank))
    return plain._replace(df=min(counts) - 1, root=root, floor=floor, n_clusters=counts)


def _two_way_root(estimate: Estimate, roots: list[np.ndarray]) -> np.ndarray:
    first, second, cells = (root @ root.T for root in roots)
    meat = first + second - cells
    noise = NOISE * np.trace(first + second)
    if negative := int((np.linalg.eigvalsh(meat) < -noise).sum()):
        warn(
            f"The two-way clustered covariance has {counted(negative, 'negative eigenvalue')}, "
            "now set to 0. This happens with few clusters: consider clustering one way."
        )
        # The eigenvalues meant are those of the coefficients' covariance. Projecting its negative
        # directions out of the meat gives the same matrix, with no inverse to lose digits in.
        solution = estimate.solution
        natural = solution.contrasts * (solution.scale[:-1] / solution.scale[:-1].max())[:, None]
        natural = natural[np.argsort(np.abs(natural).max(axis=1))[::-1]]
        away = np.linalg.qr(
            natural.T @ np.linalg.eigh(natural @ meat @ natural.T)[1][:, :negative]
        )[0]
        meat = meat - meat @ away @ np.linalg.pinv(away.T @ meat @ away) @ away.T @ meat
    values, vectors = np.linalg.eigh(meat)
    return vectors * np.sqrt(np.where(values > noise, values, 0.0))
