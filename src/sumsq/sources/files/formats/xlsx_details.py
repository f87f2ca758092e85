"""What python-calamine does not tell of an xlsx workbook, from its XML."""

import re
import zipfile
from typing import TYPE_CHECKING

from sumsq.sources.files.read_options import column_number

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

FAILURES = (LookupError, StopIteration, SyntaxError, zipfile.BadZipFile)  # of a damaged workbook
_WORKBOOK = "xl/workbook.xml"
_CELL = rb'<c r="(?P<column>[A-Z]+)(?P<row>\d+)"[^>]*>'
_EXPRESSION = rb"(?:<f[^>]*/>|<f[^>]*>[^<]*</f>)"
_FORMULA = re.compile(_CELL + _EXPRESSION + rb"(?:<v>(?P<result>[^<]*))?")
_NEGATIVE = re.compile(_CELL + _EXPRESSION + rb"?<v>-")


def counts_from_1904(path: str) -> bool:
    """Whether its dates are days since 1904, as older Macs write them, and not since 1900."""
    if not _is_xlsx(path):
        return False
    with zipfile.ZipFile(path) as archive:
        settings = _parsed(archive, _WORKBOOK).find("{*}workbookPr")
    return settings is not None and settings.get("date1904") in ("1", "true")


def uncalculated(path: str, sheet: str) -> list[tuple[int, int]]:
    """The row and the column, from 0, of each formula in a sheet that has no result.

    Programs that write workbooks leave the result out, or write 0 and ask for a calculation.
    """
    if not _is_xlsx(path):
        return []
    with zipfile.ZipFile(path) as archive:
        book, cells = _parsed(archive, _WORKBOOK), _xml_of(archive, sheet)
    formulas = list(_FORMULA.finditer(cells)) if b"<f" in cells else []
    is_asked_for = book.find("{*}calcPr[@fullCalcOnLoad]") is not None
    are_zeros = is_asked_for and all(each["result"] in (None, b"", b"0") for each in formulas)
    return [
        _place(each)
        for each in formulas
        if are_zeros or not (each["result"] or b't="str"' in each[0])  # text may be empty
    ]


def negative_cells(path: str, sheet: str) -> list[tuple[int, int]]:
    """The row and the column, from 0, of each number below zero, whatever its format."""
    if not _is_xlsx(path):
        return []
    with zipfile.ZipFile(path) as archive:
        return list(map(_place, _NEGATIVE.finditer(_xml_of(archive, sheet))))


def _place(cell: re.Match[bytes]) -> tuple[int, int]:
    return int(cell["row"]) - 1, column_number(cell["column"].decode()) - 1


def _xml_of(archive: zipfile.ZipFile, sheet: str) -> bytes:
    book, links = _parsed(archive, _WORKBOOK), _parsed(archive, "xl/_rels/workbook.xml.rels")
    entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
    link = next(each for each in links if each.get("Id") in entry.attrib.values())
    target = link.attrib["Target"]
    return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _is_xlsx(path: str) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return _WORKBOOK in archive.namelist()


def _parsed(archive: zipfile.ZipFile, member: str) -> "Element":
    from xml.etree import ElementTree

    return ElementTree.fromstring(archive.read(member))
