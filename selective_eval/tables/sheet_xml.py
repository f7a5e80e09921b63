"""Find in a sheet's XML what calamine does not tell: errors, unsaved formulas and some merges.

Positions are (row, column), from 0.
"""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

from selective_eval.core import InputError
from selective_eval.tables import limits

Position = tuple[int, int]
Merge = tuple[Position, Position]

_CHUNK_BYTES = 1 << 22
_CELL_COLUMN = re.compile(rb'<c r="([A-Z]{1,3})\d+"[^>/]*>')
_ROW = re.compile(rb'<row r="(\d{1,9})"')
_CELL = rb'<c (?=[^>]*\br="([A-Z]+)(\d+)")'
_FORMULA = rb"\s*<f[^>]*?(?:/>|>[^<]*</f>)\s*"
_FORMULA_WITH_VALUE = re.compile(
    _CELL + rb"([^>]*)>" + _FORMULA + rb"(<v ?/>|<v[^>]*>([^<]*)</v>)?\s*</c>"
)
_ERROR = re.compile(_CELL + rb'[^>]*t="e"[^>]*>(?:' + _FORMULA + rb")?\s*<v>([^<]+)</v>")
_PLACEHOLDER = re.compile(rb"\s*(0(\.0*)?)?\s*")
_PREFIX = re.compile(rb"(</?)\w+:")
_ANY_VALUE = re.compile(rb"<v>|<is>")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"


@dataclass
class SheetScan:
    """What calamine would pass over in one sheet."""

    errors: dict[Position, str] = field(default_factory=dict)
    uncomputed: list[Position] = field(default_factory=list)
    # None for Excel, whose merges calamine finds. It raises if asked for those of OpenDocument.
    merged: list[Merge] | None = None


def scan_sheet(content: bytes, sheet: str) -> SheetScan:
    """Scan an .xlsx or .ods sheet, and refuse one that is too large."""
    if not content.startswith(b"PK"):
        return SheetScan()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if "content.xml" in archive.namelist():
                return _scan_ods(archive, sheet)
            return (
                _scan_xlsx(archive, sheet)
                if "xl/workbook.xml" in archive.namelist()
                else SheetScan()
            )
    except InputError:
        raise
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, SyntaxError) as error:
        raise InputError(f"The workbook is damaged ({error}). Save it again.") from error


def _scan_xlsx(archive: zipfile.ZipFile, sheet: str) -> SheetScan:
    scan, height, width = SheetScan(), 0, 0
    zeros: list[Position] = []
    calculated_columns = set()
    for xml in _whole_rows(archive, sheet):
        if _ANY_VALUE.search(xml):
            height = max([height, *map(int, _ROW.findall(_up_to_last_value(xml)))])
            width = max([width, *map(_column_number, set(_CELL_COLUMN.findall(xml)))])
        # Calamine allocates the whole rectangle around the cells, however few they are.
        limits.check_sheet(height, width)
        for name, row, text in _ERROR.findall(xml) if b't="e"' in xml else ():
            scan.errors[_position(name, row)] = text.decode()
        for name, row, attributes, stored, value in (
            _FORMULA_WITH_VALUE.findall(xml) if b"<f" in xml else ()
        ):
            if not (value or (stored and b't="str"' in attributes)):
                scan.uncomputed.append(_position(name, row))
            elif _PLACEHOLDER.fullmatch(value):
                zeros.append(_position(name, row))
            else:
                calculated_columns.add(_column_number(name) - 1)
    # A program that cannot calculate stores 0 or "" for each formula, and asks Excel to do it.
    if re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")):
        scan.uncomputed += [place for place in zeros if place[1] not in calculated_columns]
    return scan


def _scan_ods(archive: zipfile.ZipFile, sheet: str) -> SheetScan:
    scan, row, is_ours = SheetScan(merged=[]), 0, False
    with archive.open("content.xml") as stream:
        for event, element in ElementTree.iterparse(stream, ("start", "end")):
            if event == "start" and element.tag == f"{_ODS}table":
                is_ours = element.get(f"{_ODS}name") == sheet
            elif event == "end" and element.tag == f"{_ODS}table-row":
                if is_ours:
                    repeats = _count(element, "number-rows-repeated")
                    _scan_ods_row(element, range(row, row + repeats), scan)
                    row += repeats
                element.clear()
    return scan


def _scan_ods_row(cells: ElementTree.Element, rows: range, scan: SheetScan) -> None:
    assert scan.merged is not None
    place = 0
    for cell in cells:
        places = range(place, place := place + _count(cell, "number-columns-repeated"))
        if (height := _count(cell, "number-rows-spanned")) > 1:
            scan.merged.append(((rows[0], places[0]), (rows[0] + height - 1, places[0])))
        if cell.get(_ODS_TYPE) == "error":
            limits.check_sheet(rows.stop, places.stop)
            # LibreOffice has codes of its own, such as Err:502, beside those of Excel.
            text = re.sub(r"^Err:\d+$", "#VALUE!", "".join(cell.itertext()).strip())
            scan.errors |= {(row, column): text for row in rows for column in places}
        elif cell.get(f"{_ODS}formula") and not len(cell) and "value" not in "".join(cell.keys()):
            scan.uncomputed.append((rows[0], places[0]))


def _count(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(_ODS + attribute, 1))


def _position(letters: bytes, row: bytes) -> Position:
    return int(row) - 1, _column_number(letters) - 1


def _up_to_last_value(xml: bytes) -> bytes:
    """Leave out the formatted but empty rows that often follow a table."""
    return xml[: max(xml.rfind(b"<v>"), xml.rfind(b"<is>"))]


def _whole_rows(archive: zipfile.ZipFile, sheet: str) -> Iterator[bytes]:
    """Yield the sheet's XML in chunks that end where a row does."""
    if not (part := _sheet_part(archive, sheet)):
        return
    with archive.open(part) as stream:
        rest = b""
        while chunk := stream.read(_CHUNK_BYTES):
            xml = _PREFIX.sub(rb"\1", rest + chunk) if b":row" in chunk else rest + chunk
            rows, end, rest = xml.rpartition(b"</row>")
            # A chunk with no </row> is XML that the patterns cannot match, so drop it.
            rest = rest if end else b""
            yield rows


def _sheet_part(archive: zipfile.ZipFile, sheet: str) -> str | None:
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for item in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        for key, link in item.items():
            if item.get("name") == sheet and key.endswith("}id"):
                return "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
    return None


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))
