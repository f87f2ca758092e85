"""Absorbed effects and instruments against the recorded answers of fixest and ivreg."""

import re
import warnings

import numpy as np
import pytest
from oracles import SHARED, needs_shared, shared_json

import sumsq

pytestmark = needs_shared

CASES = shared_json("models/cases.json", {"cases": []})["cases"]


def family(name):
    cases = [case for case in CASES if case["family"] == name]
    return pytest.mark.parametrize("case", cases, ids=[case["id"] for case in cases])


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=0)


def our_name(name):
    name = re.sub(r"^I\((\w+\^2)\)$", r"\1", name.replace("(Intercept)", "Intercept"))
    return re.sub(r"::(\d+)", r"[\1]", name)


def options_for(label):
    kind, *words = label.split()
    if kind == "dk":
        return {"cov": "DK", "order": words[0], "lags": int(words[1])}
    if kind == "nw":
        return {"cov": "HAC", "panel": words[0], "order": words[1], "lags": int(words[2])}
    return {"iid": {}, "hc1": {"cov": "HC1"}, "cluster": {"cluster": words}}[kind]


def fit_case(case, label="iid"):
    given = case["options"]
    parts = [given.get("x") or given["exog"], given["effects"]]
    if "endog" in given:
        parts.append(f"{given['endog']} ~ {given['instruments']}")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is aliased")
        return sumsq.fit(
            f"{given['y']} ~ {' | '.join(filter(None, parts))}",
            SHARED / "models" / case["file"],
            weights=given["weights"],
            singletons="drop" if given.get("drop_singletons", True) else "keep",
            **options_for(label),
        )


def places(fit, named):
    return [fit.names.index(our_name(name)) for name in named]


def check_covariances(case):
    for label, expected in case["expected"]["vcov"].items():
        fit = fit_case(case, label)
        se = expected.get("se_with_exact_rank", expected["se"])
        own = places(fit, se)
        assert fit.se[own] == close(list(se.values())), label
        if "se_with_exact_rank" not in expected:
            vcov = np.array(expected["vcov"])
            scale = np.outer(fit.se[own], fit.se[own])
            assert fit.vcov[np.ix_(own, own)] / scale == pytest.approx(vcov / scale, abs=1e-9)
            assert fit.df_t[own].tolist() == [expected["df_t"]] * len(own)
        yield fit, expected


@family("fixed_effects")
def test_fixed_effects(case):
    fit, expected = fit_case(case), case["expected"]
    assert fit.coef[places(fit, expected["coef"])] == close(list(expected["coef"].values()))
    assert fit.aliased == expected["dropped_collinear"]
    assert (fit.nobs, fit.singletons) == (expected["nobs"], expected["rows_dropped"])
    assert (fit.absorbed, fit.df_resid) == (expected["levels"], expected["df_resid_exact"])
    assert [fit.rss, fit.r2, fit.r2_within] == close(
        [expected[k] for k in ("rss", "r2", "r2_within")]
    )
    assert fit.digits >= 14

    rows = np.array(expected["first_kept_rows_1based"]) - 1
    assert fit.fitted()[rows] == close(expected["first_fitted"])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*a level was a singleton")
        assert fit.predict(SHARED / "models" / case["file"])[rows] == close(
            expected["first_fitted"]
        )
    assert len(list(check_covariances(case))) > 1


@family("iv")
def test_instruments(case):
    fit, expected = fit_case(case), case["expected"]
    assert fit.names == list(map(our_name, expected["coef"]))
    assert fit.coef == close(list(expected["coef"].values()))
    assert (fit.nobs, fit.df_resid) == (expected["nobs"], expected["df_resid_exact"])
    assert fit.rss == close(expected["rss"])

    tests = {name: row for name, *row in fit.iv_tests().iter_rows()}
    first = expected["first_stage_F"]
    for name, f in first["stat"].items():
        assert tests[f"First stage: {name}"][:2] == close([f, first["df1"]])
        assert fit.first_stage[name].df_resid == first["df2"]
    assert tests["Cragg-Donald"][0] == close(expected["cragg_donald"])
    assert tests["Wu-Hausman"] == close([expected["wu_hausman"][k] for k in ("stat", "df1", "p")])
    rubin = expected["anderson_rubin"]
    assert tests["Anderson-Rubin"] == close([rubin[k] for k in ("F", "df1", "p")])
    if "sargan" in expected:
        assert tests["Sargan"] == close([expected["sargan"][k] for k in ("stat", "df", "p")])
    else:
        assert np.isnan(tests["Sargan"][0])
    if "ends" in rubin:
        low, high = rubin["ends"]
        ends = [low, high] if rubin["set95"] == "interval" else [-np.inf, low, high, np.inf]
        assert np.ravel(fit.anderson_rubin()) == close(ends)

    for robust, recorded in check_covariances(case):
        statistics = dict(robust.iv_tests().select("test", "statistic").iter_rows())
        for name, wald in recorded.get("first_stage_wald_F_fixest", {}).items():
            assert statistics[f"First stage: {name.split('::')[1]}"] == close(wald["stat"])
