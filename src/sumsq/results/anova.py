"""`sumsq.anova`, which takes several fits."""

from functools import partial

from sumsq.errors import SumsqError
from sumsq.questions.nested import compare_nested
from sumsq.results.fit import Fit, Table
from sumsq.sources.output_frames import make_table


def anova(*fits: Fit) -> Table:
    """Test nested fits of the same rows, each against the one before: `anova(small, large)`.

    The table has a row for each, with `df_resid`, `rss`, `df`, `sum_sq`, `f` and `p`.
    """
    if len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = tuple(fits[0])
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise SumsqError(
            "sumsq.anova compares two or more single fits, as in anova(small, large). "
            "For the terms of one fit, use fit.anova()."
        )
    designs = [partial(fit._rows_if_any, None) for fit in fits]
    return make_table(compare_nested(fits, designs), fits[0].settings.library)
