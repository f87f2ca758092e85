"""The programs that readers open our output with."""

import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is absent")
needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="LaTeX is absent"
)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.addresses, self.pieces = set(), [], []
        self.feed(source)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.pieces.append(data)


def in_chromium(path, screenshot):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={path.parent / 'profile'}", "--window-size=1000,2600"]
    command = [CHROMIUM, *flags, f"--screenshot={screenshot}", "--dump-dom", path.as_uri()]
    done = subprocess.run(command, capture_output=True, check=True, timeout=120)
    return Page(done.stdout.decode())


def typeset(body, folder, preamble=""):
    """The text of the PDF that pdflatex makes."""
    document = f"\\documentclass{{article}}{preamble}\\begin{{document}}\n{body}\n\\end{{document}}"
    (folder / "a.tex").write_text(document, encoding="utf-8")
    for command in (["pdflatex", "-halt-on-error", "a.tex"], ["pdftotext", "a.pdf"]):
        subprocess.run(command, cwd=folder, check=True, capture_output=True, input=b"")
    return (folder / "a.txt").read_text(encoding="utf-8")
