"""Running Python in a process of its own."""

import os
import subprocess
import sys

from oracles import ROOT


def python(*arguments, environment=None, **options):
    paths = [str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | (environment or {}),
        cwd=ROOT,
        text=True,
        timeout=240,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )


def run(code, **environment):
    """What the code prints. It must succeed."""
    done = python("-c", code, environment=environment)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr, done.stderr  # as from a thread or an exit handler
    return done.stdout
