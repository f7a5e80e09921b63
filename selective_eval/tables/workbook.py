"""Read one sheet of an Excel or OpenDocument workbook."""

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from selective_eval.core import InputError, quoted, unknown_name
from selective_eval.tables import layout, limits
from selective_eval.tables.header import TOP_ROWS, find_header, given_names, note_title
from selective_eval.tables.names import count_present, positions_of
from selective_eval.tables.options import ReadOptions
from selective_eval.tables.raw import RawTable, cell_text, column_from_cells
from selective_eval.tables.sheet_xml import Position, scan_sheet


def read_workbook(
    content: bytes, options: ReadOptions, wanted: Sequence[str], notices: list[str]
) -> RawTable:
    """Read the sheet that was named, or else the visible one that has the wanted columns."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        name = _choose_sheet(book, content, options.sheet, wanted, notices)
        scan = scan_sheet(content, name)
        sheet = book.get_sheet_by_name(name, load_merged_cells=scan.merged is None)
    except CalamineError as error:
        raise InputError(
            f"The workbook cannot be opened: it is damaged or has a password ({error}). "
            "Save it again without a password, or as CSV."
        ) from error
    last_row, last_column = sheet.end or (0, 0)
    limits.check_sheet(last_row + 1, last_column + 1)
    rows = sheet.to_python(skip_empty_area=False)
    _restore_errors(rows, scan.errors)
    merged = sheet.merged_cell_ranges if scan.merged is None else scan.merged
    _fill_merged_cells(rows, merged, notices)
    header, names = _header(rows, options, wanted, notices)
    body = rows[header + 1 :]
    columns = [column_from_cells([row[place] for row in body]) for place in range(len(names))]
    for row, place in scan.uncomputed:
        if row > header and place < len(columns) and not columns[place].fault:
            fault = (
                f"has a formula that was never calculated in row {row + 1:,}. "
                "Open the workbook in a spreadsheet program, recalculate it and save it again"
            )
            columns[place] = replace(columns[place], fault=fault)
    table = RawTable(names, columns, np.arange(len(body)) + header + 2, point_is_usual=False)
    return layout.keep_rows(table, layout.rows_of_cases(table, notices))


def _as_text(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [[cell_text(cell) for cell in row] for row in rows]


def _header(
    rows: list[list[Any]], options: ReadOptions, wanted: Sequence[str], notices: list[str]
) -> tuple[int, list[str]]:
    """Give the header's position, which is -1 if there is none, and the names."""
    if options.names:
        return -1, given_names(options.names, len(rows[0]) if rows else 0)
    given = options.header_row
    top = _as_text(rows[: (given or 0) + TOP_ROWS])
    if given and (given > len(top) or not any(top[given - 1])):
        raise InputError(f"Row {given} holds no column names. Check --header-row.")
    position = given - 1 if given else find_header(top, wanted)
    note_title(top[:position], f"row {position + 1}", notices)
    return position, top[position]


def _restore_errors(rows: list[list[Any]], errors: dict[Position, str]) -> None:
    """Calamine gives an error such as #DIV/0! as an empty cell, which would draw no notice."""
    for (row, place), text in errors.items():
        if row < len(rows) and place < len(rows[row]):
            rows[row][place] = text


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
        scan_sheet(content, name)  # Refuse a huge sheet before it is loaded.
        if top := book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=TOP_ROWS):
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
