"""The steps that raise a solution's precision until it keeps the promise, the cheapest first.

Each step reads the rows again. One that cannot help returns the factors as they were.
"""

from sumsq.kernels import layout
from sumsq.numerics.block import Rows
from sumsq.numerics.factoring import LDL
from sumsq.numerics.moments import accumulate, equilibration_of
from sumsq.numerics.normal_equations import NormalEquations
from sumsq.numerics.refinement import refine, sum_rss
from sumsq.numerics.reorthogonalization import reorthogonalize


def raise_precision(ldl: LDL, equations: NormalEquations, rows: Rows) -> LDL:
    """The result may still fall short, and then only the exact tier will do."""
    if not equations.moments.in_range:
        return ldl
    if ldl.shortfall & layout.RANK_UNCONFIRMED:
        ldl = confirm_rank(ldl, equations, rows)
    for step in (sum_rss, refine, refine, reorthogonalize, reorthogonalize):
        if ldl.shortfall and not ldl.shortfall & layout.RANK_UNCONFIRMED:
            ldl = step(ldl, equations, rows)
    return ldl


def confirm_rank(ldl: LDL, equations: NormalEquations, rows: Rows) -> LDL:
    """Judge the rank on rows of equal size, so that one huge row or weight hides nothing."""
    equilibrated = accumulate(rows, rows.of_sample(equilibration_of))
    return equations.with_rank_of(equilibrated, ldl) if equilibrated.in_range else ldl
