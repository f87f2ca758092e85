"""A Word file of journal tables. They are real tables, which the user can edit."""

import io
from typing import Any

from sumsq.document.elements import Document, JournalTable, Row
from sumsq.errors import SumsqError, missing_extra
from sumsq.typeset import cell_width, for_terminal

_POINTS = 10  # the size of the type, if the table then fits the page
_SMALLEST_POINTS = 6
_CHARACTER_WIDTH = 0.64  # in units of the type's size: a digit of a wide font, so none wraps
_CELL_MARGINS = 12  # points
_HEAVY, _LIGHT = 8, 4  # of rules, in eighths of a point


def render(document: Document) -> bytes:
    try:
        import docx
    except ImportError as error:
        raise SumsqError(missing_extra("docx", "Writing a Word file")) from error

    file = docx.Document()
    file.core_properties.author = file.core_properties.comments = ""
    for element in document.elements:
        assert isinstance(element, JournalTable)
        _add_table(file, element)
    stream = io.BytesIO()
    file.save(stream)
    return stream.getvalue()


def _add_table(file: Any, table: JournalTable) -> None:
    from docx.enum.table import WD_TABLE_ALIGNMENT
    from docx.shared import Pt

    points, widths = _fit_to_page(file.sections[0], table)
    style = file.styles["Normal"]
    style.font.name, style.font.size = "Times New Roman", Pt(points)
    style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1)
    style.paragraph_format.line_spacing = 1

    grid = file.add_table(rows=0, cols=len(widths))
    grid.autofit, grid.alignment = False, WD_TABLE_ALIGNMENT.CENTER
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = Pt(width)
    for number, block in enumerate([table.head, *table.blocks]):
        added = [_add_row(grid, row) for row in block]
        _rule(added[0], "top", _LIGHT if number else _HEAVY)
    _rule(added[-1], "bottom", _HEAVY)
    for row in grid.rows[: len(table.head)]:  # repeated on each page
        row._tr.get_or_add_trPr().append(_xml("tblHeader"))
    if table.note:
        first, *_, last = grid.add_row().cells
        first.merge(last).paragraphs[0].add_run(table.note).font.size = Pt(points - 1)


def _fit_to_page(page: Any, table: JournalTable) -> tuple[float, list[float]]:
    """The size of the type, and the columns' widths. A wide table turns the page on its side."""
    from docx.enum.section import WD_ORIENT
    from docx.shared import Inches

    columns = zip(*table.texts, strict=True)
    sizes = [max(map(cell_width, column)) * _CHARACTER_WIDTH for column in columns]

    def largest_type() -> float:
        room = (page.page_width - page.left_margin - page.right_margin) / Inches(1) * 72
        return float((room - _CELL_MARGINS * len(sizes)) / sum(sizes))

    page.left_margin = page.right_margin = Inches(1)
    if largest_type() < _POINTS - 2:
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    scale = min(max(largest_type(), 1), _POINTS)  # below the smallest type, the cells wrap
    return max(int(scale), _SMALLEST_POINTS), [size * scale + _CELL_MARGINS for size in sizes]


def _add_row(grid: Any, row: Row) -> Any:
    from docx.enum.text import WD_ALIGN_PARAGRAPH

    label, *cells = added = grid.add_row().cells
    label.paragraphs[0].add_run(for_terminal(row.label))
    for place, cell in zip(cells, row.cells, strict=True):
        place.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.CENTER
        place.paragraphs[0].add_run(for_terminal(cell.typeset) + "*" * cell.stars)
    return added


def _rule(cells: Any, side: str, size: int) -> None:
    """python-docx has no call for borders."""
    from docx.oxml.ns import qn

    for cell in cells:
        properties = cell._tc.get_or_add_tcPr()
        if (borders := properties.find(qn("w:tcBorders"))) is None:
            properties.append(borders := _xml("tcBorders"))
        borders.append(_xml(side, val="single", sz=str(size), color="000000"))


def _xml(tag: str, **attributes: str) -> Any:
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    return OxmlElement(f"w:{tag}", {qn(f"w:{name}"): value for name, value in attributes.items()})
