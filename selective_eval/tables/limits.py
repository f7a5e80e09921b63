"""The largest files that are read. Each limit is checked early, to bound the memory used."""

from selective_eval.core import InputError

MAX_ROWS = 10_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 300_000_000
MAX_SHEET_CELLS = 50_000_000  # A sheet is held as Python objects, which cost more.
MAX_BYTES = 2_000_000_000
_REMEDY = "Export only the columns that you need, or a random sample of the rows."


def check_bytes(size: int) -> None:
    """Refuse content that is too large once unpacked."""
    if size > MAX_BYTES:
        raise InputError(f"Unpacked, the file is over the limit of {MAX_BYTES:,} bytes. {_REMEDY}")


def most_rows(columns: int) -> int:
    """Return how many rows a table of this width may have."""
    return min(MAX_ROWS, MAX_CELLS // max(columns, 1))


def check_shape(rows: int, columns: int, *, partly_read: bool = False) -> None:
    """Refuse a table with too many rows, columns or cells."""
    has = "has at least" if partly_read else "has"
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(
                f"The file {has} {count:,} {unit}, and the limit is {limit:,}. {_REMEDY}"
            )


def check_sheet(rows: int, columns: int) -> None:
    """Refuse a sheet whose used range is too large."""
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(
            f"The sheet spans {rows:,} rows and {columns:,} columns, and the limit is "
            f"{MAX_SHEET_CELLS:,} cells. Delete any stray cells far from the table, or save it "
            "as CSV."
        )
    check_shape(rows, columns)
