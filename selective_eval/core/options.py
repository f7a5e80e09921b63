"""Turn keyword arguments and TOML tables into frozen dataclasses, with errors in plain words."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields
from numbers import Integral, Real
from typing import Any, TypeVar

from selective_eval.core.messages import InputError, unknown_name

Settings = TypeVar("Settings")


def from_mapping(kind: type[Settings], values: Mapping[str, Any], noun: str) -> Settings:
    """Build a dataclass, naming any key that is misspelt or missing."""
    if not isinstance(values, Mapping):
        raise InputError(f"Give each {noun} as name = value in a table, not as {values!r}.")
    known = {field.name: field for field in fields(kind)}  # type: ignore[arg-type]
    for key in values:
        if key not in known:
            raise unknown_name(noun, key, known)
    for name, field in known.items():
        if name not in values and field.default is MISSING and field.default_factory is MISSING:
            raise InputError(f"The {noun} {name!r} is required. Give it with {flag(name)}.")
    return kind(**values)


def flag(name: str) -> str:
    """Spell a Python argument as its command-line flag."""
    return "--" + name.replace("_", "-")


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
        limits = f"above {low:g}" if high == float("inf") else f"between {low:g} and {high:g}"
        raise InputError(f"{name} is {value!r}. Give a number {limits}.")
    return float(value)


def require_switch(name: str, value: Any) -> bool:
    """Return ``value`` if it is true or false, and not a word such as ``"no"``."""
    if not isinstance(value, bool):
        raise InputError(f"{name} is {value!r}. Give true or false.")
    return value
