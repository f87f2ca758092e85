"""A covariance or an estimator that registers itself is known to the whole product."""

import numpy as np
import pytest
from oracles import BASE

import sumsq
from sumsq.covariance import COVARIANCES, CovarianceEstimator
from sumsq.estimators import ESTIMATORS, Estimator
from sumsq.variants import keyword


class Inflated(CovarianceEstimator):
    name = "inflated"
    factor: float = keyword(1.0, float, "F", "Multiplies the errors.")

    def without_rows(self, factorization):
        classical = super().without_rows(factorization)
        return classical._replace(sigma=classical.sigma * self.factor)

    def notes(self, covariance, roles):
        return [f"Errors are inflated {self.factor:g} times."]


class Shrunk(Estimator):
    name = "shrunk"
    title = "Shrunken regression"
    shrink: float = keyword(0.0, float, "S", "The root of the penalty.")

    def solve(self, problem):
        return problem.solve(self.shrink**2)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for registry, variant in ((COVARIANCES, Inflated), (ESTIMATORS, Shrunk)):
        monkeypatch.setattr(registry, "keywords", dict(registry.keywords))
        monkeypatch.setitem(registry, variant.name, variant)
        registry.register(variant)


def saved_and_loaded(fit, folder):
    fit.save(folder / "model.json")
    return sumsq.load(folder / "model.json")


def test_a_covariance(tmp_path):
    right = 3 * sumsq.fit("y ~ x", BASE).se
    fit = saved_and_loaded(sumsq.fit("y ~ x", BASE, cov="inflated", factor=3), tmp_path)
    assert fit.cov_type == "inflated" and "inflated 3 times" in str(fit)
    np.testing.assert_allclose(fit.se, right, rtol=1e-14)
    for each in (fit, sumsq.fit("y ~ x", BASE, cov="inflated", factor=3, exact=True)):
        assert each.f == pytest.approx((fit.coef[1] / right[1]) ** 2) == each.t[1] ** 2
    groups = sumsq.fit_groups("y ~ x", BASE, by=[0] * 6, cov="inflated", factor=3)
    np.testing.assert_allclose(groups.se[0], right, rtol=1e-14)
    with pytest.raises(sumsq.SumsqError, match='only to cov="inflated"'):
        sumsq.fit("y ~ x", BASE, factor=3)


def test_an_estimator(tmp_path):
    right = sumsq.fit("y ~ x", BASE, ridge=4).coef
    fit = saved_and_loaded(sumsq.fit("y ~ x", BASE, shrink=2), tmp_path)
    assert str(fit).startswith("Shrunken regression") and np.isnan(fit.se).all()
    np.testing.assert_allclose(fit.coef, right, rtol=1e-14)
    groups = sumsq.fit_groups("y ~ x", BASE, by=[0] * 6, shrink=2)
    np.testing.assert_allclose(groups.coef[0], right, rtol=1e-14)
    with pytest.raises(sumsq.SumsqError, match="conflicts"):
        sumsq.fit("y ~ x", BASE, shrink=2, ridge=1)
