"""What a document is made of. All text is held as it should be read: each format escapes it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from sumsq.document.maths import Math


class Title(NamedTuple):
    text: str


class Heading(NamedTuple):
    """The start of a section."""

    text: str


class Paragraph(NamedTuple):
    text: str


class Unwrapped(NamedTuple):
    """A line that stays in one piece in a terminal, so that it can be copied."""

    text: str


class Lines(NamedTuple):
    """Short lines, one under the other."""

    items: Sequence[str]


class Bullets(NamedTuple):
    items: Sequence[str]


class TabularColumn(NamedTuple):
    name: str
    cells: Sequence[str]
    numeric: bool  # numbers are aligned to the right


class Tabular(NamedTuple):
    columns: Sequence[TabularColumn]


class Cell(NamedTuple):
    text: str
    is_number: bool = False  # or an interval
    stars: int = 0

    @property
    def typeset(self) -> str:
        """With true minus signs, for print."""
        return self.text.replace("-", "−") if self.is_number else self.text

    @property
    def starred(self) -> str:
        return self.text + "*" * self.stars


class Row(NamedTuple):
    label: str
    cells: Sequence[Cell]


class JournalTable(NamedTuple):
    """Blocks of rows with a rule between them, and a note beneath."""

    head: Sequence[Row]
    blocks: Sequence[Sequence[Row]]
    note: str

    @property
    def rows(self) -> list[Row]:
        return [row for block in (self.head, *self.blocks) for row in block]

    @property
    def texts(self) -> list[list[str]]:
        """Each row's label and cells, with their stars."""
        return [[row.label, *(cell.starred for cell in row.cells)] for row in self.rows]


class DisplayMath(NamedTuple):
    """Mathematics on a line of its own, which may wrap between its pieces."""

    pieces: Sequence[Math]


class NamedMatrix(NamedTuple):
    """Shown as `name = [rows]`."""

    name: Math
    rows: Sequence[Sequence[Math]]


Text = Title | Heading | Paragraph | Unwrapped | Lines | Bullets
Element = Text | Tabular | JournalTable | DisplayMath | NamedMatrix


class Document(NamedTuple):
    kind: Literal["summary", "table", "derivation"]  # decides what a format puts round the elements
    elements: Sequence[Element]
