"""The settings that settle what a file leaves ambiguous."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from selective_eval.core.messages import InputError, quoted, unknown_name
from selective_eval.tables.names import folded

DATE_ORDERS = ("dmy", "mdy", "ymd")
DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
_DECIMAL_NAMES = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}
_PER_COLUMN = ("missing", "not_missing")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is left unset is worked out from the file.

    Parameters
    ----------
    sheet : str or int, optional
        The sheet of a workbook, by name or by position from 1.
    delimiter : str, optional
        One character, or ``comma``, ``semicolon``, ``tab``, ``pipe`` or ``space``.
    decimal : {".", ","}, optional
        The decimal mark. The other of the two is then a thousands separator.
    encoding : str, optional
        The text encoding, such as ``cp1250``.
    header_row : int, optional
        The line or sheet row that holds the column names, counted from 1.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year in dates such as 01/02/03.
    missing : mapping of str to sequence, optional
        For each column, further values that mean "missing", such as -9.
    not_missing : mapping of str to sequence, optional
        For each column, values such as ``NA`` that are real labels.
    text : sequence of str, optional
        Columns to keep as text, even where they look like numbers or dates.
    """

    sheet: str | int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    date_order: str | None = None
    missing: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    not_missing: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    text: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, check in _CHECKS.items():
            value = getattr(self, name)
            if value is not None or name in (*_PER_COLUMN, "text"):
                object.__setattr__(self, name, check(name, value))

    @classmethod
    def from_dict(cls, mapping: Mapping[str, Any]) -> "ReadOptions":
        """Build the options from the ``[read]`` table of a spec."""
        if not isinstance(mapping, Mapping):
            raise InputError(f"[read] must be a table of keys and values, not {mapping!r}.")
        for key in mapping:
            if key not in _CHECKS:
                raise unknown_name("[read] key", key, _CHECKS)
        return cls(**mapping)

    def to_dict(self) -> dict[str, Any]:
        """Return the values that were set, as plain data that :meth:`from_dict` takes."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        values["text"] = list(self.text)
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
        return replace(
            self,
            missing={key: codes for key, codes in self.missing.items() if folded(key) in kept},
            not_missing={k: codes for k, codes in self.not_missing.items() if folded(k) in kept},
            text=tuple(column for column in self.text if folded(column) in kept),
        )


def flag(name: str) -> str:
    """Return the command-line flag of an option."""
    return "--" + name.replace("_", "-")


def as_flag(name: str, column: str, value: str | None = None) -> str:
    """Spell out a flag for one column, quoted so that it can be pasted into a shell."""
    listed = column if value is None else value
    listed = f'"{listed}"' if "," in listed else listed
    return f"{flag(name)} {shlex.quote(listed if value is None else f'{column}={listed}')}"


def _wrong(name: str, value: object, expected: str) -> InputError:
    return InputError(
        f"The reading option {name} ({flag(name)}) must be {expected}, not {value!r}."
    )


def _is_position(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= 1


def _sheet(name: str, value: Any) -> str | int:
    if _is_position(value) or (isinstance(value, str) and value):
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


def _header_row(name: str, value: Any) -> int:
    if _is_position(value):
        return value
    raise _wrong(name, value, "a whole number from 1")


def _date_order(name: str, value: Any) -> str:
    if isinstance(value, str) and value.lower() in DATE_ORDERS:
        return value.lower()
    raise _wrong(name, value, f"one of {quoted(DATE_ORDERS)}")


def _codes_by_column(name: str, value: Any) -> dict[str, tuple[str, ...]]:
    expected = 'a table of columns and their values, such as { income = [-9, "unknown"] }'
    if not isinstance(value, Mapping):
        raise _wrong(name, value, expected)
    by_column = {}
    for column, given in value.items():
        codes = given if isinstance(given, list | tuple) else [given]
        plain = all(isinstance(c, str | int | float) and not isinstance(c, bool) for c in codes)
        if not (isinstance(column, str) and plain):
            raise _wrong(name, value, expected)
        by_column[column] = tuple(str(code).strip() for code in codes)
    return by_column


def _column_names(name: str, value: Any) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list | tuple) and all(isinstance(item, str) for item in names):
        return tuple(dict.fromkeys(names))
    raise _wrong(name, value, "a list of column names")


_CHECKS = {
    "sheet": _sheet,
    "delimiter": _delimiter,
    "decimal": _decimal,
    "encoding": _encoding,
    "header_row": _header_row,
    "date_order": _date_order,
    "missing": _codes_by_column,
    "not_missing": _codes_by_column,
    "text": _column_names,
}
