import html
import re
from typing import get_args

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from sumsq.document import FORMATS, elements, maths, render
from sumsq.document.elements import Document

HOSTILE = "<b>$x_1$ & *50%*\x1b"


def one_of_each_element(text):
    label = maths.UserText(text)
    return [
        elements.Title(text),
        elements.Heading(text),
        elements.Paragraph(text),
        elements.Unwrapped(text),
        elements.Lines([text]),
        elements.Bullets([text]),
        elements.JournalTable(
            head=[elements.Row("", [elements.Cell("(1)")])],
            blocks=[[elements.Row(text, [elements.Cell("-1.5", is_number=True, stars=1)])]],
            note="",
        ),
        elements.Tabular([elements.TabularColumn("name", [text], numeric=False)]),
        elements.DisplayMath([label, maths.Signs("= 1")]),
        elements.NamedMatrix(maths.Upright(text), [[maths.Signs("1")]]),
    ]


def test_the_examples_cover_every_element():
    assert set(map(type, one_of_each_element(""))) == set(get_args(elements.Element))


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_shows_and_escapes_every_element(format):
    for element in one_of_each_element(HOSTILE):
        shown = render(Document("table", [element]), format)
        assert "50" in shown
        assert "\x1b" not in shown
        assert format == "text" or "<b>" not in shown


def test_a_browser_shows_the_text_literally():
    *prose, _matrix = one_of_each_element(HOSTILE)
    document = Document("table", prose)
    converted = MarkdownIt().enable("table").render(render(document, "markdown"))
    for page in (render(document, "html"), converted):
        visible = html.unescape(re.sub("<[^>]*>", "", page))
        assert visible.count(r"<b>$x_1$ & *50%*\x1b") == len(prose)


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("text", "(1/6) w_1⁻²"),
        ("markdown", r"\frac{1}{6}\,w_{1}^{-2}"),
        ("latex", r"\frac{1}{6}\,w_{1}^{-2}"),
        ("html", "<span>6</span></span>&thinsp;<i>w</i><sub>1</sub><sup>−2</sup>"),
    ],
)
def test_each_format_has_its_own_notation(format, expected):
    sixth = maths.Quotient(maths.Signs("1"), maths.Signs("6"))
    formula = maths.product(sixth, maths.raised(maths.variable("w_1"), "−2"))
    assert expected in render(Document("derivation", [elements.DisplayMath([formula])]), format)


def test_a_table_lines_up_in_terminal_cells():
    names = elements.TabularColumn("name", ["身高", "e\u0301", "👍", "abc"], numeric=False)
    values = elements.TabularColumn("value", ["1", "22", "333", "4"], numeric=True)
    lines = render(Document("table", [elements.Tabular([names, values])]), "text").splitlines()
    assert set(map(cell_len, lines)) == {len("name  value")}
