"""A document as a file of the kind that its name asks for."""

import os
from collections.abc import Callable
from pathlib import Path

from sumsq.document import html, latex, markdown, plain_text, word
from sumsq.document.elements import Document
from sumsq.errors import SumsqError, listed
from sumsq.writing import replacing


def _lines(render: Callable[[Document], str]) -> Callable[[Document], bytes]:
    return lambda document: f"{render(document)}\n".encode()


_CONTENTS: dict[str, Callable[[Document], bytes]] = {
    ".md": _lines(markdown.render),
    ".tex": _lines(latex.render),
    ".html": _lines(html.page),
    ".txt": _lines(plain_text.render),
    ".docx": word.render,
}


def save_document(document: Document, path: str | os.PathLike[str]) -> None:
    suffix = Path(path).suffix.lower() if isinstance(path, str | os.PathLike) else None
    if suffix not in _CONTENTS:
        raise SumsqError(
            f"Cannot tell which kind of file {str(path)!r} should be. "
            f"End the name with one of {listed(_CONTENTS)}."
        )
    contents = _CONTENTS[suffix](document)
    with replacing(path) as stream:
        stream.write(contents)
