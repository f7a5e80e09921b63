"""Read one sheet of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from selective_eval.core import InputError, quoted, unknown_name
from selective_eval.tables import layout, limits
from selective_eval.tables.names import count_present, positions_of
from selective_eval.tables.options import ReadOptions
from selective_eval.tables.raw import RawTable, cell_text, column_from_cells

_CHUNK_BYTES = 1 << 22
_CELL_COLUMN = re.compile(rb'<c r="([A-Z]{1,3})\d+"[^>/]*>')
_ROW = re.compile(rb'<row r="(\d{1,9})"')
_FORMULA_WITHOUT_VALUE = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*?(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_ANY_VALUE = re.compile(rb"<v>|<is>")


def read_workbook(
    content: bytes, options: ReadOptions, wanted: Sequence[str], notices: list[str]
) -> RawTable:
    """Read the sheet that was named, or else the visible one that has the wanted columns."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        name = _choose_sheet(book, content, options.sheet, wanted, notices)
        uncomputed = _scan_sheet(content, name)
        sheet = book.get_sheet_by_name(name)
    except CalamineError as error:
        raise InputError(
            f"The workbook cannot be opened: it is damaged or has a password ({error}). "
            "Save it again without a password, or as CSV."
        ) from error
    last_row, last_column = sheet.end or (0, 0)
    limits.check_sheet(last_row + 1, last_column + 1)
    rows = sheet.to_python(skip_empty_area=False)
    _fill_merged_cells(rows, sheet.merged_cell_ranges or [], notices)
    top = _as_text(rows[: (options.header_row or 0) + layout.TOP_ROWS])
    header = _header_position(top, options.header_row, wanted)
    layout.note_title(top[:header], f"row {header + 1}", notices)
    names, body = top[header], rows[header + 1 :]
    columns = [column_from_cells([row[place] for row in body]) for place in range(len(names))]
    for row, place in uncomputed:
        if row > header and place < len(columns) and not columns[place].fault:
            fault = (
                f"has a formula with no saved value in row {row + 1:,}. "
                "Open the workbook in a spreadsheet program and save it again"
            )
            columns[place] = replace(columns[place], fault=fault)
    table = RawTable(names, columns, np.arange(len(body)) + header + 2, point_is_usual=False)
    return layout.keep_rows(table, layout.rows_of_cases(table, notices))


def _as_text(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [[cell_text(cell) for cell in row] for row in rows]


def _header_position(top: list[list[str]], header_row: int | None, wanted: Sequence[str]) -> int:
    if header_row is None:
        return layout.find_header(top, wanted)
    if header_row > len(top) or not any(top[header_row - 1]):
        raise InputError(f"Row {header_row} holds no column names. Check --header-row.")
    return header_row - 1


def _choose_sheet(
    book: CalamineWorkbook,
    content: bytes,
    sheet: str | int | None,
    wanted: Sequence[str],
    notices: list[str],
) -> str:
    if sheet is not None:
        return _named_sheet(book.sheet_names, sheet)
    visible = [
        item.name
        for item in book.sheets_metadata
        if item.typ == SheetTypeEnum.WorkSheet and item.visible == SheetVisibleEnum.Visible
    ]
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    matches = {}
    for name in visible:
        _scan_sheet(content, name)  # Refuse a huge sheet before it is loaded.
        if top := book.get_sheet_by_name(name).to_python(nrows=layout.TOP_ROWS):
            matches[name] = max(count_present(wanted, row) for row in _as_text(top))
    best = [name for name, count in matches.items() if count == max(matches.values())]
    if len(best) != 1:
        raise InputError(
            f"The workbook has the sheets {quoted(best or book.sheet_names)}. "
            "Choose one with --sheet."
        )
    notices.append(f"Read the sheet {best[0]!r}. To choose another, set --sheet.")
    return best[0]


def _named_sheet(names: list[str], sheet: str | int) -> str:
    if isinstance(sheet, str) and (found := positions_of(sheet, names)):
        return names[found[0]]
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    if str(sheet) in names:
        return str(sheet)
    raise unknown_name("sheet", sheet, names)


def _fill_merged_cells(rows: list[list[Any]], ranges: Sequence[Any], notices: list[str]) -> None:
    """A cell merged down a column, such as one judge's name, belongs to each row that it spans."""
    filled = 0
    for (first, place), (last, _) in ranges:
        if first < min(last, len(rows)) and place < len(rows[first]):
            for row in rows[first + 1 : last + 1]:
                row[place] = rows[first][place]
            filled += 1
    if filled:
        notices.append(f"Repeated each merged cell ({filled:,}) in every row that it spans.")


def _scan_sheet(content: bytes, sheet: str) -> list[tuple[int, int]]:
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
