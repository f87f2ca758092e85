"""The decimals that text spells and that floats print as, exactly."""

from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np

from sumsq.forks import polars_can_run
from sumsq.ratios import Ratio, ratio_of_numbers

if TYPE_CHECKING:
    import polars as pl

_WORTH_POLARS = 2_000  # cells


def ratio_as_printed(values: np.ndarray) -> Ratio:
    """The decimals that floats print as, so that 1.51 is 151/100. NaN and infinity give 0."""
    finite = np.isfinite(values)
    if not finite.all():
        values = np.where(finite, values, 0)
    # Two decimals of this few digits never round to the same float, so a match is the one.
    ceiling = 10.0 ** np.finfo(values.dtype).precision
    peak = float(np.abs(values).max(initial=0))
    for places in range(23):
        power = 10.0**places
        if peak * power >= ceiling:
            break
        if _whole_multiples(values[:64], power) is None:  # a few cells rule out most powers
            continue
        if (scaled := _whole_multiples(values, power)) is not None:
            return Ratio(scaled.astype(np.int64), 10**places)
    if len(values) >= _WORTH_POLARS and polars_can_run():
        import polars as pl

        return ratio_of_text(pl.Series(values).cast(pl.String))
    cells = values.tolist() if values.dtype == np.float64 else values
    return ratio_of_numbers(Decimal(str(cell)) for cell in cells)


def _whole_multiples(values: np.ndarray, power: float) -> np.ndarray | None:
    """The whole numbers that give these values when divided by `power`, if there are such."""
    scaled = np.rint(np.multiply(values, power, dtype=np.float64))
    divided = (scaled / power).astype(values.dtype, copy=False)
    return scaled if np.array_equal(divided, values) else None


def ratio_of_text(text: "pl.Series") -> Ratio:
    """Decimals such as -1.5e-7. Null, NaN and infinity give 0."""
    import polars as pl

    mantissa, exponent = text.str.to_lowercase().str.split_exact("e", 1).struct.unnest()
    whole, fraction = mantissa.str.split_exact(".", 1).struct.unnest()
    fraction = fraction.fill_null("")
    digits = (whole + fraction).cast(pl.Int64, strict=False)
    if digits.null_count() > text.null_count():
        decimals = (Decimal(cell or 0) for cell in text.to_list())
        return ratio_of_numbers(each if each.is_finite() else 0 for each in decimals)
    places = fraction.str.len_bytes() - exponent.cast(pl.Int64).fill_null(0)
    most = int(places.to_numpy().max(initial=0))
    shifts = most - places.to_numpy()
    powers = np.array([10**shift for shift in range(shifts.max(initial=0) + 1)], object)
    return Ratio(digits.fill_null(0).to_numpy().astype(object) * powers[shifts], 10**most)
