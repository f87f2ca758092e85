"""Results with one entry for each input row, NaN where the fit left the row out."""

import math
from collections.abc import Callable

import numpy as np

from sumsq.design.design import Design
from sumsq.design.new_rows import offset_of
from sumsq.inference.estimate import Estimate
from sumsq.inference.hypotheses import require_errors
from sumsq.inference.row_pass import DELICATE, Piece, RowPass, used_only
from sumsq.kernels.layout import UNIT_ROUNDOFF
from sumsq.numerics.block import Block
from sumsq.numerics.projection import Projection
from sumsq.sources.changes import changed_data


def require_same_rows(estimate: Estimate, design: Design, nobs: int, rss: float) -> None:
    """Hold a second pass against the first, by its count of rows and its working RSS."""
    solution = estimate.solution
    expected = float(solution.rss)
    # Each residual is good to its own rounding, and to about 1e-30 of the terms it is made of.
    terms = float(np.abs(solution.basis[0, -1]) @ solution.norm)
    noise, rounding = (
        max(1e-24 * terms, math.sqrt(expected) * 1e-12),
        UNIT_ROUNDOFF * solution.norm[-1],
    )
    # The RSS is least at the solution, so errors in that add in squares; but not with a ridge.
    floor = math.hypot(math.sqrt(expected), rounding) - math.sqrt(expected)
    noise += rounding if estimate.settings.ridge or solution.rss_is_rounding else 2 * floor
    if solution.rss_doubt:  # all that is known is that it is small
        noise = max(noise, 1e-12 * terms)
    if estimate.settings.aliased == "pinv" and estimate.aliased:
        # The pseudo-inverse takes near-dependence for dependence.
        noise += float(np.abs(solution.basis[0, -1]) @ solution.grain)
    same = nobs == solution.nobs and abs(math.sqrt(rss) - math.sqrt(expected)) <= 2 * noise
    if not same:
        raise changed_data()
    design.require_unchanged()


def _per_row(
    estimate: Estimate,
    design: Design,
    coordinates: bool,
    work: Callable[[Block, Piece], np.ndarray],
) -> np.ndarray:
    pieces = RowPass(estimate.solution, coordinates)

    def of_block(block: Block) -> tuple[list[np.ndarray], int, float]:
        results, nobs, rss = [], 0, 0.0
        for piece in pieces(block):
            used = used_only(piece.residuals, piece.residuals)
            nobs, rss = nobs + len(used), rss + float(np.square(used).sum())
            with np.errstate(all="ignore"):
                results.append(work(block, piece))
        return results, nobs, rss

    results, nobs, rss = zip(*design.map(of_block), strict=True)
    require_same_rows(estimate, design, sum(nobs), math.fsum(rss))
    return np.concatenate([each for part in results for each in part], axis=-1)


def residuals(estimate: Estimate, design: Design) -> np.ndarray:
    """The response less its fitted value, unweighted."""
    solution = estimate.solution
    scale = solution.scale[-1]
    values = _per_row(
        estimate, design, False, lambda _, piece: piece.residuals / piece.root_weights / scale
    )
    return np.abs(values) * 0.0 if solution.exact_coef and not solution.rss else values


def fitted_values(estimate: Estimate) -> Callable[[Block, Piece], np.ndarray]:
    """From the coefficients: the response less its residual would cancel at a huge outlier."""
    solution, formula = estimate.solution, estimate.spec.formula
    coefficients, scale = -solution.basis[:, -1:], solution.scale[-1]
    coefficients[:, :, -1] = 0.0
    project = Projection(solution.columns, solution.scale, coefficients)

    def values(block: Block, piece: Piece) -> np.ndarray:
        offset = offset_of(formula, block.batch, piece.rows)
        return project(block.take(piece.rows))[0, 0] / scale + offset

    return values


def fitted(estimate: Estimate, design: Design) -> np.ndarray:
    return _per_row(estimate, design, False, fitted_values(estimate))


def influence(estimate: Estimate, design: Design) -> dict[str, np.ndarray]:
    """Leverage, externally studentized residuals and Cook's distance, as R's for weighted fits."""
    require_errors(estimate, "influence measures")
    rss, df, rank = float(estimate.solution.rss), estimate.df_resid, estimate.rank
    known = estimate.covariance.sigma if estimate.cov_type == "known" else None
    meaningful = df > 0 and not estimate.solution.rss_is_rounding
    sigma = known or (math.sqrt(rss / df) if meaningful else math.nan)

    def measures(
        e: np.ndarray, complement: np.ndarray, rss_without: np.ndarray
    ) -> list[np.ndarray]:
        others = known or (np.sqrt(rss_without / (df - 1)) if meaningful and df > 1 else math.nan)
        defined = np.where(complement > 0, complement, np.nan)
        return [e / others / np.sqrt(defined), (e / sigma / defined) ** 2 / rank]

    def is_delicate(piece: Piece) -> np.ndarray:
        complement = 1 - piece.leverage
        dominant = piece.residuals**2 > (1 - DELICATE) * rss * complement
        return (complement < DELICATE) | (dominant & (meaningful and df > 1))

    def work(_: Block, piece: Piece) -> np.ndarray:
        e, leverage = piece.residuals, piece.leverage
        studentized, cooks = measures(e, 1 - leverage, rss - e * e / (1 - leverage))
        return np.array([leverage, studentized, cooks * leverage, is_delicate(piece)])

    table = _per_row(estimate, design, True, work)
    if table[3].any():
        from sumsq.inference.delicate import delicate_rows

        rows = delicate_rows(estimate, design, is_delicate)
        positions = [row.position for row in rows]
        e, complement, without = np.array(
            [(r.residual, r.complement, r.rss_without) for r in rows]
        ).T
        table[0, positions] = np.where(complement < 0.5, 1 - complement, table[0, positions])
        with np.errstate(all="ignore"):
            table[1:3, positions] = measures(e, complement, without)
            table[2, positions] *= table[0, positions]
    return {"leverage": table[0], "studentized": table[1], "cooks_distance": table[2]}
