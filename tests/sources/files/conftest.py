from pathlib import Path

import pytest

from sumsq.sources.files import read
from sumsq.sources.files.formats import typed
from sumsq.sources.files.text import delimited, streams


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def opened():
    def save_and_read(contents, name="a.csv", **options):
        Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read(name, **options)

    return save_and_read


@pytest.fixture
def small_parts(monkeypatch):
    """A few thousand rows then make many parts, and outrun the sample."""
    monkeypatch.setattr(streams, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(streams, "MARGIN_BYTES", 512)
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 512)
    monkeypatch.setattr(typed, "SLICE_CELLS", 1000)
