"""Output that is closed, full, or short of characters."""

import os
import sys

import pytest
from click.testing import CliRunner
from oracles import ROOT
from processes import python

import sumsq
from sumsq.cli import main
from sumsq.typeset import for_encoding

HEIGHTS = str(ROOT / "examples/heights.csv")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")


@pytest.fixture
def commands(tmp_path):
    sumsq.fit("son ~ father", HEIGHTS).save(model := str(tmp_path / "model.json"))
    return {
        "fit": ["fit", HEIGHTS],
        "derive": ["derive", HEIGHTS],
        "predict": ["predict", model, HEIGHTS],
        "help": ["--help"],
    }


@pytest.mark.parametrize("encoding", ["cp1252", "ascii", "cp437"])
def test_a_derivation_is_spelled_in_what_the_stream_has(encoding):
    result = CliRunner(charset=encoding).invoke(main, ["derive", HEIGHTS, "son ~ father"])
    assert result.exit_code == 0 and "\\" not in result.stdout
    assert "dL/db = (1/6) (12 b + 20.34 w - 20.76)" in result.stdout
    assert "(X'X)^-1 = [ 57773/1875  -18.08 ]\n" in result.stdout
    assert "           [     -18.08    32/3 ]\n" in result.stdout


def test_only_what_the_encoding_lacks_is_spelled():
    assert for_encoding("é² × 10⁻² 身", "cp1252") == "é² × 10^-2 \\u8eab"
    assert for_encoding("é² × 10⁻² 身", "utf-8") == "é² × 10⁻² 身"


@on_linux
@pytest.mark.parametrize("name", ["fit", "derive", "predict"])
def test_standard_output_closed(commands, name):
    done = python("-m", "sumsq", *commands[name], preexec_fn=lambda: os.close(1))
    assert done.returncode == 2 and "Error: Standard output is closed" in done.stderr


@on_linux
@pytest.mark.parametrize("name", ["fit", "predict", "help"])
def test_standard_output_full(commands, name):
    with open("/dev/full", "w") as full:
        done = python("-m", "sumsq", *commands[name], stdout=full)
    assert done.returncode == 2 and "No space" in done.stderr.splitlines()[-1]


@on_linux
@pytest.mark.parametrize("fate", ["closed", "full"])
def test_a_warning_that_cannot_be_shown(tmp_path, fate):
    (path := tmp_path / "a.csv").write_text("x,z,y\n1,2,2\n2,4,3\n3,6,5\n4,8,4\n")
    with open("/dev/full", "w") as full:
        options = {"stderr": full} if fate == "full" else {"preexec_fn": lambda: os.close(2)}
        done = python("-m", "sumsq", "fit", path, "y ~ x + z", **options)
    assert done.returncode == 0 and done.stdout.startswith("Linear regression")


@on_linux
@pytest.mark.parametrize(
    ("name", "flag", "suffix"),
    [
        *(("predict", "-o", suffix) for suffix in ("csv", "parquet")),
        *(("fit", "--plot", suffix) for suffix in ("png", "svg", "pdf")),
        ("fit", "--save", "json"),
        ("fit", "--report", "html"),
    ],
)
def test_files_on_a_full_disk(commands, tmp_path, name, flag, suffix):
    (path := tmp_path / f"out.{suffix}").symlink_to("/dev/full")
    result = CliRunner().invoke(main, [*commands[name], flag, str(path)])
    assert result.exit_code == 2 and "No space left on device. Free some" in result.stderr


@on_linux
def test_a_full_temporary_folder(commands, tmp_path):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    path = tmp_path / "out.parquet"
    done = python("-m", "sumsq", *commands["predict"], "-o", path, preexec_fn=limit)
    assert done.returncode == 2 and "temporary folder" in done.stderr.splitlines()[-1]
    assert os.listdir(tmp_path) == ["model.json"]


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_printing_from_python(encoding):
    code = r"""
import sumsq
data = {"\u8eab": [1, 2, 3, 4], "y": [2, 3, 5, 4]}
steps = sumsq.derive("y ~ .", data)
for each in (steps, steps.matrix, sumsq.fit("y ~ .", data), sumsq.fit_rolling("y ~ .", data, 3)):
    print(each)
"""
    done = python("-c", code, environment={"PYTHONIOENCODING": encoding}, encoding=encoding)
    assert done.returncode == 0 and "(X'X)^-1" in done.stdout


@on_linux
@pytest.mark.parametrize(
    ("name", "flags"),
    [("fit", []), ("predict", []), ("predict", ["-o", "/dev/stdout"]), ("help", [])],
)
def test_a_closed_pipe_ends_quietly(commands, name, flags):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        done = python("-m", "sumsq", *commands[name], *flags, stdout=pipe)
    assert (done.returncode, done.stderr) == (141, "")
