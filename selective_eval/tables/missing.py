"""Decide which values mean "missing". A word such as None does so only among numbers or dates."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from selective_eval.core.arrays import Bools
from selective_eval.core.messages import quoted
from selective_eval.tables.cells import Cells, is_among, matches
from selective_eval.tables.options import as_flag

# What programs write for a missing value. Case matters, since Na, Nan and Null are names.
_ALWAYS = (
    *("NA", "na", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null"),
    *(".", r"\N", "(null)", "#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"),
)
_AMONG_NUMBERS = (
    r"(?i:none|missing|null|-?nan|#?n[/.]?a\.?|\(blank\)|\(null\))"
    r"|[-\x{2013}\x{2014}]+|\?+|\.[.a-z]"
)


def is_always_missing(texts: pa.Array) -> Bools:
    """Mark the spellings that are missing in any column."""
    return is_among(texts, _ALWAYS)


def is_missing_among_numbers(texts: pa.Array) -> Bools:
    """Mark the spellings that are missing among numbers or dates, but labels among labels."""
    return matches(texts, _AMONG_NUMBERS)


def is_declared(texts: pa.Array, codes: Sequence[str]) -> Bools:
    """Mark the texts that the user listed, ignoring case and a trailing ``.0``."""
    if not codes:
        return np.zeros(len(texts), dtype=bool)

    def plain(values: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(pc.utf8_lower(values), r"^(-?\d+)[.,]00?$", r"\1")

    return is_among(plain(texts), plain(pa.array(codes, pa.string())).to_pylist())


def as_numbers(codes: Sequence[str]) -> list[float]:
    """Return the codes that are plain numbers."""
    numbers = []
    for code in codes:
        try:
            numbers.append(float(code))
        except ValueError:
            continue
    return numbers


def note_missing(cells: Cells, marked: Bools, notices: list[str]) -> None:
    """Tell the user that the marked texts were read as missing."""
    if marked.any():
        words = list(dict.fromkeys(cells.texts.filter(pa.array(marked)).to_pylist()))
        notices.append(
            f"In column {cells.name!r}, {quoted(words)} was read as missing in "
            f"{cells.count(marked):,} of the rows. If it is a real value, set "
            f"{as_flag('not_missing', cells.name, words[0])}."
        )
