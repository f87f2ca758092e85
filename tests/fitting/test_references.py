"""NIST's certified values and R's recorded answers. r/record.R says how to add a case."""

import json
import re
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from oracles import SHARED, digits, needs_shared, shared_json
from scipy import stats

import sumsq

NIST = shared_json("nist/certified.json", {})
PUBLIC_CASES = shared_json("r/cases.json", [])
OWN = Path(__file__).parent / "r"


@needs_shared
@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize(
    ("exact", "coef_digits", "se_digits"), [(False, 13, 12), (True, 14.3, 14.3)]
)
def test_nist(name, exact, coef_digits, se_digits):
    certified = NIST[name]
    fit = sumsq.fit(certified["formula"], SHARED / "nist" / f"{name}.csv", exact=exact)
    assert digits(fit.coef, list(map(Fraction, certified["coef"]))) >= coef_digits
    assert digits(fit.se, list(map(Fraction, certified["se"]))) >= se_digits
    assert digits(fit.sigma, Fraction(certified["residual_sd"])) >= se_digits
    assert digits(fit.r2, Fraction(certified["r_squared"])) >= se_digits


def same(got, recorded):
    got, recorded = np.asarray(got, float), np.asarray(recorded, float)
    floor = 1e-13 * np.nanmax(np.abs(recorded), initial=0) if recorded.ndim else 0
    np.testing.assert_allclose(got, recorded, rtol=1e-9, atol=floor)


def r_spelling(name):
    name = re.sub(r"TRUE|\[True\]", "", name).replace("[False]", "FALSE")
    return re.sub(r"factor\(|I\(|[()\[\]]", "", name)


@pytest.mark.parametrize("path", sorted(OWN.glob("answers/*.json")), ids=lambda path: path.stem)
@pytest.mark.parametrize("exact", [False, True])
def test_r_on_seeded_data(path, exact):
    case = json.loads(path.read_text(encoding="utf-8"))
    frame = pl.read_csv(OWN / "data.csv", null_values="NA").head(case["head"])
    compare_with_r(case, frame, frame, exact)


@needs_shared
@pytest.mark.parametrize("case", PUBLIC_CASES, ids=lambda case: case["id"])
@pytest.mark.parametrize("exact", [False, True])
def test_r_on_public_data(case, exact):
    path = SHARED / "r" / case["file"]
    compare_with_r(case, path, pl.read_csv(path, null_values="NA", infer_schema_length=None), exact)


def compare_with_r(case, source, frame, exact):
    """Fit `source`, and check every statistic that the case records. `frame` has the same rows."""
    options = {name: case.get(name) for name in ("weights", "cluster", "cov", "order")}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sumsq.SumsqWarning)
        fit = sumsq.fit(case["formula"], source, exact=exact, lags=case["lag"], **options)
    r = case["expected"]
    r = r | r.get("offset_subtracted", {})
    if "f" not in r or case["cov"] != "classical" or "offset_subtracted" in r:
        r |= {"f": r["wald_f"], "f_p": r["wald_f_p"]}
    if case["cluster"]:
        clustered = r["cluster_df"]
        assert np.ravel(fit.n_clusters).tolist() == clustered["n_clusters"]
        r |= {key: clustered[key] for key in ("p", "ci_low", "ci_high") if key in clustered}
        slopes = r["rank"] - ("(Intercept)" in r["names"])
        r["f_p"] = stats.f.sf(r["wald_f"], slopes, clustered["df"])

    assert list(map(r_spelling, fit.names)) == list(map(r_spelling, r["names"]))
    assert list(map(r_spelling, fit.aliased)) == list(map(r_spelling, r["aliased"]))
    assert (fit.df_resid, fit.nobs, fit.rank) == (r["df"], r["nobs"], r["rank"])
    for name in (
        "coef",
        "se",
        "t",
        "sigma",
        "rss",
        "r2",
        "adj_r2",
        "f",
        "f_p",
        "loglik",
        "aic",
        "bic",
    ):
        same(getattr(fit, name), r[name])
    np.testing.assert_allclose(fit.p, np.array(r["p"], float), rtol=1e-9)
    same(fit.conf_int().T, [r["ci_low"], r["ci_high"]])
    kept = ~np.isnan(fit.coef)
    same(fit.vcov if len(r["vcov"]) == len(kept) else fit.vcov[kept][:, kept], r["vcov"])

    if predicted := r.get("predict"):
        new = frame[predicted["rows"]]
        for kind in ("confidence", "prediction"):
            bounds = [predicted[key] for key in ("fit", f"{kind[:4]}_low", f"{kind[:4]}_high")]
            same(fit.predict(new, interval=kind).to_numpy().T, bounds)
    if rows := r.get("influence"):
        table = fit.influence()[rows["rows"]]
        same(fit.residuals()[rows["rows"]], rows["residuals"])
        same(table["leverage"], rows["hat"])
        same(table["cooks_distance"], rows["cooks"])
        same(table["studentized"], rows["rstudent"])
    if "durbin_watson" in r:
        same(fit.diagnostics()["statistic"][0], r["durbin_watson"])
    if "durbin_watson_p" in r:
        same(fit.diagnostics()["p"][0], r["durbin_watson_p"])
    if bera := r.get("jarque_bera"):
        same(fit.diagnostics().row(2)[1:], [bera["statistic"], bera["p"]])
    if "breusch_pagan" in r:
        pagan = r["breusch_pagan"]["studentized"]
        same(fit.diagnostics().row(1)[1:], [pagan["statistic"], pagan["p"]])
    for kind in (1, 2):
        for column in ("df", "sum_sq", "f", "p") if f"anova{kind}" in r else ():
            same(fit.anova(type=kind)[column], r[f"anova{kind}"][column])
    if "vif" in r:
        same(fit.vif()["vif"], r["vif"]["vif"])
    if hypothesis := r.get("hypothesis"):
        result = fit.test(", ".join(hypothesis["text"]))
        same([result.f, result.p], [hypothesis["f"], hypothesis["p"]])
