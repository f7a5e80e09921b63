"""Find the table within a text file or a sheet: its header, and the rows that are not cases."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from selective_eval.core import Bools, InputError, Ints
from selective_eval.tables.names import count_present
from selective_eval.tables.raw import RawColumn, RawTable, cell_text, is_text

TOP_ROWS = 200
_MOST_FOOTER_ROWS = 20
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
_TOTAL = re.compile(
    r"((grand |sub)?totals?( \(.*\)| rows| cases| records)?|sum|average|mean|median|count"
    r"|summe|gesamt|totaal|totale):?",
    re.I,
)
_NOTE = re.compile(
    r"```$|#\s|\*+\s|\(\d+ rows|(source|notes?|generated|exported|printed)\b.*[: ]", re.I
)
_PROSE = re.compile(r"[^\W\d].*[ :]|\d+ [^\W\d]{4}")


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """Return the position of the header among the first rows."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    if not any(filled):
        raise InputError("The file is empty.")
    by_shape = _first_full_row(filled)
    matches = [count_present(wanted, cells) for cells in filled]
    # A title may mention a column, so of equal matches the fullest row wins.
    best = max(range(len(rows)), key=lambda row: (matches[row], len(filled[row]), -row))
    if matches[best] > matches[by_shape] and (matches[best] > 1 or _has_no_numbers(filled[best])):
        return best
    if not matches[by_shape] and all(_NUMBER.fullmatch(cell) for cell in filled[by_shape]):
        raise InputError(
            f"There seems to be no header: the table starts with {filled[by_shape][0]!r} and "
            "other numbers. Add a row of column names, or point to it with --header-row."
        )
    return by_shape


def _first_full_row(filled: Sequence[Sequence[str]]) -> int:
    """Guess the header from the rows' shapes: how many cells are filled, and with what."""
    counts = sorted(len(cells) for cells in filled if cells)
    usual = counts[len(counts) * 3 // 4]
    first = next(row for row, cells in enumerate(filled) if len(cells) > usual / 2)
    # That row may be a title of several cells, so take the fullest one above the first numbers.
    numeric = (row for row in range(first + 1, len(filled)) if not _has_no_numbers(filled[row]))
    end = next(numeric, first + 1)
    later = [row for row in range(first + 1, end) if not _recurs_below(filled, row)]
    return max([first, *later], key=lambda row: (len(filled[row]), -row))


def _recurs_below(filled: Sequence[Sequence[str]], row: int) -> bool:
    """Say whether a cell of the row recurs further down, as labels do and column names do not."""
    below = {cell for cells in filled[row + 1 :] if cells != filled[row] for cell in cells}
    return not below.isdisjoint(filled[row])


def _has_no_numbers(cells: Sequence[str]) -> bool:
    return not any(_NUMBER.fullmatch(cell) for cell in cells)


def note_title(rows: Sequence[Sequence[str]], header_place: str, notices: list[str]) -> None:
    """Tell the user of anything that was skipped above the header."""
    title = [cell.strip() for row in rows for cell in row if cell.strip()]
    if title:
        notices.append(
            f"Took {header_place} as the header, and skipped the text above it, which starts "
            f"{title[0][:60]!r}. To choose another, set --header-row."
        )


def is_filled(column: RawColumn) -> Bools:
    """Mark the cells that hold anything but spaces."""
    values = column.values
    if not is_text(values):
        return np.asarray(values.is_valid())
    filled = pc.and_not(pc.not_equal(values, ""), pc.utf8_is_space(values))
    return np.asarray(filled.fill_null(False))


def rows_of_cases(table: RawTable, notices: list[str]) -> Bools:
    """Mark the rows to keep: not empty, not the header again, and not a comment or a footer."""
    filled = np.zeros(len(table.row_numbers), dtype=np.int64)
    for column in table.columns:
        filled += is_filled(column)
    keep = filled > 0
    if len(table.header) == 1 and keep.any():
        # With one column, an empty row within the table is a missing value.
        keep[: np.flatnonzero(keep)[-1]] = True
    within = np.flatnonzero(~keep[: np.flatnonzero(keep).max(initial=0)])
    _note_skipped(table, within, "empty", notices)
    for reason, rows in (
        ("a repeat of the header", _repeated_headers(table)),
        ("a row of dashes", _dashes_under_header(table)),
        ("a comment", _comments(table, filled)),
    ):
        _note_skipped(table, rows, reason, notices)
        keep[rows] = False
    for row in np.flatnonzero(keep)[:0:-1][:_MOST_FOOTER_ROWS]:
        if not (text := _footer_text(table, row)):
            break
        notices.append(f"Skipped {table.place(row)} as a total or a note: {text[:60]!r}.")
        keep[row] = False
    return keep


def keep_rows(table: RawTable, keep: Bools) -> RawTable:
    """Return the table with only the marked rows."""
    if keep.all():
        return table
    mask = pa.array(keep)
    columns = [replace(column, values=column.values.filter(mask)) for column in table.columns]
    return replace(table, columns=columns, row_numbers=table.row_numbers[keep])


def _note_skipped(table: RawTable, rows: Ints, reason: str, notices: list[str]) -> None:
    if len(rows):
        more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
        notices.append(f"Skipped {table.place(rows[0])}{more} as {reason}.")


def _row_texts(table: RawTable, row: int) -> list[str]:
    return [cell_text(column.values[row].as_py()).strip() for column in table.columns]


def _repeated_headers(table: RawTable) -> Ints:
    named = [pair for pair in zip(table.header, table.columns, strict=True) if pair[0].strip()]
    same = np.full(len(table.row_numbers), len(named) > 1)
    for name, column in named:
        if not (same.any() and is_text(column.values)):
            return np.array([], dtype=np.int64)
        equal = pc.equal(pc.utf8_trim_whitespace(column.values), name.strip())
        same &= np.asarray(equal.fill_null(False))
    return np.flatnonzero(same)


def _comments(table: RawTable, filled: Ints) -> Ints:
    first = table.columns[0].values
    if len(table.header) < 2 or not is_text(first):
        return np.array([], dtype=np.int64)
    marked = np.asarray(pc.starts_with(first, "# ").fill_null(False)) & (filled == 1)
    return np.flatnonzero(marked)


def _dashes_under_header(table: RawTable) -> Ints:
    cells = [cell for cell in _row_texts(table, 0) if cell] if len(table.row_numbers) else []
    is_dashes = len(cells) > 1 and all(re.fullmatch(r":?[-=]+:?", cell) for cell in cells)
    return np.flatnonzero([is_dashes])


def _footer_text(table: RawTable, row: int) -> str | None:
    """Return the first cell of a total or a note. If other rows share it, the row is a case."""
    cells = [(place, text) for place, text in enumerate(_row_texts(table, row)) if text]
    if not cells or len(table.header) < 2:
        return None
    place, text = cells[0]
    values = table.columns[place].values
    if not is_text(values) or pc.sum(pc.equal(values, values[row])).as_py() > 1:
        return None
    alone = len(cells) == 1 and len(table.header) > 2
    sparse = len(cells) < len(table.header) and _has_no_numbers([cell for _, cell in cells])
    is_note = (alone and _PROSE.search(text)) or ((alone or sparse) and _NOTE.match(text))
    return text if is_note or _TOTAL.fullmatch(text) else None
