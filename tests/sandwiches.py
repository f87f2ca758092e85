"""Robust covariances in plain fractions."""

from fractions import Fraction

import numpy as np


def shortened(numbers):
    """Fractions cut to 300 bits, so that sums of them stay quick."""

    def cut(number):
        unit = Fraction(2) ** (
            number.numerator.bit_length() - number.denominator.bit_length() - 300
        )
        return number // unit * unit

    return np.frompyfunc(cut, 1, 1)(numbers)


def cluster_covariance(exact, labels):
    scores = shortened(exact.influences)
    totals = np.array([scores[labels == label].sum(axis=0) for label in set(labels)])
    count = len(totals)
    return totals.T @ totals * Fraction(count * (len(labels) - 1), (count - 1) * int(exact.df))


def hac_covariance(scores, lags):
    covariance = scores.T @ scores
    for lag in range(1, lags + 1):
        cross = scores[lag:].T @ scores[:-lag] * Fraction(lags + 1 - lag, lags + 1)
        covariance = covariance + cross + cross.T
    return covariance
