"""What the summary of a two-stage fit says of its instruments, in plain words."""

import math
from collections.abc import Iterator

from sumsq import distributions
from sumsq.errors import listed
from sumsq.inference.estimate import Estimate
from sumsq.inference.instruments import Instruments
from sumsq.views.tables import number_text

_WEAK_F = 10  # Staiger and Stock's (1997) rule of thumb
_LEAST_SHARE_LEFT = 0.9  # of the rows, by the effects; below it Sargan's test is misleading


def notes_on_instruments(estimate: Estimate, instruments: Instruments) -> Iterator[str]:
    spec = estimate.spec
    excluded = spec.with_instruments.names[len(spec.names) :]
    verb = "is" if len(instruments.first_stages) == 1 else "are"
    yield f"{listed(instruments.first_stages)} {verb} instrumented by {listed(excluded)}."
    if weakness := _weakness(estimate, instruments):
        yield (
            f"The instruments are weak: {weakness}, under {_WEAK_F}. The estimates may be biased "
            f"and their intervals too narrow. {_remedy(estimate, instruments)}"
        )
    yield from _short_panel(estimate, instruments)
    if estimate.r2 < 0 or estimate.r2_within < 0:
        yield (
            "A negative R-squared is no fault here: two-stage least squares does not minimise "
            "the residuals, which are those of the actual columns and not of their first stages."
        )


def _short_panel(estimate: Estimate, instruments: Instruments) -> Iterator[str]:
    share_left = 1 - estimate.factorization.absorbed / estimate.nobs
    sargan = instruments.sargan(estimate)
    if share_left < _LEAST_SHARE_LEFT and not math.isnan(sargan.statistic):
        corrected = sargan.statistic * share_left
        p = distributions.chi2_above(corrected, sargan.df)
        yield (
            "With so few rows at each level, Sargan's test rejects too often. Counting only the "
            f"rows that the effects leave free, it is {number_text(corrected)}, "
            f"with p = {number_text(p, 3)}."
        )


def _weakness(estimate: Estimate, instruments: Instruments) -> str | None:
    names = [name for name in instruments.first_stages if name not in estimate.aliased]
    statistics = {
        f"the first-stage F of {name!r}": instruments.first_stage_test(name).statistic
        for name in names
    }
    if len(names) > 1 or estimate.settings.cov.is_robust:  # or it is that F again
        statistics["the Cragg-Donald statistic"] = instruments.cragg_donald().statistic
    weak = [(value, name) for name, value in statistics.items() if value < _WEAK_F]
    if not weak:
        return None
    value, name = min(weak)
    return f"{name} is {number_text(value)}"


def _remedy(estimate: Estimate, instruments: Instruments) -> str:
    proviso = ", if the errors are classical" if estimate.settings.cov.is_robust else ""
    remedy = "anderson_rubin() (--anderson-rubin) gives a confidence set that holds"
    if len(instruments.first_stages) > 1:
        remedy = (
            "anderson_rubin() takes only one instrumented column, but the Anderson-Rubin test "
            "that all their coefficients are 0 holds"
        )
    return f"{remedy} however weak they are{proviso}."
