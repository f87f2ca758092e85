"""Compressed files, zip archives, what a folder's names tell, and formats that are not read."""

import bz2
import gzip
import io
import lzma
import pickle
import sqlite3
import sys
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.io
from pyarrow import orc
from sources.files.loading import load, said

from sumsq.errors import SumsqError
from sumsq.sources.files import archives, decompression, read

COLUMNS = {"x": [1, 2, 3], "y": [0.5, 4, 6]}
FRAME = pl.DataFrame(COLUMNS)
CSV = FRAME.write_csv().encode()


def written(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def zipped(members):
    def write(stream):
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, contents in members.items():
                archive.writestr(name, contents)

    return written(write)


def tarred(stream):
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))


def save(files):
    for name, contents in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(contents)


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": decompression.zstd.compress,
    "zip": lambda contents: zipped({"table": contents}),
}
TABLES = {
    "csv": CSV,
    "json": FRAME.write_json().encode(),
    "jsonl": FRAME.write_ndjson().encode(),
    "jsonl.gz": gzip.compress(FRAME.write_ndjson().encode()),
    "parquet": written(FRAME.write_parquet),
    "xlsx": written(FRAME.write_excel),
    "dta": written(lambda stream: FRAME.to_pandas().to_stata(stream, write_index=False)),
}


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("table", TABLES)
def test_any_table_in_any_archive(opened, monkeypatch, packer, table):
    contents = PACKERS[packer](TABLES[table])
    assert load(opened(contents, f"a.{table}.{packer}")) == COLUMNS
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(contents)))
    assert load(read("-")) == COLUMNS


@pytest.mark.parametrize("packer", PACKERS)
def test_text_streams_and_a_cut_is_named(opened, small_parts, packer):
    contents = PACKERS[packer](pl.DataFrame({"x": range(5000)}).write_csv().encode())
    assert load(opened(contents)) == {"x": list(range(5000))}
    with pytest.raises(SumsqError, match=r"'a.csv'.*cut off"):
        load(opened(contents[:-30]))


@pytest.mark.parametrize("packer", ["gz", "bz2", "xz", "zst"])
def test_joined_streams_are_all_read(opened, packer):
    assert load(opened(PACKERS[packer](CSV[:10]) + PACKERS[packer](CSV[10:]))) == COLUMNS


@pytest.mark.parametrize(
    "other",
    ["__MACOSX/d/._a.csv", ".DS_Store", "README.txt", "a.pdf", "Metadata_a.csv", "b.json", "e/"],
)
def test_one_table_among_other_members(opened, other):
    assert load(opened(zipped({other: b"z\n1\n", "d/a.csv": CSV}), "a.zip")) == COLUMNS


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (["a.csv", "b.csv", "README.txt"], r"several tables: 'a.csv', 'b.csv'\."),
        (["a.pdf", "b.png"], "no table: 'a.pdf', 'b.png'"),
        ([], "holds nothing"),
    ],
)
def test_an_archive_without_one_table(opened, members, cause):
    with pytest.raises(SumsqError, match=cause):
        opened(zipped(dict.fromkeys(members, CSV)), "a.zip")


def test_archives_within_archives_end(opened):
    with pytest.raises(SumsqError, match="archives within archives"):
        opened(gzip.compress(gzip.compress(gzip.compress(CSV))))


@pytest.mark.parametrize("packer", [*PACKERS, "xlsx"])
def test_only_a_file_past_both_limits_is_refused(opened, monkeypatch, packer):
    monkeypatch.setattr(archives, "UNPACKED_BYTES", 10_000)
    repeated = b"x,y\n" + b"1,2\n" * 100_000
    if packer == "xlsx":
        contents = zipped({"[Content_Types].xml": b"", "xl/worksheets/sheet1.xml": repeated})
    else:
        contents = PACKERS[packer](repeated)
        ordinary = pl.DataFrame({"x": range(5000)}).write_csv().encode()
        assert len(load(opened(PACKERS[packer](ordinary)))["x"]) == 5000
    with pytest.raises(SumsqError, match=r"'a.csv' unpacks to over .* 200 times its size"):
        opened(contents)


def test_a_folder_gives_tables_of_every_format():
    save({"d/1.csv": CSV, "d/2.csv.bz2": bz2.compress(CSV), "d/3.dta": TABLES["dta"]})
    save({"e/1.jsonl": TABLES["jsonl"], "e/2.jsonl.gz": TABLES["jsonl.gz"]})
    save({"f/1.json": TABLES["json"], "f/metadata.json": b"{}", "f/README.txt": b"Hello"})
    assert [load(read(folder))["x"] for folder in "def"] == [[1, 2, 3] * n for n in (3, 2, 1)]


@pytest.mark.parametrize(
    "stray", ["metadata.json", "run.json", "log.jsonl", "old.zip", "a.csv.xz", "a.dta", "b.tar.xz"]
)
def test_a_stray_file_is_left_out_of_a_folder(stray):
    save({"d/a.csv": CSV, f"d/{stray}": TABLES["json"]})
    source = read("d")
    assert load(source) == COLUMNS
    assert f"Left out 'd/{stray}'" in said(source)


@pytest.mark.parametrize(
    "path", ["d", "d/**/*.csv", "d/**", "d/*", ["d/_k=1/a.csv", "d/_temporary/0/a.csv"]]
)
def test_unfinished_files_are_skipped(path):
    save({"d/_k=1/a.csv": CSV, "d/_temporary/0/a.csv": CSV})
    assert load(read(path), "x", "y") == COLUMNS


@pytest.mark.parametrize("path", ["_d", "_d/*.csv", "*/../_d/*.csv", "_*/*.csv"])
def test_a_folder_that_was_typed_is_not_skipped(path):
    save({"_d/a.csv": CSV})
    assert load(read(path)) == COLUMNS


def test_a_partition_of_digits_stored_as_text_is_a_category():
    FRAME.with_columns(k=pl.Series(["007", "12", "ab"])).write_parquet("d", partition_by="k")
    assert load(read("d")) == COLUMNS | {"k": ["007", "12", "ab"]}


def sqlite_file():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table t (x)")
        return database.serialize()


UNREAD = {
    "R data": gzip.compress(b"X\n\0\0\0\3\0\4\4\1"),
    "R data file": lzma.compress(b"RDX3\nX\n\0\0\0\3"),
    "pickle": pickle.dumps(COLUMNS),
    "NumPy": written(lambda stream: np.save(stream, [1])),
    "NumPy file": written(lambda stream: np.savez(stream, x=[1], y=[2])),
    "MATLAB": written(lambda stream: scipy.io.savemat(stream, COLUMNS)),
    "HDF5": b"\x89HDF\r\n\x1a\n",
    "SQLite": sqlite_file(),
    "ORC": written(lambda stream: orc.write_table(FRAME.to_arrow(), stream)),
    "Avro": written(FRAME.write_avro),
    "PDF": zipped({"a.pdf": b"%PDF-1.7\n%\xe2\xe3"}),
    "Word": zipped({"[Content_Types].xml": b"", "word/document.xml": b""}),
    "HTML": b"\n<!DOCTYPE html>\n<html>",
    "XML": b"\xef\xbb\xbf<?xml version='1.0'?>",
    "tar": written(tarred),
    "image": b"\x89PNG\r\n\x1a\n",
}


@pytest.mark.parametrize("kind", UNREAD)
def test_a_format_that_is_not_read_is_named(opened, kind):
    with pytest.raises(SumsqError, match=f"'unnamed' is .*{kind}.*, which sumsq does not read"):
        opened(UNREAD[kind], "unnamed")


@pytest.mark.parametrize("header", ["ORC,b", "<head>,<tail>", "BZh9,b", "PK,b", "MATLAB,b"])
def test_text_that_starts_like_another_format(opened, header):
    assert list(load(opened(f"{header}\n1,2\n3,4\n")).values()) == [[1, 3], [2, 4]]


@pytest.mark.parametrize("codec", ["gz", "bz2", "xz", "zst"])
def test_a_damaged_later_stream_is_not_taken_for_the_end(codec, opened):
    first, second = PACKERS[codec](CSV), bytearray(PACKERS[codec](b"4,9\n7,1\n"))
    assert load(opened(first + second))["x"] == [1, 2, 3, 4, 7]
    second[0] ^= 0xFF
    with pytest.raises(SumsqError, match="cut off or corrupt"):
        load(opened(first + second))


@pytest.mark.parametrize("zeros", [4, 20_000])
def test_xz_streams_may_have_zeros_between_them(zeros, opened):
    streams = [lzma.compress(text) + bytes(zeros) for text in (CSV, b"4,9\n7,1\n")]
    assert load(opened(b"".join(streams)))["x"] == [1, 2, 3, 4, 7]
