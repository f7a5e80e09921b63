"""Work out the delimiter and the header of a text file from its first lines.

``csv.Sniffer`` cannot do this: a title, a footnote or uneven rows mislead it.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, islice

from selective_eval.core.messages import InputError
from selective_eval.tables import layout, limits
from selective_eval.tables.names import count_present
from selective_eval.tables.options import ReadOptions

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


def detect(
    content: bytes, options: ReadOptions, wanted: Sequence[str], notices: list[str]
) -> Dialect:
    """Find the delimiter and the header, or take them from ``options``."""
    # The default limit is smaller than a long comment field. It is global, so only raise it.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_BYTES))
    skipped = (options.header_row or 1) - 1
    top = list(islice(io.BytesIO(content), min(skipped, len(content)) + layout.TOP_ROWS))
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
    if options.header_row and not (rows and "".join(rows[0]).strip()):
        raise InputError(f"Line {options.header_row} holds no column names. Check --header-row.")
    position = 0 if options.header_row else layout.find_header(rows, wanted)
    header_line = skipped + last_lines[position]
    layout.note_title(title + rows[:position], f"line {header_line}", notices)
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
