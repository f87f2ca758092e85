import datetime
import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from oracles import BASE, digits

import sumsq
from sumsq.results import saving

DATA = {
    "x": [1.5, 2, 3, 4, 5, 6, 7, 8.25, 9, 10],
    "id": ["007", "7"] * 5,
    "day": [datetime.date(2020, 1, d * d % 28 + 1) for d in range(10)],
    "shift": [datetime.date(2020, 1, 1 + d // 5) for d in range(10)],
    "lone": [0] * 9 + [1],
    "w": [1, 2, 3, 1, 2, 3, 1, 2, 3, 1],
    "y": [2, 3, 5, 4, 7, 9, 8, 12, 11, 15],
}
FORMAT_1 = Path(__file__).parent / "models" / "format-1.json"


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ poly(x, 2) + C(id) + day", {}),
        ("log(y) ~ 0 + x:C(shift) + offset(w)", {"weights": "w", "cluster": "w"}),
        ("y ~ x + lone", {"cov": "HC3"}),
        ("y ~ x + I(2 * x)", {"exact": True}),
        ("y ~ x + I(2 * x)", {"aliased": "pinv", "y_err": "w"}),
        ("y ~ x + day", {"cov": "HAC", "lags": 2, "order": "x"}),
        ("y ~ x", {"ridge": 3}),
    ],
)
def test_a_loaded_fit_is_the_same_fit(formula, options, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sumsq.SumsqWarning)
        fit = sumsq.fit(formula, DATA, **options)
    fit.save(tmp_path / "model.json")
    loaded = sumsq.load(tmp_path / "model.json")
    assert (loaded.to_dict(), str(loaded), loaded.exact_coef) == (
        fit.to_dict(),
        str(fit),
        fit.exact_coef,
    )
    assert (loaded.residuals(data=DATA) == fit.residuals()).all()
    if "ridge" not in options:
        assert loaded.predict(DATA, "prediction").equals(fit.predict(DATA, "prediction"))
        assert loaded.anova(type=2).equals(fit.anova(type=2))
        assert loaded.test(f"`{fit.names[0]}` = 1") == fit.test(f"`{fit.names[0]}` = 1")


def test_format_1_still_opens():
    """The file holds `y ~ poly(x, 2) + C(id) + day` on DATA, with weights w and HC3 errors."""
    loaded = sumsq.load(FORMAT_1)
    fit = sumsq.fit("y ~ poly(x, 2) + C(id) + day", DATA, weights="w", cov="HC3")
    assert loaded.names == ["Intercept", "x", "x^2", "id[7]", "day"]
    for measure in (
        lambda f: [*f.coef, *f.se, f.r2, f.f, f.aic, f.mse, f.test("x = day").p],
        lambda f: f.predict(DATA, "prediction").to_numpy(),
        lambda f: f.vif()["vif"],
    ):
        assert digits(measure(loaded), measure(fit)) >= 12


def test_a_model_holds_no_rows(tmp_path):
    sizes = []
    for rows in (50, 50_000):
        x, y = np.random.default_rng(0).normal(size=(2, rows))
        sumsq.fit("y ~ x", {"x": x, "y": y, "note": ["private"] * rows}).save(
            path := tmp_path / "m.json"
        )
        assert "private" not in path.read_text()
        sizes.append(path.stat().st_size)
    assert abs(sizes[0] - sizes[1]) < 60


def leaves(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from leaves(value)


def test_any_damage_gives_a_clear_error_or_a_usable_model(tmp_path):
    text, path = FORMAT_1.read_text(), tmp_path / "m.json"
    edited = text.replace('"nobs": 10', '"nobs": 11')
    for damaged in (text[:-40], edited, "", "[]", "[" * 10**5, "\udcff", '{"format": "1"}'):
        path.write_text(damaged, errors="surrogateescape")
        with pytest.raises(sumsq.SumsqError, match="not a whole sumsq model"):
            sumsq.load(path)
    path.write_text(text.replace('"format": 1', '"format": 3'))
    with pytest.raises(sumsq.SumsqError, match="newer"):
        sumsq.load(path)

    document, refused = json.loads(text), 0
    for node, key in list(leaves(document["model"]))[::3]:
        kept = node[key]
        for node[key] in (None, "__import__('os')", 10**400, [], {"a": 1}):
            path.write_text(
                json.dumps(document | {"checksum": saving._checksum(document["model"])})
            )
            try:
                assert len(sumsq.load(path).coef) == 5
            except sumsq.SumsqError:
                refused += 1
        node[key] = kept
    assert refused > 200


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    fit, path = sumsq.fit("y ~ x", BASE), tmp_path / "m.json"
    with pytest.raises(sumsq.SumsqError, match="Cannot write"):
        fit.save(tmp_path / "nowhere" / "m.json")
    path.write_text("old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(sumsq.SumsqError, match="No space"):
        fit.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
