"""Formats that are not read, each with a way to get its table out."""

import codecs
import re
from collections.abc import Sequence

from sumsq.errors import SumsqError
from sumsq.sources.files.paths import File

_EXPORT = "Export its table as CSV."
_UNPACK = "Unpack it first."
_FROM_R = "Load it in R, and save it with write.csv() or arrow::write_parquet()."
_FROM_PAGE = (
    "If it was meant to be data, download it again. For its tables, use pandas.read_html()."
)
_FROM_IMAGE = "Give the numbers as CSV or a workbook."


def _load(call: str) -> str:
    return f"Load it with {call}, and pass the table or save it as Parquet."


# By a pattern for the first bytes: what the file is, and the remedy.
_BY_START = {
    rb"RD[ABX][23]\n|[XB]\n\0\0\0[\x02\x03]|A\n[23]\n\d{6}\n": ("an R data file", _FROM_R),
    rb"\x80[\x02-\x05]": ("a Python pickle", _load("pandas.read_pickle(), if you trust it")),
    rb"\x93NUMPY": ("a NumPy file", _load("numpy.load()")),
    rb"MATLAB \d\.\d MAT-file": ("a MATLAB file", _load("scipy.io.loadmat()")),
    rb"\x89HDF|CDF[\x01\x02\x05]": ("an HDF5 or NetCDF file", _load("pandas or xarray")),
    rb"SQLite format 3\0": ("an SQLite database", _load("pandas.read_sql()")),
    rb".{8}DUCK.\0": ("a DuckDB database", "Pass duckdb.connect(path).table(name) instead."),
    rb"\0\x01\0\0Standard (Jet|ACE)": ("an Access database", _EXPORT),
    rb"ORC.*[\0-\x08]": ("an ORC file", _load("pandas.read_orc()")),
    rb"Obj\x01": ("an Avro file", _load("polars.read_avro()")),
    rb"FEA1.*\0": ("a Feather file of version 1", _load("pandas.read_feather()")),
    rb"[\x03\x30\x83\x8b\xf5].[\x01-\x0c][\x01-\x1f].{8}\0\0": ("a dBase file", _EXPORT),
    rb"\0{12}\xc2\xea\x81\x63": ("a SAS catalog", "Give the .sas7bdat file with the rows."),
    rb"\*\*COMPRESSED\*\*": ("a SAS CPORT file", "Restore it with PROC CIMPORT in SAS."),
    rb"PK.{28}mimetypeapplication/[\w.]+\.text": ("an OpenDocument text", _EXPORT),
    rb"%PDF-": ("a PDF document", _EXPORT),
    rb"\{\\rtf": ("an RTF document", _EXPORT),
    rb"(?i)\s*<(!doctype html|html|head|body|table)[\s>](?![,;])": ("an HTML page", _FROM_PAGE),
    rb"\s*<(\?xml|\w+ xmlns|(?!stata_dta)\w+>\s*<\w)": ("XML", _load("pandas.read_xml()")),
    rb"7z\xbc\xaf": ("a 7z archive", _UNPACK),
    rb"Rar!\x1a\x07": ("a RAR archive", _UNPACK),
    rb".{257}ustar(  )?\0": ("a tar archive", _UNPACK),
    rb"\x04\x22\x4d\x18|\x1f\x9d": ("an LZ4 or .Z archive", _UNPACK),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP": ("an image", _FROM_IMAGE),
}
# The same for a zip archive, by a pattern for the name of a member.
_BY_MEMBER = {
    r"word/document\.xml": ("a Word document", _EXPORT),
    r"ppt/presentation\.xml": ("a PowerPoint presentation", _EXPORT),
    r"Index/Document\.iwa": ("an Apple Numbers file", _EXPORT),
    r"[^/]*\.npy": ("a NumPy file", _load("numpy.load()")),
}


def refuse_unread(file: File, start: bytes, members: Sequence[str] = ()) -> None:
    start = start.removeprefix(codecs.BOM_UTF8)
    found = [entry for mark, entry in _BY_START.items() if re.match(mark, start, re.DOTALL)]
    found += [e for mark, e in _BY_MEMBER.items() if any(re.fullmatch(mark, m) for m in members)]
    if found:
        name, remedy = found[0]
        raise SumsqError(f"{file.shown} is {name}, which sumsq does not read. {remedy}")
