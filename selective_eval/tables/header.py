"""Find the row of column names in a text file or a sheet."""

import re
from collections.abc import Sequence

from selective_eval.core import InputError, quoted
from selective_eval.tables.names import count_present

TOP_ROWS = 200
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """Return the position of the header among the first rows."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    if not any(filled):
        raise InputError("The file is empty.")
    by_shape = _first_full_row(filled)
    matches = [count_present(wanted, cells) for cells in filled]
    # A title may mention a column, so of equal matches the fullest row wins.
    best = max(range(len(rows)), key=lambda row: (matches[row], len(filled[row]), -row))
    if matches[best] > matches[by_shape] and (matches[best] > 1 or has_no_numbers(filled[best])):
        return best
    if not matches[by_shape] and _is_like_a_case(rows[by_shape], rows[by_shape + 1 :]):
        raise InputError(
            f"There seems to be no header: the table starts with {quoted(filled[by_shape], 4)}, "
            "which looks like a case. Name the columns with --names, or point to their row with "
            "--header-row."
        )
    return by_shape


def given_names(names: Sequence[str], width: int) -> list[str]:
    """The header of a file that has none."""
    if len(names) != width:
        raise InputError(
            f"--names has {len(names)} names, and the file has {width} columns. Name each once."
        )
    return list(names)


def _is_like_a_case(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Say whether a row looks like data, and not like column names.

    It must have no word above a column of numbers. Then either one of its labels recurs below, or
    it has a number and no plain word.
    """
    below = [other for other in below if len(other) == len(row) and other != row]
    recurs = is_wordy = False
    for place, cell in enumerate(map(str.strip, row)):
        if not cell or _NUMBER.fullmatch(cell):
            continue
        column = [text for other in below if (text := other[place].strip())]
        if cell in column:
            recurs = True
        elif column and all(map(_NUMBER.fullmatch, column)):
            return False
        else:
            is_wordy |= _shape(cell) == "a" or _shape(cell) not in map(_shape, column)
    return recurs or not (is_wordy or has_no_numbers([cell.strip() for cell in row]))


def _shape(cell: str) -> str:
    """Ids and dates share a shape: A17 and B203 are both a9."""
    return re.sub(r"\d+", "9", re.sub(r"\D+", "a", cell))


def _first_full_row(filled: Sequence[Sequence[str]]) -> int:
    """Guess the header from the rows' shapes: how many cells are filled, and with what."""
    counts = sorted(len(cells) for cells in filled if cells)
    usual = counts[len(counts) * 3 // 4]
    first = next(row for row, cells in enumerate(filled) if len(cells) > usual / 2)
    # That row may be a title of several cells, so take the fullest one above the first numbers.
    numeric = (row for row in range(first + 1, len(filled)) if not has_no_numbers(filled[row]))
    end = next(numeric, first + 1)
    later = [row for row in range(first + 1, end) if not _recurs_below(filled, row)]
    return max([first, *later], key=lambda row: (len(filled[row]), -row))


def _recurs_below(filled: Sequence[Sequence[str]], row: int) -> bool:
    """Say whether a cell of the row recurs further down, as labels do and column names do not."""
    below = {cell for cells in filled[row + 1 :] if cells != filled[row] for cell in cells}
    return not below.isdisjoint(filled[row])


def has_no_numbers(cells: Sequence[str]) -> bool:
    """Say whether no cell is a plain number."""
    return not any(_NUMBER.fullmatch(cell) for cell in cells)


def note_title(rows: Sequence[Sequence[str]], header_place: str, notices: list[str]) -> None:
    """Tell the user of anything that was skipped above the header."""
    title = [cell.strip() for row in rows for cell in row if cell.strip()]
    if title:
        notices.append(
            f"Took {header_place} as the header, and skipped the text above it, which starts "
            f"{title[0][:60]!r}. To choose another, set --header-row."
        )
