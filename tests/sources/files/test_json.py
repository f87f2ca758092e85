import json
import pickle

import pandas as pd
import pytest
from sources.files.loading import batches, load, said

import sumsq
from sumsq.errors import SumsqError
from sumsq.sources.base import Request, Use
from sumsq.sources.files import read
from sumsq.sources.files.formats import json_lines

COLUMNS = {"x": [1, 2, None, 4], "y": [0.5, 1, 2, 3], "g": ["a", "b", "a", None]}
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture(params=["document", "lines", "short blocks"])
def dumps(request, monkeypatch):
    if request.param == "short blocks":
        monkeypatch.setattr(json_lines, "BLOCK_BYTES", 128)
    return json.dumps if request.param == "document" else lines


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
@pytest.mark.parametrize("index", [[7, 3, 5, 9], list("pqrs")])
@pytest.mark.parametrize("indent", [None, 2])
def test_pandas_orients(opened, orient, index, indent):
    text = pd.DataFrame(COLUMNS, index).to_json(orient=orient, indent=indent)
    assert load(opened(text, "unnamed")) == COLUMNS


@pytest.mark.parametrize(
    "document",
    [
        COLUMNS,
        [list(COLUMNS), *(list(record.values()) for record in RECORDS)],
        {"count": 4, "tags": ["a"], "links": [{"next": None}], "results": RECORDS},
        {"meta": {"page": 1}, "result": {"records": RECORDS}},
        [{"page": 1}, RECORDS],
        {"latitude": 1.5, "hourly": COLUMNS},
    ],
)
def test_shapes_of_documents(opened, document):
    assert load(opened(json.dumps(document), "a.json")) == COLUMNS


def test_the_key_of_a_table_is_said(opened):
    assert "under 'data'" in said(opened(json.dumps({"data": RECORDS}), "a.json"))


def test_nested_records_have_dotted_names(opened, dumps):
    records = [{"a": None}] * 20 + [{"a": {"b": 1, "c": {"d": 2}}}, {"a": {"b": 3}}]
    expected = {"a.b": [None] * 20 + [1, 3], "a.c.d": [None] * 20 + [2, None]}
    assert load(opened(dumps(records))) == expected


@pytest.mark.parametrize(
    ("early", "late"),
    [(1, 0.5), (None, 2**60 + 1), (None, "a"), (True, 2), (1, 1e300), (1, float("inf"))],
)
def test_a_type_may_change_late(opened, dumps, early, late):
    records = [{"v": early}] * 300 + [{"v": late, "new": 7}]
    assert load(opened(dumps(records))) == {"v": [early] * 300 + [late], "new": [None] * 300 + [7]}


@pytest.mark.parametrize("late", ["oops", [1], {"b": 1}])
def test_a_late_value_that_is_no_number_stops_the_fit(opened, dumps, late):
    source = opened(dumps([{"v": 0.5, "w": 1}] * 300 + [{"v": late, "w": 1}]))
    with pytest.raises(SumsqError, match=r"'v'.*row 301 of 'a.csv'"):
        load(source, "v")
    assert load(source, "w") == {"w": [1] * 301}


def test_pythons_nan_is_missing(opened, dumps):
    records = [{"x": 1.5, "g": "NaN "}, {"x": float("nan"), "g": float("nan")}, {"x": 2, "g": "b"}]
    assert load(opened(dumps(records))) == {"x": [1.5, None, 2], "g": ["NaN ", None, "b"]}


def test_lines_come_in_blocks(opened, monkeypatch):
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 256)
    source = opened("\ufeff" + lines(RECORDS * 50).replace("\n", "\r\n\r\n").strip())
    assert load(source) == {name: cells * 50 for name, cells in COLUMNS.items()}
    assert max(batch.rows for batch in batches(source)) < 12
    last = pickle.loads(pickle.dumps(list(source.parts(Request((("y", Use.AUTO),))))))[-1]()
    assert last.locate(last.rows - 1) == "row 200 of 'a.csv'"


def test_decimals_are_exact(opened, dumps):
    fit = sumsq.fit("y ~ 1", opened(dumps([{"y": 0.1}, {"y": 0.2}])), exact=True)
    assert list(fit.coef) == [0.15]  # and not 0.15000000000000002


@pytest.mark.parametrize("header", ["[time],[mV]", "{a},{b}", "[[a]],b", '{"a"},b', "[1],[2]"])
def test_a_header_in_brackets_is_text(opened, header):
    assert list(load(opened(f"{header}\n1,2\n3,4\n")).values()) == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"x": 1}\n{"x": 2}\n{"x": ', "Line 3 of 'a.json' is not valid JSON"),
        ('{"x": 1}\n[2]\n', "Line 2 of 'a.json' is not a record"),
        ('[{"x": 1},\n{"x": 2', "Line 2 of 'a.json' is not valid JSON"),
        (json.dumps({"a": RECORDS, "b": RECORDS}), "several tables, under 'a', 'b'"),
        ('{"x": [1, 2], "y": [1]}', "holds no table"),
        ('[{"g": "\\ud800"}]', "corrupt"),
        ("[]", "holds no table"),
        ("{}\n{}", "are empty"),
        pytest.param("[" * 100_000, "nested too deep", id="deep"),
        (b'[{"g": "caf\xe9"}]', "encoding='cp1252'"),
    ],
)
def test_bad_json(opened, text, cause):
    with pytest.raises(SumsqError, match=cause):
        opened(text, "a.json")


def test_another_encoding(opened, dumps):
    text = dumps([{"g": "caf?"}] * 2).replace("?", "é").encode("cp1252")
    assert load(opened(text, encoding="cp1252")) == {"g": ["café"] * 2}


def test_a_saved_model_is_not_data():
    sumsq.fit("y ~ 1", COLUMNS).save("model.json")
    with pytest.raises(SumsqError, match="is a saved sumsq model"):
        read("model.json")


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("first_line", ["// exported 2021", "```json"])
def test_a_line_above_json_is_named_and_not_read_as_a_table(name, first_line, opened):
    with pytest.raises(SumsqError, match=f"Line 1 of '{name}' is not valid JSON"):
        opened(first_line + '\n{"x": [1, 2], "y": [3, 4]}\n', name)


def test_levels_that_differ_only_in_spaces_are_noted(opened, dumps):
    records = [{"g": g, "y": y} for y, g in enumerate([" a ", "a", "b", "a"])]
    with pytest.warns(sumsq.SumsqWarning, match="Kept ' a ' and 'a' as two levels of 'g'"):
        assert sumsq.fit("y ~ g", opened(dumps(records))).names == ["Intercept", "g[a]", "g[b]"]
