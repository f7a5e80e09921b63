"""Look in an .xlsx sheet's XML for what calamine does not report: its size and unsaved formulas."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from xml.etree import ElementTree

from selective_eval.core.messages import InputError
from selective_eval.tables import limits

_CHUNK_BYTES = 1 << 22
_CELL_COLUMN = re.compile(rb'<c r="([A-Z]{1,3})\d+"[^>/]*>')
_ROW = re.compile(rb'<row r="(\d{1,9})"')
_FORMULA_WITHOUT_VALUE = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*?(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_ANY_VALUE = re.compile(rb"<v>|<is>")


def scan_sheet(content: bytes, sheet: str) -> list[tuple[int, int]]:
    """Refuse a sheet that is too large, and list its formulas that have no saved value.

    Calamine allocates the whole rectangle around the cells, however few they are, and reads a
    formula that was never calculated as an empty cell. Positions are (row, column), from 0.
    """
    if not content.startswith(b"PK"):
        return []
    uncomputed: list[tuple[int, int]] = []
    height = width = 0
    try:
        for xml in _whole_rows(content, sheet):
            if _ANY_VALUE.search(xml):
                height = max([height, *map(int, _ROW.findall(_up_to_last_value(xml)))])
                letters = set(_CELL_COLUMN.findall(xml))
                width = max([width, *map(_column_number, letters)])
            limits.check_sheet(height, width)
            if b"<f" in xml:
                found = _FORMULA_WITHOUT_VALUE.findall(xml)
                uncomputed += [(int(row) - 1, _column_number(name) - 1) for name, row in found]
    except (KeyError, EOFError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError) as error:
        raise InputError(f"The workbook is damaged ({error}). Save it again.") from error
    return uncomputed


def _up_to_last_value(xml: bytes) -> bytes:
    """Leave out the formatted but empty rows that often follow a table."""
    return xml[: max(xml.rfind(b"<v>"), xml.rfind(b"<is>"))]


def _whole_rows(content: bytes, sheet: str) -> Iterator[bytes]:
    """Yield the sheet's XML in chunks that end where a row does."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if not (part := _sheet_part(archive, sheet)):
            return
        with archive.open(part) as stream:
            rest = b""
            while chunk := stream.read(_CHUNK_BYTES):
                rows, end, rest = (rest + chunk).rpartition(b"</row>")
                # A chunk with no </row> is XML that the patterns cannot match, so drop it.
                rest = rest if end else b""
                yield rows


def _sheet_part(archive: zipfile.ZipFile, sheet: str) -> str | None:
    if "xl/workbook.xml" not in archive.namelist():
        return None
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for item in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        for key, link in item.items():
            if item.get("name") == sheet and key.endswith("}id"):
                return "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
    return None


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))
