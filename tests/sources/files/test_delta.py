import glob
import json
import struct
import sys
import uuid
import zlib
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable
from pyarrow import parquet
from sources.files.loading import load

import sumsq
from sumsq.errors import SumsqError
from sumsq.sources.files import read

ROWS = pl.DataFrame({"k": ["007", "a b"] * 3, "x": range(6), "y": [1.0, 3, 5, 7, 9, 11]})


def rows_of(path):
    return sorted(zip(*load(read(path), "x", "y", "k").values(), strict=True))


def commit(*actions):
    log = Path("lake/t/_delta_log")
    name = f"{len(list(log.glob('*.json'))):020}.json"
    (log / name).write_text("\n".join(map(json.dumps, actions)))


@pytest.fixture
def overwritten():
    options = {"partition_by": ["k"]}
    ROWS.with_columns(y=0.0).write_delta("lake/t", delta_write_options=options)
    ROWS.write_delta("lake/t", mode="overwrite")
    DeltaTable("lake/t").create_checkpoint()


def test_the_current_version_however_it_is_reached(overwritten):
    expanded = glob.glob("lake/t/**/*.parquet", recursive=True)
    for path in ("lake/t", "lake", "lake/*", "lake/t/*", "lake/**", "lake/**/*.parquet", expanded):
        assert rows_of(path) == ROWS.select("x", "y", "k").rows()
    assert list(sumsq.fit("y ~ x", "lake/t", exact=True).coef) == [1, 2]


def test_a_part_of_a_table_is_refused(overwritten):
    for path in ("lake/t/k=007", "lake/t/k=007/*.parquet", glob.glob("lake/t/k=007/*")):
        with pytest.raises(SumsqError, match="part of a Delta Lake table"):
            read(path)


def test_without_the_extra_nothing_is_read(overwritten, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    for path in ("lake/t", "lake/**/*.parquet"):
        with pytest.raises(SumsqError, match=r"sumsq\[delta\]"):
            read(path)


def test_a_source_follows_its_table(overwritten):
    source = read("lake/t")
    DeltaTable("lake/t").delete("x > 1")
    assert sorted(load(source)["x"]) == [0, 1]


def first_file():
    first = Path("lake/t/_delta_log/00000000000000000000.json").read_text().splitlines()
    (added,) = (action["add"] for action in map(json.loads, first) if "add" in action)
    return added


def test_int96_times_that_would_be_clipped_are_refused():
    years = {"near": 1971, "far": 9999, "old": 1500}
    rows = pl.DataFrame({name: [datetime(year, 1, 1, tzinfo=UTC)] for name, year in years.items()})
    rows.write_delta("lake/t")
    path = Path("lake/t/spark.parquet")
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    parquet.write_table(rows.to_arrow(), path, **options)
    commit(
        {"remove": {"path": first_file()["path"], "dataChange": True}},
        {"add": first_file() | {"path": path.name, "size": path.stat().st_size}},
    )
    assert load(read("lake/t"), "near") == {"near": [365]}
    for name in ("far", "old"):
        with pytest.raises(SumsqError, match=r"INT96 .* row 1 of 'lake/t'"):
            load(read("lake/t"), name)


def test_deletion_vectors(small_parts):
    pl.DataFrame({"x": range(2000)}).write_delta("lake/t")
    added, deleted = first_file(), [1, 1500]
    # A portable 64-bit Roaring bitmap with one array of 16-bit row numbers.
    bitmap = struct.pack("<IQIIIHHI2H", 1681511377, 1, 0, 12346, 1, 0, 1, 16, *deleted)
    stored = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    Path(f"lake/t/deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(stored)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "cardinality": 2}
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    commit(
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": vector | {"sizeInBytes": len(bitmap)}}},
    )
    for path in ("lake/t", "lake/t/*"):
        assert load(read(path))["x"] == [x for x in range(2000) if x not in deleted]


def test_column_mapping_is_refused_by_name():
    ROWS.write_delta("lake/t")
    commit({"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}})
    with pytest.raises(SumsqError, match=r"not read.*column mapping"):
        read("lake/t")


@pytest.mark.parametrize(
    ("marker", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a", "Hudi")]
)
def test_other_tables_with_versions_are_refused(marker, name):
    Path("t", marker).parent.mkdir(parents=True)
    Path("t", marker).write_text("{}")
    ROWS.write_parquet("t/a.parquet")
    for path in ("t", "t/**/*.parquet"):
        with pytest.raises(SumsqError, match=name):
            read(path)
