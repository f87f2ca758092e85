"""Seeded panels, and their exact regression on dummies. It shares no code with sumsq."""

import math
from fractions import Fraction

import numpy as np
from flint import fmpq, fmpq_mat
from oracles import fractions, root


def graph(kind, random):
    """The worker and the firm of each row."""
    if kind == "chain":
        worker = np.repeat(np.arange(24), 5)
        return worker, worker + np.tile([0, 0, 1, 1, 1], 24)
    if kind == "star":
        worker = np.repeat(np.arange(24), 5)
        return worker, np.where(np.tile([1, 1, 0, 0, 0], 24), 0, 1 + worker // 2)
    worker = np.repeat(np.arange(24), 5)
    firm = random.integers(0, 4, len(worker))
    return worker, firm + 4 * (worker % 3) if kind == "disconnected" else firm + 4 * (
        worker % 2
    ) * (firm > 0)


GRAPHS = ["chain", "star", "disconnected", "mixed"]


def panel(kind, seed):
    """Two predictors, two instruments for `p` and a response, all of which have effects."""
    random = np.random.default_rng(seed)
    worker, firm = graph(kind, random)
    rows = len(worker)
    data = {"worker": worker, "firm": firm, "year": random.integers(2000, 2004, rows)}

    def effects():
        return sum(random.normal(size=3000)[codes] for codes in (worker, firm))

    for name in ("a", "b", "z1", "z2"):
        data[name] = random.normal(size=rows) + effects()
    shock = random.normal(size=rows) * (1 + np.abs(data["a"]))
    data["p"] = data["z1"] - data["z2"] / 2 + data["a"] + shock / 2 + random.normal(size=rows)
    data["y"] = data["a"] - 2 * data["b"] + data["p"] + effects() + shock
    data["effects"] = effects()
    data["t"] = random.uniform(0, 10, rows)
    data["w"] = random.uniform(0.5, 3, rows)
    data["group"] = random.integers(0, 9, rows)
    order = random.permutation(rows) if seed % 2 else np.arange(rows)
    return {name: values[order] for name, values in data.items()}


def dummies(*columns):
    """A column for each combination of these columns' values."""
    keys = list(zip(*(np.asarray(each).tolist() for each in columns), strict=True))
    return np.array([[int(key == level) for level in sorted(set(keys))] for key in keys])


def _matrix(cells):
    cells = fractions(cells)
    return fmpq_mat(*cells.shape, [fmpq(c.numerator, c.denominator) for c in cells.flat])


def _fractions(matrix):
    cells = [Fraction(int(cell.p), int(cell.q)) for cell in matrix.entries()]
    return np.array(cells, object).reshape(matrix.nrows(), matrix.ncols())


def _times(*matrices):
    return _fractions(math.prod(map(_matrix, matrices[1:]), start=_matrix(matrices[0])))


def _fitted(X, w, Y):
    """The weighted projection of Y on the columns of X, and their rank."""
    if not X.shape[1]:
        return Y * 0, 0
    reduced, rank = _matrix(X).rref()
    X = X[:, [next(j for j, cell in enumerate(row) if cell) for row in reduced.tolist()[:rank]]]
    weighted = _matrix((X * w[:, None]).T)
    return _fractions(_matrix(X) * (weighted * _matrix(X)).solve(weighted * _matrix(Y))), rank


def columns_of(*columns):
    return np.column_stack([fractions(each) for each in columns])


class ExactPanel:
    """y on the columns X and the dummies D. With instruments Z, those for X, in two stages."""

    def __init__(self, y, X, D=(), weights=None, Z=None):
        self.y, self.raw = fractions(y), columns_of(*X)
        self.w = w = fractions(np.ones(len(y), int) if weights is None else weights)
        D = columns_of(*D) if len(D) else self.raw[:, :0]
        columns = np.column_stack([self.raw, self.y, *([] if Z is None else [columns_of(*Z)])])
        explained, self.absorbed = _fitted(D, w, columns)
        X, y, within_Z = np.split(columns - explained, np.array([0, 1]) + self.raw.shape[1], axis=1)
        self.X = X if Z is None else _fitted(within_Z, w, X)[0]
        weighted = (self.X * w[:, None]).T
        self.bread = _fractions(_matrix(_times(weighted, self.X)).inv())
        self.coef = _times(self.bread, weighted, y)[:, 0]
        self.residuals = (y - _times(X, self.coef[:, None]))[:, 0]
        self.rss = w @ self.residuals**2
        self.df = len(y) - self.absorbed - X.shape[1]
        self.tss_within = w @ y[:, 0] ** 2
        self.tss = w @ (self.y - w @ self.y / w.sum()) ** 2

    @property
    def se(self):
        return np.array([root(v * self.rss / self.df) for v in self.bread.diagonal()])

    def sandwich_se(self, factor, clusters=None):
        scores = _times(self.X * (self.w * self.residuals)[:, None], self.bread)
        if clusters is not None:
            scores = _times(dummies(clusters).T, scores)
        return np.array([root(v * factor) for v in _times(scores.T, scores).diagonal()])

    @property
    def hc1(self):
        return self.sandwich_se(Fraction(len(self.y), self.df))

    def digits_of(self, coef):
        """The worst coefficient's correct digits. Tiny ones count against 1e-6 of the response."""
        length, squares = self.w @ self.y**2, self.w @ self.raw**2
        worst = max(
            (Fraction(got) - right) ** 2 / max(right**2, length / own / 10**12)
            for got, right, own in zip(coef, self.coef, squares, strict=True)
        )
        return -math.log10(max(root(worst), 1e-17))
