"""CR2 and its tests as Pustejovsky and Tipton (2018) write them: n × n matrices, to 120 digits."""

import itertools

import mpmath
import numpy as np
from oracles import Exact, fractions, inverse

mp = mpmath.mp.clone()
mp.dps = 120


def precise(values):
    return np.frompyfunc(lambda x: mp.mpf(x.numerator) / x.denominator, 1, 1)(fractions(values))


def inverse_root(matrix):
    """Of a symmetric matrix, and Moore and Penrose's if it is singular."""
    values, vectors = mp.eigsy(mp.matrix(matrix.tolist()))
    vectors = np.array(vectors.tolist())
    return vectors * [1 / mp.sqrt(v) if v > 1e-100 else 0 for v in values] @ vectors.T


class DenseCR2:
    def __init__(self, exact: Exact, clusters):
        X, n = precise(exact.X), len(exact.X)
        influence = precise(exact.bread) @ X.T * precise(exact.w)
        annihilator = np.eye(n, dtype=int) - X @ influence
        self.coef, self.maps = precise(exact.coef), []  # from y to each cluster's adjusted score
        scores = []
        for label in np.unique(clusters):
            own = annihilator[clusters == label]
            adjusted = influence[:, clusters == label] @ inverse_root(own @ own.T)
            self.maps.append(adjusted @ own)
            scores.append(adjusted @ precise(exact.residuals[clusters == label]))
        self.vcov = np.array(scores).T @ np.array(scores)
        self.se = np.array([float(mp.sqrt(v)) for v in self.vcov.diagonal()])

    def eta(self, C):
        maps = [precise(C) @ each for each in self.maps]
        mean = sum(each @ each.T for each in maps)
        scale = np.array([1 / mp.sqrt(v) for v in mean.diagonal()])
        normalizer = inverse_root(mean * np.outer(scale, scale)) * scale
        maps = [normalizer @ each for each in maps]
        pairs = (g @ h.T for g, h in itertools.product(maps, repeat=2))
        variance = sum((p * p.T).sum() + p.trace() ** 2 for p in pairs)
        return float(len(C) * (len(C) + 1) / variance)

    @property
    def df_t(self):
        return np.array([self.eta(row[None]) for row in np.eye(len(self.coef))])

    def htz(self, C):
        """F and its second degrees of freedom, for the hypothesis Cb = 0."""
        q, eta, values = len(C), self.eta(C), precise(C) @ self.coef
        vcov = precise(C) @ self.vcov @ precise(C).T
        as_fractions = np.frompyfunc(lambda x: fractions(int(x * 2**2000)) / 2**2000, 1, 1)
        chi2 = values @ precise(inverse(as_fractions(vcov))) @ values
        return float(chi2) * (eta - q + 1) / (eta * q), eta - q + 1
