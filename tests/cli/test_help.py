import subprocess
import sys

import click
import pytest
from click.testing import CliRunner
from oracles import HEIGHTS

from sumsq.cli import main


def test_the_list_of_commands_imports_none_of_them():
    script = (
        "import sys\n"
        "from sumsq.cli import main\n"
        "main(['--help'], standalone_mode=False)\n"
        "print([name for name in sys.modules if name.startswith(('sumsq.cli.', 'numpy', 'rich'))])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "Fit a linear model" in output
    assert output.endswith("[]\n")


def test_a_fit_of_a_small_text_file_imports_nothing_for_other_formats():
    script = (
        "import sys\n"
        "from sumsq.cli import main\n"
        "main(['fit', sys.argv[1]], standalone_mode=False)\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", script, HEIGHTS], capture_output=True, text=True)
    assert "0.514133" in done.stdout
    unneeded = {"numba", "matplotlib", "rich", "pyarrow", "pyreadstat", "python_calamine"}
    unneeded |= {"sumsq.sources.files.decompression", "xml.etree", "sumsq.many"}
    assert not unneeded.intersection(done.stderr.split())


@pytest.mark.parametrize("name", main.commands)
def test_a_command_is_listed_by_the_start_of_its_own_help(name):
    _, command, _ = main.resolve_command(click.Context(main), [name])
    assert command.help.splitlines()[0] == main.commands[name].help
    flag = "--stars" if name == "compare" else "--encoding"
    assert flag in CliRunner().invoke(main, [name, "--help"]).output


def test_an_unknown_command_is_refused():
    result = CliRunner().invoke(main, ["fitt"])
    assert result.exit_code == 2
    assert "No such command 'fitt'" in result.output
