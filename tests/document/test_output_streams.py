"""What writing a file or showing progress leaves as it was."""

import io
import os
import stat
import sys

from sumsq import progress
from sumsq.writing import replacing


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_bar_leaves_the_programs_own_messages_alone(monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_BAR", 0)
    with progress.Bar("Reading") as bar:
        bar.show(0.5)
        print("[/path] is read", end="", file=sys.stderr, flush=True)
    assert "Reading" in terminal.getvalue()
    assert "[/path] is read" in terminal.getvalue()


def test_the_draft_of_a_private_file_is_private(tmp_path):
    path = tmp_path / "model.json"
    path.touch(0o600)
    with replacing(path) as stream:
        assert stat.S_IMODE(os.fstat(stream.fileno()).st_mode) == 0o600
