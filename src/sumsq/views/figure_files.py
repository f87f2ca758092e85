"""Where figures are written. Importing this does not import matplotlib."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from sumsq.errors import SumsqError
from sumsq.writing import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DPI = 150


def check_figure_path(path: str | os.PathLike[str]) -> str:
    """The format that the suffix asks for. Cheap, so that a bad path can be refused early."""
    target = Path(os.path.expanduser(path))
    format = target.suffix.lower().removeprefix(".")
    if format not in ("png", "svg", "pdf"):
        raise SumsqError(
            f"Cannot tell which kind of picture {os.fspath(path)!r} should be. "
            "End the name with .png, .svg or .pdf."
        )
    if os.path.isdir(target) or not os.path.isdir(target.parent):
        cause = "it is a folder" if os.path.isdir(target) else "its folder does not exist"
        raise SumsqError(
            f"Cannot write {os.fspath(path)!r}: {cause}. "
            "Choose a file name in a folder that exists."
        )
    return format


def save_figure(figure: "Figure", path: str | os.PathLike[str]) -> None:
    """Write PNG, SVG or PDF. A failure leaves any earlier file as it was."""
    format = check_figure_path(path)
    with replacing(path) as stream:
        figure.savefig(stream, format=format, dpi=_DPI)
