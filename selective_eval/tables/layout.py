"""Find the rows of a text file or a sheet that are not cases."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from selective_eval.core import Bools, Ints
from selective_eval.tables.cells import matches
from selective_eval.tables.header import has_no_numbers
from selective_eval.tables.raw import RawColumn, RawTable, cell_text, is_text

_MOST_FOOTER_ROWS = 20
_TOTAL = re.compile(
    r"((grand |sub)?totals?( \(.*\)| rows| cases| records)?|sum|average|mean|median|count"
    r"|summe|gesamt|totaal|totale):?",
    re.I,
)
_NOTE = re.compile(
    r"```$|#\s|\*+\s|\(\d+ rows|(source|notes?|generated|exported|printed)\b.*[: ]", re.I
)
_PROSE = re.compile(r"[^\W\d].*[ :]|\d+ [^\W\d]{4}")
# The same for Arrow, which tests a whole column at once.
_HEADING, _TOTAL_OF_SOMETHING = r"\s*\pL.*[ :].*", rf"\s*(?i:{_TOTAL.pattern})(?: .*)?"
_ROUNDING = 0.005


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
        if not (text := _footer_text(table, row, keep, notices)):
            break
        notices.append(f"Skipped {table.place(row)} as a total or a note: {text[:60]!r}.")
        keep[row] = False
    if len(rows := _headings_and_subtotals(table, keep, filled)):
        text = _row_texts(table, rows[0])[0]
        _note_skipped(table, rows, f"a heading or a subtotal: {text[:60]!r}", notices)
        keep[rows] = False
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


def _headings_and_subtotals(table: RawTable, keep: Bools, filled: Ints) -> Ints:
    """Find the headings and subtotals within a table, by what their first cells say."""
    first = table.columns[0].values
    if len(table.header) < 3 or not is_text(first) or not keep.any():
        return np.array([], dtype=np.int64)
    # Only a row with an empty cell can be one, so the others are not tested.
    rows = np.flatnonzero(keep & (filled < len(table.header)))
    texts = first.take(rows).fill_null("")
    totals = rows[matches(texts, _TOTAL_OF_SOMETHING)]
    headings = rows[matches(texts, _HEADING) & (filled[rows] == 1)]
    others = np.setdiff1d(np.flatnonzero(keep), np.union1d(totals, headings), assume_unique=True)
    if len(headings) and matches(first.take(others).fill_null(""), _HEADING).any():
        headings = headings[:0]  # Cases have such text too, as in a column of names.
    if len(totals):
        is_a_label = np.asarray(pc.is_in(first.take(totals), pc.unique(first.take(others))))
        totals = totals[~is_a_label & ~_are_complete(table, totals, others)]
    return np.union1d(totals, headings)


def _are_complete(table: RawTable, rows: Ints, others: Ints) -> Bools:
    """Mark the rows that have every cell that all the others have."""
    whole = np.ones(len(rows), dtype=bool)
    for filled in map(is_filled, table.columns):
        whole &= filled[rows] | ~filled[others].all()
    return whole


def _sums_up(table: RawTable, row: int, above: Ints) -> bool:
    """Say whether a number in the row is the sum, count, mean or median of those above it."""
    texts = _row_texts(table, row)
    is_average = re.match("average|mean|median", next(filter(None, texts)), re.I)
    for column in table.columns:
        cells = column.values.take(np.append(above, row)).to_pandas()
        *values, own = pd.to_numeric(cells.replace(r"[^-\d.]", "", regex=True), errors="coerce")
        if own and len(known := pd.Series(values).dropna()):
            summaries = [known.mean(), known.median()] if is_average else [known.sum(), len(known)]
            if np.isclose(own, summaries, rtol=_ROUNDING, atol=0).any():
                return True
    return False


def _footer_text(table: RawTable, row: int, keep: Bools, notices: list[str]) -> str | None:
    """Return the first cell of a total or a note. If other rows share it, the row is a case."""
    cells = [(place, text) for place, text in enumerate(_row_texts(table, row)) if text]
    if not cells or len(table.header) < 2:
        return None
    place, text = cells[0]
    values = table.columns[place].values
    if not is_text(values) or pc.sum(pc.equal(values, values[row])).as_py() > 1:
        return None
    alone = len(cells) == 1 and len(table.header) > 2
    sparse = len(cells) < len(table.header) and has_no_numbers([cell for _, cell in cells])
    is_note = (alone and _PROSE.search(text)) or ((alone or sparse) and _NOTE.match(text))
    if is_note or not _TOTAL.fullmatch(text):
        return text if is_note else None
    is_total = matches(values[:row].fill_null(""), f"(?i:{_TOTAL.pattern})")
    above = np.flatnonzero(keep[:row] & ~is_total)
    if not _are_complete(table, np.array([row]), above)[0] or _sums_up(table, row, above):
        return text
    notices.append(
        f"Kept {table.place(row)} as a case. It starts with {text!r}, but has no missing "
        "cell and is not a sum of the rows above. If it is a total, delete it."
    )
    return None
