"""Summaries, tables and derivations as documents, and the formats that they are written in."""

from collections.abc import Callable

from sumsq.document import html, latex, markdown, plain_text
from sumsq.document.elements import Document
from sumsq.errors import unknown_name

FORMATS: dict[str, Callable[[Document], str]] = {
    "text": plain_text.render,
    "markdown": markdown.render,
    "latex": latex.render,
    "html": html.render,
}


def render(document: Document, format: str) -> str:
    if format not in FORMATS:
        raise unknown_name(format, list(FORMATS), "format")
    return FORMATS[format](document)
