"""The settings that settle what a file leaves ambiguous."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from selective_eval.core import InputError, quoted
from selective_eval.core.kinds import BY_COLUMN, Kind, last_text, split_names, whole_number
from selective_eval.core.options import Options, document, flag, from_mapping, option
from selective_eval.tables.names import folded

DATE_ORDERS = ("dmy", "mdy", "ymd")
DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
_DECIMAL_NAMES = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}
_PER_COLUMN = ("missing", "not_missing", "alias")


def _wrong(name: str, value: object, expected: str) -> InputError:
    return InputError(f"{name} is {value!r}. Give {expected}.")


def _sheet(name: str, value: Any) -> str | int:
    if (type(value) is int and value >= 1) or (isinstance(value, str) and value):
        return value
    raise _wrong(name, value, "a sheet's name, or its position from 1")


def _delimiter(name: str, value: Any) -> str:
    if isinstance(value, str):
        character = (DELIMITER_NAMES | {r"\t": "\t"}).get(value.lower(), value)
        if len(character) == 1 and character not in '"\r\n\0':
            return character
    raise _wrong(name, value, f"one character or one of {quoted(DELIMITER_NAMES)}")


def _decimal(name: str, value: Any) -> str:
    if isinstance(value, str) and value.lower() in _DECIMAL_NAMES:
        return _DECIMAL_NAMES[value.lower()]
    raise _wrong(name, value, "'.' (point) or ',' (comma)")


def _encoding(name: str, value: Any) -> str:
    try:
        "a".encode(value)
    except (LookupError, TypeError, ValueError):
        raise _wrong(name, value, "a text encoding such as utf-8, cp1252 or utf-16") from None
    return value


def _date_order(name: str, value: Any) -> str:
    if isinstance(value, str) and value.lower() in DATE_ORDERS:
        return value.lower()
    raise _wrong(name, value, f"one of {quoted(DATE_ORDERS)}")


def _column_names(name: str, value: Any) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list | tuple) and all(isinstance(item, str) for item in names):
        return tuple(dict.fromkeys(names))
    raise _wrong(name, value, "a list of column names")


@document
@dataclass(frozen=True)
class ReadOptions(Options):
    """How to read a file. Whatever is left unset is worked out from the file.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.ReadOptions(delimiter="semicolon", missing={"income": [-9]}).to_dict()
    {'delimiter': ';', 'missing': {'income': ['-9']}}
    """

    sheet: str | int | None = option(
        Kind(_sheet, last_text, "NAME"),
        "The sheet of a workbook, by name or by position from 1.",
        None,
    )
    delimiter: str | None = option(
        Kind(_delimiter, last_text, "CHAR"),
        "A character, or comma, semicolon, tab, pipe or space.",
        None,
    )
    decimal: str | None = option(
        Kind(_decimal, last_text, "point|comma"),
        "The decimal mark. The other of the two then separates thousands.",
        None,
    )
    encoding: str | None = option(
        Kind(_encoding, last_text, "NAME"), "The text encoding, such as cp1250.", None
    )
    header_row: int | None = option(whole_number(1), "The row of the column names, from 1.", None)
    date_order: str | None = option(
        Kind(_date_order, last_text, "|".join(DATE_ORDERS)),
        "The order of day, month and year in dates such as 01/02/03.",
        None,
    )
    missing: Mapping[str, tuple[str, ...]] = option(
        BY_COLUMN, "For each column, further values that mean missing, such as income=-9.", {}
    )
    not_missing: Mapping[str, tuple[str, ...]] = option(
        BY_COLUMN, "For each column, values that are real labels, such as region=NA.", {}
    )
    text: tuple[str, ...] = option(
        Kind(_column_names, split_names, "COLS"),
        "Columns to keep as text, even where they look like numbers or dates.",
        (),
    )
    names: tuple[str, ...] = option(
        Kind(_column_names, split_names, "A,B,C"),
        "The names of all the columns, in order, for a file that has no header.",
        (),
    )
    alias: Mapping[str, tuple[str, ...]] = option(
        replace(BY_COLUMN, metavar="COL=NAME"),
        "For each column, what a file that lacks it calls it, such as 'amount=Sum Asked'.",
        {},
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.names and self.header_row:
            raise InputError("--names is for a file with no header. Leave out --header-row.")

    @classmethod
    def from_dict(cls, mapping: Mapping[str, Any]) -> "ReadOptions":
        """Build the options from the ``[read]`` table of a spec."""
        return from_mapping(cls, mapping, "[read] key")

    def to_dict(self) -> dict[str, Any]:
        """Return the values that were set, as plain data that :meth:`from_dict` takes."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        values |= {"text": list(self.text), "names": list(self.names)}
        for name in _PER_COLUMN:
            values[name] = {column: list(codes) for column, codes in values[name].items()}
        return {name: value for name, value in values.items() if value}

    def overridden_by(self, other: "ReadOptions") -> "ReadOptions":
        """Return these options with those set in ``other`` laid over them, column by column."""
        values = self.to_dict() | other.to_dict()
        for name in _PER_COLUMN:
            theirs = getattr(other, name)
            replaced = {folded(column) for column in theirs}
            ours = getattr(self, name).items()
            values[name] = {key: codes for key, codes in ours if folded(key) not in replaced}
            values[name].update(theirs)
        values["text"] = self.text + other.text
        return ReadOptions(**values)

    def restricted_to(self, columns: Iterable[str]) -> "ReadOptions":
        """Drop the settings of other columns, for a second file that holds only ``columns``."""
        kept = {folded(column) for column in columns}
        own: dict[str, Any] = {
            name: {key: codes for key, codes in getattr(self, name).items() if folded(key) in kept}
            for name in _PER_COLUMN
        }
        return replace(self, text=tuple(key for key in self.text if folded(key) in kept), **own)


def kept_as_text(options: ReadOptions, columns: Iterable[str]) -> list[str]:
    """Those of the ``columns`` that ``--text`` names, and whose numbers are therefore codes."""
    return [column for column in columns if options.restricted_to([column]).text]


def as_flag(name: str, column: str, value: str | None = None) -> str:
    """Spell out a flag for one column, quoted so that it can be pasted into a shell."""
    listed = column if value is None else value
    listed = f'"{listed}"' if "," in listed else listed
    return f"{flag(name)} {shlex.quote(listed if value is None else f'{column}={listed}')}"
