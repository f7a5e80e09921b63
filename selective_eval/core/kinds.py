"""The kinds of value that options hold: how each is checked, and read from the command line."""

import csv
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from numbers import Integral, Real
from typing import Any

from selective_eval.core.messages import InputError, unknown_name


@dataclass(frozen=True)
class Kind:
    """One kind of value.

    Attributes
    ----------
    check
        From an option's name and its value to the value in its standard form, or an InputError.
    parse
        From the texts that follow each use of a flag to a value, or a ValueError. None where the
        flag takes no text.
    metavar
        What stands for the text in ``--help``.
    """

    check: Callable[[str, Any], Any]
    parse: Callable[[Sequence[str]], Any] | None = None
    metavar: str = ""


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Read ``None`` as nothing, and a lone value as a list of one."""
    if value is None:
        return ()
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (value,)
    return tuple(value)


def require_count(name: str, value: Any, least: int) -> int:
    """Return ``value`` if it is a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")
    return int(value)


def require_between(name: str, value: Any, low: float, high: float) -> float:
    """Return ``value`` if it is a number strictly between ``low`` and ``high``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        limits = f"above {low:g}" if high == inf else f"between {low:g} and {high:g}"
        wanted = "a finite number" if low == -inf else f"a number {limits}"
        raise InputError(f"{name} is {value!r}. Give {wanted}.")
    return float(value)


def require_rate(name: str, value: Any) -> float:
    """Return ``value`` if it is above 0 and at most 1."""
    return 1.0 if value == 1 else require_between(name, value, 0, 1)


def unchecked(name: str, value: Any) -> Any:
    """Pass on a value that can only be checked against the data."""
    return value


def last_text(texts: Sequence[str]) -> str:
    """Let a repeated flag override its earlier use."""
    return texts[-1]


def split_names(texts: Iterable[str]) -> tuple[str, ...]:
    """Flatten comma-separated lists. Double quotes protect a comma in a name."""
    rows = csv.reader(texts, skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())


def parse_number(text: str, kind: type = float) -> Any:
    """Read a typed number."""
    try:
        return kind(text)
    except ValueError:
        noun = "whole number" if kind is int else "number"
        raise ValueError(f"{text!r} is not a valid {noun}.") from None


def number_or_text(texts: Sequence[str]) -> float | str:
    """Read a number, and leave any other text as it is."""
    try:
        return float(texts[-1])
    except ValueError:
        return texts[-1]


def split_numbers(texts: Sequence[str]) -> tuple[float, ...]:
    """Read comma-separated numbers."""
    return tuple(map(parse_number, split_names(texts)))


def whole_number(least: int) -> Kind:
    """A whole number of at least ``least``."""
    check = partial(require_count, least=least)
    return Kind(check, lambda texts: parse_number(texts[-1], int), "N")


def number_between(low: float, high: float) -> Kind:
    """A number strictly between two others."""
    check = partial(require_between, low=low, high=high)
    return Kind(check, lambda texts: parse_number(texts[-1]), "X")


def or_zero(kind: Kind) -> Kind:
    """The same kind of number, or else 0."""
    return replace(kind, check=lambda name, value: 0.0 if value == 0 else kind.check(name, value))


def numbers_between(low: float, high: float) -> Kind:
    """Any count of such numbers."""

    def check(name: str, values: Any) -> tuple[float, ...]:
        return tuple(require_between(name, value, low, high) for value in as_tuple(values))

    return Kind(check, split_numbers, "A,B")


def one_of(noun: str, known: Collection[str]) -> Kind:
    """One of some names."""

    def check(name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in known:
            raise unknown_name(noun, value, known)
        return value

    return Kind(check, last_text, "|".join(known))


def _column(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} takes the name of one column, not {value!r}.")
    return value


def _only_text(texts: Sequence[str]) -> str:
    if len(set(texts)) > 1:
        raise ValueError(f"it takes one column, and was given {len(texts)}.")
    return texts[0]


def _distinct_texts(name: str, values: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(value) for value in as_tuple(values)))


def _switch(name: str, value: Any) -> bool:
    """A word such as "no" would count as true."""
    if value not in (True, False, None):
        raise InputError(f"{name} is {value!r}. Give true or false.")
    return bool(value)


COLUMN = Kind(_column, _only_text, "COL")
COLUMNS = Kind(_distinct_texts, split_names, "COLS")
NAMES = Kind(_distinct_texts, split_names, "NAME")
# A label may hold a comma, so each needs a flag of its own.
LABELS = Kind(_distinct_texts, tuple, "VALUE")
SWITCH = Kind(_switch)
SHARE = number_between(0, 1)
POSITIVE = number_between(0, inf)
