"""Users' names in a figure: shown literally, and in a font that has their characters."""

import functools
import os
from collections.abc import Iterable

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from sumsq.typeset import cell_width, for_terminal
from sumsq.views.tables import shortened


def letter(texts: Iterable[Text], names: Iterable[str], most: int | None = 70) -> None:
    """Write each name, cut to `most` cells, or whole and with its line breaks if that is None.

    The settings stay with the text, for any later save.
    """
    lacking = []
    for text, name in zip(texts, names, strict=True):
        if most is None:
            name = "\n".join(map(for_terminal, name.split("\n")))
        else:
            name = for_terminal(name)
            # `shortened` counts characters, and a wide one fills two cells.
            name = shortened(name, most * len(name) // max(cell_width(name), len(name), 1))
        text.set(text=name, parse_math=False, usetex=False)
        font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        if not all(font.get_char_index(ord(each)) for each in name.replace("\n", "")):
            lacking.append(text)
    if lacking:
        _add_fallback_font(lacking)


def _add_fallback_font(texts: list[Text]) -> None:
    # matplotlib measures the height of a line on "lp".
    path = _fullest_font(frozenset("lp").union(*(text.get_text() for text in texts)) - {"\n"})
    family = next((f.name for f in font_manager.fontManager.ttflist if f.fname == path), None)
    for text in texts:
        properties = text.get_fontproperties().copy()
        if family:
            properties.set_family([*properties.get_family(), family])
        else:  # matplotlib's list of fonts predates this one, and is global, so it stays as it is
            properties.set_file(path)
        text.set_fontproperties(properties)


@functools.cache
def _installed_fonts() -> list[str]:
    """Plain sans-serif faces first. A last-resort font has only placeholders."""

    def preference(path: str) -> tuple[bool, bool, str]:
        name = os.path.basename(path).lower()
        styles = ("bold", "italic", "oblique", "light", "thin", "black", "medium", "mono")
        return any(style in name for style in styles), "sans" not in name, name

    known = (font.fname for font in font_manager.fontManager.ttflist)
    paths = {*font_manager.findSystemFonts(), *known}
    return sorted((path for path in paths if "lastresort" not in path.lower()), key=preference)


@functools.lru_cache(maxsize=64)
def _fullest_font(characters: frozenset[str]) -> str | None:
    """The path of the installed font that has most of the characters."""
    best = None
    most = 0
    for path in _installed_fonts():
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):  # a bitmap font, or a file that has gone
            continue
        count = sum(bool(font.get_char_index(ord(each))) for each in characters)
        if font.scalable and count > most:
            best, most = path, count
        if most == len(characters):
            break
    return best
