"""Every example in the manual runs, and every link leads somewhere."""

import doctest
import re
import shlex
import shutil

import pytest
from click.testing import CliRunner
from oracles import ROOT

import sumsq
from sumsq.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@every_page
@pytest.mark.filterwarnings("ignore::sumsq.errors.SumsqWarning")
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"^```(python|pycon|console)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M
    )
    assert blocks or page.name in ("benchmarks.md", "numerics.md")
    names = {}
    for kind, code in blocks:
        if kind == "python":
            exec(code, names)
        elif kind == "pycon":
            # A blank line in printed output belongs to it.
            code = re.sub(r"\n\n(?=[^>])", "\n<BLANKLINE>\n", code)
            test = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            runner = doctest.DocTestRunner(
                optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            )
            assert not runner.run(test, clear_globs=False).failed
            names = test.globs
        else:
            for line in re.findall(r"^\$ sumsq (.*)", code, re.M):
                result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
                assert result.exit_code == 0, result.output


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in map(anchor_of, headings)


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    text = readme.read_text("utf-8")
    assert [page.name for page in others if f"(docs/{page.name})" not in text] == []


def test_the_api_page_has_every_exported_name():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in sumsq.__all__ if not re.search(rf"sumsq\.{name}\b", text)] == []
