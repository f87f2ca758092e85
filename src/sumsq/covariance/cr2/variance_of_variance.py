"""How much a CR2 covariance varies, if the errors are independent, normal and of variance 1.

For q combinations C, the adjusted scores of clusters g and h have a q × q covariance P_gh. With Z,
V and J as in hat_coordinates.py, and A = B^-½ for each cluster,

    P_gg = C·VᵀV·Cᵀ,    P_gh = T_g·J·T_hᵀ,    T = C·Vᵀ·A·Z

where VᵀV leaves out the directions in which B is singular. The variances of the cells of the
estimated covariance then add up to Σ tr(P²) + tr(P)², over all g and h.

That is kept for any later C in one of two forms: cluster by cluster, or as one quadratic form in
CᵀC. In both, C has the shape tests × q × coordinates, and T has tests × clusters × q × coordinates.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

SMALL_EIGENVALUE = 0.01  # of B. Above it, T is at most 10, and sums over all pairs do not cancel

_FLOATS_AT_ONCE = 1 << 18


class Spectra(NamedTuple):
    """A stack of clusters, each rotated so that its A is diagonal."""

    rows: np.ndarray  # Z, with a row of 0 where B is singular
    gains: np.ndarray  # the diagonal of A

    @property
    def is_small(self) -> np.ndarray:
        """Which eigenvalues of B are."""
        return self.gains > SMALL_EIGENVALUE**-0.5

    def loadings(self, c: np.ndarray) -> np.ndarray:
        """C·Vᵀ, as tests × clusters × q × rows."""
        tests, q, reported = c.shape
        flat = c.reshape(-1, reported) @ self.rows.reshape(-1, self.rows.shape[2])[:, :reported].T
        return flat.reshape(tests, q, *self.gains.shape).swapaxes(1, 2)

    def own_and_t(self, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """P_gg and T."""
        loadings = self.loadings(c)
        tests, clusters, q, size = loadings.shape
        adjusted = (loadings * self.gains[:, None]).swapaxes(0, 1).reshape(clusters, -1, size)
        t = (adjusted @ self.rows).reshape(clusters, tests, q, -1).swapaxes(0, 1)
        return loadings @ loadings.mT, t


class HighLeverage(NamedTuple):
    """The clusters whose B has a small eigenvalue that is not 0, a stack of one for each.

    Between two such eigenvectors T·J·Tᵀ would cancel, so their covariances are given.
    """

    clusters: list[Spectra]
    correlations: np.ndarray

    def own(self, c: np.ndarray) -> Iterator[np.ndarray]:
        """P_gg for each."""
        return (each.own_and_t(c)[0] for each in self.clusters)

    def with_others(self, c: np.ndarray, signed: np.ndarray) -> Iterator[np.ndarray]:
        """P_gh for each, with the ordinary clusters whose T·J is given."""
        return (_LargeAndRest.of(each, c).with_each(signed) for each in self.clusters)

    def in_pairs(self, c: np.ndarray, signs: np.ndarray) -> Iterator[np.ndarray]:
        """P_gh for each pair of them."""
        splits = [_LargeAndRest.of(each, c) for each in self.clusters]
        places = consecutive([len(each.large) for each in splits])
        for (g, of_g), (h, of_h) in itertools.combinations(zip(splits, places, strict=True), 2):
            between = h.loadings @ self.correlations[of_h, of_g] @ g.loadings.mT
            between += h.loadings @ (h.large * signs @ g.rest.mT)
            yield between[:, None] + g.with_each(h.rest[:, None] * signs)


class _LargeAndRest(NamedTuple):
    """One cluster's T = loadings·large + rest. Their sum would round away the rest."""

    loadings: np.ndarray  # C·Vᵀ along the eigenvectors of the small eigenvalues
    large: np.ndarray  # A·Z along the same
    rest: np.ndarray

    @classmethod
    def of(cls, cluster: Spectra, c: np.ndarray) -> "_LargeAndRest":
        loadings, is_small = cluster.loadings(c)[:, 0], cluster.is_small[0]
        adjusted = cluster.gains[0, :, None] * cluster.rows[0]
        rest = loadings[..., ~is_small] @ adjusted[~is_small]
        return cls(loadings[..., is_small], adjusted[is_small], rest)

    def with_each(self, signed: np.ndarray) -> np.ndarray:
        return signed @ self.large.T @ self.loadings.mT[:, None] + _with_each(self.rest, signed)


def consecutive(sizes: list[int]) -> list[slice]:
    stops = list(itertools.accumulate(sizes))
    return list(map(slice, [0, *stops], stops))


def _with_each(one: np.ndarray, many: np.ndarray) -> np.ndarray:
    """T_h·T_gᵀ for one cluster g and a stack of h."""
    tests, clusters, q, width = many.shape
    return (many.reshape(tests, -1, width) @ one.mT).reshape(tests, clusters, q, q)


def _variance(p: np.ndarray) -> np.ndarray:
    """Σ tr(P²) + tr(P)² over a stack, for each test."""
    traces = np.einsum("ngss->ng", p)
    return np.einsum("ngst,ngts->n", p, p) + np.einsum("ng,ng->n", traces, traces)


def _in_turns(c: np.ndarray, floats_each: int) -> list[np.ndarray]:
    return np.array_split(c, min(len(c), len(c) * floats_each // (8 * _FLOATS_AT_ONCE) + 1))


class ByCluster(NamedTuple):
    """It takes no more than a row of Z for each row, or for each coordinate, of each cluster."""

    signs: np.ndarray
    ordinary: list[Spectra]
    high: HighLeverage

    @property
    def n_clusters(self) -> int:
        return sum(len(each.rows) for each in self.ordinary) + len(self.high.clusters)

    def mean(self, reported: int) -> np.ndarray:
        """Σ P_gg, for C = I."""
        mean = np.zeros((reported, reported))
        for each in [*self.ordinary, *self.high.clusters]:
            mean += _products(each.rows[..., :reported].reshape(-1, reported))
        return mean

    def multiplications(self, q: int) -> int:
        """About how many one test takes."""
        return self.n_clusters * q**2 * len(self.signs) * min(self.n_clusters // 2, len(self.signs))

    def total(self, c: np.ndarray) -> np.ndarray:
        turns = _in_turns(c, self.n_clusters * c.shape[1] * len(self.signs))
        return np.concatenate([self._total(each) for each in turns])

    def _total(self, c: np.ndarray) -> np.ndarray:
        total, stacks = np.zeros(len(c)), [np.empty((len(c), 0, c.shape[1], len(self.signs)))]
        for spectra in self.ordinary:
            own, t = spectra.own_and_t(c)
            total += _variance(own)
            stacks.append(t)
        t = np.ascontiguousarray(np.concatenate(stacks, axis=1))
        pairs = itertools.chain(
            self.high.with_others(c, t * self.signs), self.high.in_pairs(c, self.signs)
        )
        total += sum(map(_variance, self.high.own(c))) + 2 * sum(map(_variance, pairs))
        return total + self._between(t)

    def _between(self, t: np.ndarray) -> np.ndarray:
        """The sum over g ≠ h, a cluster or a coordinate at a time."""
        tests, clusters, q, width = t.shape
        total = np.zeros(tests)
        if clusters <= 2 * width:
            for g in range(1, clusters):
                total += 2 * _variance(_with_each(t[:, g] * self.signs, t[:, :g]))
            return total
        for k, sign in enumerate(self.signs):
            sums = np.ascontiguousarray(t[..., k]).mT @ t.reshape(tests, clusters, -1)
            sums = sums.reshape(tests, q, q, width)  # Σ T[s, k]·T[t, l] over the clusters
            total += (
                sign * np.einsum("nstl,nstl->nl", sums, sums + sums.swapaxes(1, 2)) @ self.signs
            )
        return total - _variance(t * self.signs @ t.mT)


class QuadraticForm(NamedTuple):
    """In the upper triangle of CᵀC. Its size does not depend on the clusters."""

    matrix: np.ndarray

    def multiplications(self, q: int) -> int:
        return self.matrix.size

    def total(self, c: np.ndarray) -> np.ndarray:
        first, second = np.triu_indices(c.shape[2])
        totals = []
        for each in _in_turns(c, c.shape[2] ** 2):
            cells = (each.mT @ each)[:, first, second]
            totals.append(np.einsum("ni,ni->n", cells @ self.matrix, cells))
        return np.concatenate(totals)


class FourthMoments:
    """Sums a `QuadraticForm` as the clusters go by. Those of high leverage must be known first."""

    def __init__(self, signs: np.ndarray, reported: int, high: HighLeverage) -> None:
        self._signs, self._high, self._identity = signs, high, np.eye(reported)[None]
        self._of_t = np.zeros((reported * len(signs),) * 2)  # Σ T[a, k]·T[c, l]
        self._of_p = np.zeros((reported**2,) * 2)  # Σ P[a, b]·P[c, d], less what `_of_t` gives
        self.mean = np.zeros((reported, reported))  # Σ P_gg
        self.clusters_at_once = max(_FLOATS_AT_ONCE // len(self._of_t), 256)
        for own in high.own(self._identity):
            self._add_own(own[0])
        for pair in high.in_pairs(self._identity, signs):
            self._of_p += 2 * _products(pair[0])

    def _add_own(self, own: np.ndarray) -> None:
        self.mean += own.sum(axis=0)
        self._of_p += _products(own)

    def add(self, own: np.ndarray, t: np.ndarray) -> None:
        """P_gg and T of some ordinary clusters, for C = I."""
        self._add_own(own)
        self._of_t += _products(t)
        signed = t * self._signs
        self._of_p -= _products(signed @ t.mT)  # `_of_t` pairs each cluster with itself too
        for pairs in self._high.with_others(self._identity, signed[None]):
            self._of_p += 2 * _products(pairs[0])

    def add_spectra(self, spectra: Spectra) -> None:
        own, t = spectra.own_and_t(self._identity)
        self.add(own[0], t[0])

    def form(self) -> QuadraticForm:
        p, width = len(self.mean), len(self._signs)
        of_t = self._of_t.reshape(p, width, p, width)
        signed = of_t * self._signs[:, None, None] * self._signs
        sums = np.einsum("akcl,bkdl->abcd", signed, of_t, optimize=True)
        sums += self._of_p.reshape(p, p, p, p)
        # With M = CᵀC, tr(PM)² is P[a,b]·P[c,d]·M[a,b]·M[c,d], and tr(PMPM) has M[a,d]·M[c,b].
        form = sums + sums.transpose(0, 3, 2, 1)
        first, second = np.triu_indices(p)
        halves = np.where(first == second, 0.5, 1.0)
        form = form[first, second] + form[second, first]
        form = form[:, first, second] + form[:, second, first]
        return QuadraticForm(form * np.outer(halves, halves))


def _products(stack: np.ndarray) -> np.ndarray:
    """Σ vec·vecᵀ over a stack of matrices."""
    flat = stack.reshape(len(stack), -1)
    return flat.T @ flat
