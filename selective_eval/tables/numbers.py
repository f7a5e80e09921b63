"""Read numbers as people write them: 1,234.5 or 1.234,5 or $1 234 or 12% or (7)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from selective_eval.core import Bools, Floats, InputError
from selective_eval.tables.cells import Cells, is_among, matches
from selective_eval.tables.options import as_flag
from selective_eval.tables.raw import RawTable, is_text

_MARK_NAMES = {".": "point", ",": "comma"}
_OTHER_MARK = {".": ",", ",": "."}
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|CAD|AUD|INR|JPY|SEK|NOK|DKK|PLN|kr\.?|zł|Kč)"
_WITH_SIGN_AND_UNIT = (
    rf"^(?P<open>\(?)(?P<sign>[-+]?) ?(?P<before>{_CURRENCY}?) ?(?P<inner>[-+(]?)"
    rf"(?P<digits>[\d.,](?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?) ?(?P<after>{_CURRENCY}|%|)"
    r"(?P<close>[-)]?)$"
)
_FULL_WIDTH = "[\\x{ff10}-\\x{ff19}]"
_NEGATIVE_FORMS = ("-", "()")
_SAMPLE_ROWS = 200
_EVIDENCE_ROWS = 20_000


def _pattern(mark: str) -> str:
    """Match a number whose decimal mark is ``mark``, with Western or Indian digit groups."""
    group = f"[{_OTHER_MARK[mark]}' ]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    if mark == ".":
        whole += r"|[1-9]\d?(?:,\d\d)+,\d{3}"
    return (
        rf"[-+]?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"
    )


@dataclass(frozen=True)
class _NumberParts:
    """Texts without their units, and which are valid numbers under each decimal mark."""

    bare: pa.Array
    units: pa.Array | None
    fits: dict[str, Bools]

    def only_fits(self, mark: str) -> Bools:
        return self.fits[mark] & ~self.fits[_OTHER_MARK[mark]]


def _split_numbers(texts: pa.Array) -> _NumberParts:
    fits = {mark: matches(texts, _pattern(mark)) for mark in _MARK_NAMES}
    if (fits["."] | fits[","]).all():
        return _NumberParts(texts, None, fits)
    bare, units = _split_units(texts)
    return _NumberParts(bare, units, {mark: matches(bare, _pattern(mark)) for mark in _MARK_NAMES})


def _split_units(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Take off currency and percent signs, and write (7) and 7- as -7."""
    texts = texts.cast(pa.string())
    if pc.any(pc.match_substring_regex(texts, _FULL_WIDTH)).as_py():
        texts = pc.utf8_normalize(texts, "NFKC")
    for pattern, plain in (("[\u2212\u2013]", "-"), (r"\p{Zs}+", " "), ("\u2019", "'")):
        texts = pc.replace_substring_regex(texts, pattern, plain)
    parts = pc.extract_regex(texts, _WITH_SIGN_AND_UNIT)

    def joined(*names: str) -> pa.Array:
        return pc.binary_join_element_wise(*(pc.struct_field(parts, name) for name in names), "")

    signs = joined("open", "sign", "inner", "close")
    signs = pc.if_else(is_among(signs, _NEGATIVE_FORMS), "-", signs)
    bare = pc.binary_join_element_wise(signs, joined("digits"), "")
    return pc.coalesce(bare, texts), joined("before", "after").fill_null("")


def decimal_marks_in(table: RawTable) -> set[str]:
    """Return the decimal marks that the table's numeric columns show beyond doubt."""
    marks = set()
    for column in table.columns:
        if not is_text(column.values):
            continue
        texts = Cells.of("", table, column.values[:_EVIDENCE_ROWS]).texts
        parts = _split_numbers(texts.filter(pa.array(~is_among(texts, column.stored_numbers))))
        if (parts.fits["."] | parts.fits[","]).sum() >= len(parts.bare) / 2:
            marks |= {mark for mark in _MARK_NAMES if parts.only_fits(mark).any()}
    return marks


def plain_decimals(values: pa.Array) -> Floats | None:
    """Convert a column such as 0.5, 12.25 directly, or return None for any other.

    This is the fast path for amounts, which are nearly all distinct and so slow as ``Cells``.
    """
    if not matches(values[:_SAMPLE_ROWS].drop_null(), r"-?\d+\.(?:\d\d?|\d{4,})|-?0\.\d+").any():
        return None
    filled = pc.if_else(pc.equal(values, ""), None, values)
    try:
        numbers = np.array(filled.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    # The text NaN needs a notice, which only the general path gives.
    return numbers if np.isnan(numbers).sum() == filled.null_count else None


def is_number(texts: pa.Array) -> Bools:
    """Mark the texts that are numbers in some spelling."""
    if (plain := matches(texts, r"-?\d+(?:[.,]\d+)?")).all():
        return plain
    fits = _split_numbers(texts).fits
    return fits["."] | fits[","]


def parse_numbers(
    cells: Cells,
    stored_numbers: frozenset[str],
    decimal: str | None,
    file_marks: Callable[[], set[str]],
    notices: list[str],
) -> tuple[Floats, str]:
    """Return the value of each distinct text, all of which are numbers, and their unit if any."""
    parts = _split_numbers(cells.texts)
    # Only cells written as text are in doubt, not those that a sheet or JSON stores as numbers.
    written = ~is_among(cells.texts, stored_numbers)
    mark = _decimal_mark(cells, parts, written, decimal, file_marks)
    plain = parts.bare
    for separator in (_OTHER_MARK[mark], " ", "'"):
        plain = pc.replace_substring(plain, separator, "")
    grouped = np.asarray(pc.not_equal(plain, parts.bare)) & written
    if mark == ",":
        plain = pc.if_else(written, pc.replace_substring(plain, ",", "."), parts.bare)
    values = np.array(plain.cast(pa.float64()))
    unit = ""
    if parts.units is not None:
        unit = _apply_units(cells, parts.units, plain, values, written, notices)
    if not decimal:
        notices += _mark_notice(cells, parts, mark, written, grouped)
    return values, unit


def _mark_notice(
    cells: Cells, parts: _NumberParts, mark: str, written: Bools, grouped: Bools
) -> list[str]:
    """Say which mark was inferred, unless it is a plain decimal point that was never in doubt."""
    reading = f"Column {cells.name!r} was read with a decimal {_MARK_NAMES[mark]}"
    if grouped.any():
        example = cells.example(grouped)
        return [f"{reading}, and thousands separators as in {example}. If not, set --decimal."]
    if mark == ",":
        return [f"{reading}."]
    if cells.table.point_is_usual or parts.only_fits(".").any():
        return []
    if (dotted := matches(parts.bare, r".*\..*") & written).any():
        example = cells.example(dotted)
        return [f"{reading}, like other columns. If {example} is in thousands, set --decimal."]
    return []


def _decimal_mark(
    cells: Cells,
    parts: _NumberParts,
    written: Bools,
    decimal: str | None,
    file_marks: Callable[[], set[str]],
) -> str:
    """Take the mark from the option, else from the column, else from the rest of the file."""
    proof = {mark: parts.only_fits(mark) & written for mark in _MARK_NAMES}
    shown = [mark for mark in _MARK_NAMES if proof[mark].any()]
    if len(shown) == 2:
        raise InputError(
            f"Column {cells.name!r} mixes decimal points, as in {cells.example(proof['.'])}, with "
            f"decimal commas, as in {cells.example(proof[','])}. Write them one way, or read the "
            f"column as labels with {as_flag('text', cells.name)}."
        )
    if decimal and shown and shown != [decimal]:
        raise InputError(
            f"Column {cells.name!r} holds {cells.example(proof[shown[0]])}, which is not a number "
            f"under --decimal {_MARK_NAMES[decimal]}. Correct the value or the option."
        )
    if decimal or shown:
        return decimal or shown[0]
    doubtful = matches(parts.bare, ".*[.,].*") & written
    if not doubtful.any():
        return "."
    elsewhere = file_marks()
    points_only = not matches(parts.bare, ".*,.*").any()
    if points_only and cells.table.point_is_usual:
        elsewhere = elsewhere | {"."}
    if len(elsewhere) == 1:
        return next(iter(elsewhere))
    raise InputError(
        f"In column {cells.name!r}, {cells.example(doubtful)} may have a decimal mark or a "
        "thousands separator. Say which mark the file uses for decimals: --decimal point or "
        "--decimal comma."
    )


def _apply_units(
    cells: Cells,
    units: pa.Array,
    plain: pa.Array,
    values: Floats,
    written: Bools,
    notices: list[str],
) -> str:
    """Turn percentages into fractions in ``values``, and give the unit. Refuse mixed units."""
    signs = [unit for unit in units.unique().to_pylist() if unit]
    if not signs:
        return ""
    has_unit = is_among(units, signs[:1])
    if signs == ["%"]:
        # Beside 12%, a written 15 may mean 15% or 1500%. A stored 0.15 is how a sheet keeps 15%.
        clash = ~has_unit & (values != 0) & (written | (np.abs(values) > 1))
    else:
        clash = ~has_unit & is_among(units, signs)
    if clash.any():
        raise InputError(
            f"Column {cells.name!r} mixes units: {cells.example(has_unit)} and "
            f"{cells.example(clash)}. Write every value in the same unit."
        )
    if signs == ["%"]:
        # Shifting the exponent gives exactly the number that 0.123 would; dividing may not.
        simple = has_unit & matches(plain, r"[-+\d.]+")
        shifted = pc.binary_join_element_wise(plain.filter(pa.array(simple)), "e-2", "")
        values[has_unit] /= 100
        values[simple] = np.asarray(shifted.cast(pa.float64()))
        notices.append(f"Column {cells.name!r} holds percentages, read as fractions: 5% is 0.05.")
    else:
        notices.append(f"Column {cells.name!r} was read without its currency sign, {signs[0]}.")
    return signs[0]
