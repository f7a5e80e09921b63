"""Split CSV and its relatives into columns of text.

``csv.Sniffer`` cannot find the delimiter: a title, a footnote or uneven rows mislead it.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from selective_eval.core import InputError, Ints
from selective_eval.tables import layout, limits
from selective_eval.tables.header import TOP_ROWS, find_header, given_names, note_title
from selective_eval.tables.names import count_present
from selective_eval.tables.options import ReadOptions
from selective_eval.tables.raw import RawColumn, RawTable

_BATCH_CELLS = 100_000
# The columns, and for each row its line number and how many cells it had.
_Split = tuple[list[pa.ChunkedArray], Ints, Ints]
# Commas come last and so lose ties: they also occur inside numbers and names.
_DELIMITERS = ("\t", ";", "|", ",")
_TOP_BYTES = 200_000
_FEWEST_TOP_LINES = 12
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\W*$', re.I)


@dataclass(frozen=True)
class Dialect:
    """How a text file is laid out."""

    delimiter: str
    header: list[str]
    lines_before_data: int
    first_rows: list[list[str]]


def read_delimited(
    content: bytes, options: ReadOptions, wanted: Sequence[str], notices: list[str]
) -> RawTable:
    """Read UTF-8 text. Every cell stays text, so nothing is lost before it is interpreted."""
    dialect = _detect(content, options, wanted, notices)
    stream = io.BytesIO(content)
    start = sum(map(len, islice(stream, dialect.lines_before_data)))
    lines = content.count(b"\n", start) + (not content.endswith(b"\n"))
    header = dialect.header
    if _has_row_names(dialect, stream.readline()):
        header = ["", *header]
        notices.append("Each row starts with a row number that has no name in the header.")
    limits.check_shape(lines, len(header))
    split = _split_with_arrow(content, start, lines, dialect, len(header))
    columns, line_numbers, widths = split or _split_with_csv(content, start, dialect, len(header))
    raw_columns = [RawColumn(values) for values in columns]
    point_is_usual = dialect.delimiter in (",", " ")
    table = RawTable(header, raw_columns, line_numbers, "line", point_is_usual)
    keep = layout.rows_of_cases(table, notices)
    table = layout.keep_rows(table, keep)
    _check_long_rows(table, widths[keep])
    _check_short_rows(table, widths[keep], content.endswith(b"\n"), notices)
    return table


def _has_row_names(dialect: Dialect, first_line: bytes) -> bool:
    """R's write.table starts each row with a row number that the header lacks."""
    rows = [row for row in dialect.first_rows[:-1] or dialect.first_rows if row]
    one_more = all(len(row) == len(dialect.header) + 1 and row[0].isdecimal() for row in rows)
    if not (one_more and any(row[-1] for row in rows)):
        return False
    # Unquoted row numbers must increase, or they may be the first half of a number such as 1,5.
    numbers = [int(row[0]) for row in rows]
    return first_line.startswith(b'"') or (len(rows) > 2 and numbers == sorted(set(numbers)))


def _split_with_arrow(
    content: bytes, start: int, lines: int, dialect: Dialect, width: int
) -> _Split | None:
    """Split a file with one full row to a line, which is fast. Return None for any other."""
    delimiter = dialect.delimiter
    if delimiter == " " or not delimiter.isascii():
        return None
    # Arrow would keep a quote that follows a space as text, and accept one that is never closed.
    if b'"' in content and (f'{delimiter} "'.encode() in content or content.count(b'"') % 2):
        return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content).slice(start)),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != lines:
        return None
    return table.columns, np.arange(lines) + dialect.lines_before_data + 1, np.full(lines, width)


def _split_with_csv(content: bytes, start: int, dialect: Dialect, width: int) -> _Split:
    """Split a file with uneven rows, or with line breaks inside quotes."""
    records = _records(content, start, dialect)
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    line_numbers, widths = [], []
    while batch := list(islice(records, _BATCH_CELLS // width + 1)):
        cells = []
        for line, row in batch:
            if len(row) > width and "".join(row[width:]).strip():
                raise _too_many_cells(f"line {line:,}", len(row), width)
            line_numbers.append(line)
            widths.append(len(row))
            cells += row if len(row) == width else (row + [""] * width)[:width]
        by_row = pa.array(cells, pa.string())
        for position, column in enumerate(chunks):
            column.append(by_row.take(np.arange(position, len(cells), width)))
    columns = [pa.chunked_array(column, pa.string()) for column in chunks]
    return columns, np.array(line_numbers, dtype=np.int64), np.array(widths, dtype=np.int64)


def _records(content: bytes, start: int, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the number of its first line."""
    stream = io.BytesIO(content)
    stream.seek(start)
    row_lines: list[str] = []

    def read_lines() -> Iterator[str]:
        for line in stream:
            row_lines.append(line.decode())
            yield row_lines[-1]
        row_lines.append("")  # Send a last row with an open quote to _check_quotes too.

    line = dialect.lines_before_data + 1
    for row in csv.reader(read_lines(), delimiter=dialect.delimiter, skipinitialspace=True):
        if len(row_lines) > 1:
            _check_quotes(row_lines, dialect.delimiter, line)
        yield line, row
        line += len(row_lines)
        row_lines.clear()


def _check_quotes(lines: list[str], delimiter: str, first_line: int) -> None:
    """A stray quote swallows the rows after it, so a row of several lines must be well formed."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        raise InputError(
            f'A quotation mark (") on line {first_line:,} is not closed, so later rows would be '
            "lost in it. Remove it or close it."
        ) from None


def _too_many_cells(place: str, cells: int, width: int) -> InputError:
    return InputError(
        f"There are {cells} cells on {place}, but the header has {width}. Put quotes around any "
        "value that holds the delimiter, or set --delimiter or --header-row."
    )


def _check_long_rows(table: RawTable, widths: Ints) -> None:
    """Allow an extra delimiter at a row's end only if the last column is never empty.

    Otherwise the row may have one cell too many, followed by its empty last cell.
    """
    width = len(table.header)
    long = widths > width
    if long.any() and not layout.is_filled(table.columns[-1])[widths == width].all():
        row = int(np.argmax(long))
        raise _too_many_cells(table.place(row), widths[row], width)


def _check_short_rows(
    table: RawTable, widths: Ints, has_line_end: bool, notices: list[str]
) -> None:
    """Allow rows that leave off their empty last cells, if most such rows in the file do."""
    width = max((i + 1 for i, name in enumerate(table.header) if name.strip()), default=1)
    short = np.flatnonzero(widths < width)
    if width == 1 or not len(short):
        return
    written_empty = ~layout.is_filled(table.columns[width - 1]) & (widths >= width)
    cut_off = short[0] == len(widths) - 1 and not has_line_end
    if cut_off or written_empty.sum() >= len(short):
        raise InputError(
            f"There are only {widths[short[0]]} cells on {table.place(short[0])}, but the header "
            f"has {width}. A value was lost or the file was cut short: mend or delete that line."
        )
    notices.append(
        f"{len(short):,} of the rows, first {table.place(short[0])}, have fewer cells than the "
        "header. Their last columns were read as missing."
    )


def _detect(
    content: bytes, options: ReadOptions, wanted: Sequence[str], notices: list[str]
) -> Dialect:
    """Find the delimiter and the header, or take them from ``options``."""
    # The default limit is smaller than a long comment field. It is global, so only raise it.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_BYTES))
    skipped = (options.header_row or 1) - 1
    top = list(islice(io.BytesIO(content), min(skipped, len(content)) + TOP_ROWS))
    # Look at fewer lines of a very wide file, to save time.
    sizes = accumulate(map(len, top[skipped:]))
    enough = max(sum(size < _TOP_BYTES for size in sizes), _FEWEST_TOP_LINES)
    lines = [line.decode() for line in top[: skipped + enough]]
    hint = _EXCEL_HINT.match(lines[0]) if lines else None
    if hint:
        lines[0] = "\n"
    title, lines = [[line] for line in lines[:skipped]], lines[skipped:]
    delimiter = options.delimiter or (hint[1] if hint else _likeliest_delimiter(lines, wanted))
    rows, last_lines = _split(lines, delimiter)
    if options.names:
        width = len(next(filter(None, rows), options.names))
        return Dialect(delimiter, given_names(options.names, width), int(bool(hint)), rows)
    if options.header_row and not (rows and "".join(rows[0]).strip()):
        raise InputError(f"Line {options.header_row} holds no column names. Check --header-row.")
    position = 0 if options.header_row else find_header(rows, wanted)
    header_line = skipped + last_lines[position]
    note_title(title + rows[:position], f"line {header_line}", notices)
    return Dialect(delimiter, rows[position], header_line, rows[position + 1 :])


def _split(lines: Sequence[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows, and the number of the line on which each ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    numbered = [(row, reader.line_num) for row in reader]
    limits.check_shape(0, len(numbered[0][0]) if numbered else 0)
    return [row for row, _ in numbered], [line for _, line in numbered]


def _likeliest_delimiter(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """Prefer the delimiter that reveals the wanted columns, then that splits most rows evenly."""

    def score(delimiter: str) -> tuple[int, int, int, int]:
        rows = _split(lines, delimiter)[0]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, even_rows = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        found = max((count_present(wanted, row) for row in rows), default=0)
        # Rows of another width count for less, since a title or a decimal comma may split them.
        return found, widths.total() + even_rows, even_rows, width

    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best = max(_DELIMITERS, key=scores.__getitem__)
    return best if scores[best][2] else ","
