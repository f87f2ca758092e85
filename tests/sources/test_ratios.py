from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from sumsq.sources.decimals import ratio_as_printed, ratio_of_text


def fractions(ratio):
    return [Fraction(int(top), ratio.denominator) for top in ratio.numerators]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_floats_mean_the_decimals_they_print_as(dtype):
    rng = np.random.default_rng(0)
    any_bits = np.frombuffer(rng.bytes(24_000), dtype)
    values = np.concatenate([any_bits[np.isfinite(any_bits)], rng.normal(size=3000).astype(dtype)])
    assert fractions(ratio_as_printed(values)) == [Fraction(str(value)) for value in values]


@pytest.mark.parametrize("more", [[], ["0.1234567890123456789012345"]])
def test_text_means_what_it_says(more):
    cells = ["-.5", "+5.", "1E+05", "-0.0012e-3", "007", *more]
    assert fractions(ratio_of_text(pl.Series([*cells, None]))) == [*map(Fraction, cells), 0]
