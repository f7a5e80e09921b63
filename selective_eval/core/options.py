"""Declare an option once, as a field of a dataclass. Its flag, keyword and spec key follow.

``cli/flags.py`` makes the flag, :func:`with_keywords` the keyword, and the field's name is the key.
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import Any, TypeVar

from selective_eval.core.kinds import SHARE, Kind, as_tuple, whole_number
from selective_eval.core.messages import InputError, unknown_name

Group = TypeVar("Group", bound="Options")
Documented = TypeVar("Documented", bound=Callable[..., Any])


@dataclass(frozen=True)
class Options:
    """A group of fields, each made by :func:`option` and checked when the group is built."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if value is not None or declared.default is not None:
                name = flag_of(declared) or declared.name
                cleaned = declared.metadata["kind"].check(name, value)
                object.__setattr__(self, declared.name, cleaned)


def option(kind: Kind, help: str, default: Any = MISSING, *, flag: str | bool = True) -> Any:
    """Declare an option.

    Parameters
    ----------
    kind
        How its value is checked and typed.
    help
        Shown by ``--help`` and in docstrings, followed by the default.
    default
        Without one, the option is required. None stands for "not given", and is not checked.
    flag
        Its flag, where that is not its name with dashes; or False for none.
    """
    metadata = {"kind": kind, "help": help, "flag": flag}
    if isinstance(default, dict):
        return field(default_factory=default.copy, hash=False, metadata=metadata)
    return field(default=default, metadata=metadata)


def option_like(group: type[Options], name: str, default: Any) -> Any:
    """Take over another group's option, with a different default."""
    return field(default=default, metadata=options_of(group, name)[0].metadata)


def level_option() -> Any:
    """The ``level`` of both workflows."""
    return option(SHARE, "The probability inside each equal-tailed interval.", 0.9)


def seed_option() -> Any:
    """The ``seed`` of every command that draws at random."""
    return option(whole_number(0), "Fixes every random choice.", 0)


def options_of(group: type[Options], *names: str) -> list[Field]:
    """A group's options: those named, or else all."""
    return [declared for declared in fields(group) if not names or declared.name in names]


def flag(name: str) -> str:
    """Spell a Python name as a command-line flag."""
    return "--" + name.replace("_", "-")


def flag_of(declared: Field) -> str | None:
    """An option's flag, if it has one."""
    given = declared.metadata["flag"]
    return flag(declared.name) if given is True else given or None


def default_of(declared: Field) -> Any:
    """An option's default, or ``MISSING``."""
    return declared.default if declared.default_factory is MISSING else declared.default_factory()


def help_of(declared: Field) -> str:
    """An option's help, with its default where that is a word or a few numbers."""
    values = as_tuple(declared.default)
    if not 1 <= len(values) <= 5 or not all(type(v) in (int, float, str) for v in values):
        return declared.metadata["help"]
    shown = ",".join(f"{value:g}" if isinstance(value, float) else str(value) for value in values)
    return f"{declared.metadata['help']} By default {shown}."


def require_known(keys: Iterable[str], known: Iterable[Field], noun: str) -> None:
    """Name any key that is misspelt."""
    names = [declared.name for declared in known]
    for key in keys:
        if key not in names:
            raise unknown_name(noun, key, names)


def from_mapping(group: type[Group], values: Mapping[str, Any], noun: str) -> Group:
    """Build a group, naming any key that is misspelt or missing."""
    if not isinstance(values, Mapping):
        raise InputError(f"Give each {noun} as name = value in a table, not as {values!r}.")
    require_known(values, fields(group), noun)
    for declared in fields(group):
        if declared.name not in values and default_of(declared) is MISSING:
            raise InputError(
                f"The {noun} {declared.name!r} is required. Give it with {flag_of(declared)}."
            )
    return group(**values)


def take(group: type[Group], keywords: dict[str, Any]) -> Group:
    """Build a group from those ``keywords`` that are its own, and remove them."""
    own = {f.name: keywords.pop(f.name) for f in fields(group) if f.name in keywords}
    return from_mapping(group, own, "option")


def given_keywords(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Of the ``arguments`` of a call, the keyword-only ones that were not left at their default."""
    defaults = function.__kwdefaults__ or {}
    return {name: arguments[name] for name in defaults if arguments[name] is not defaults[name]}


def with_keywords(*declared: Field) -> Callable[[Documented], Documented]:
    """List in a function's signature and docstring the options that it takes as ``**keywords``."""

    def decorate(function: Documented) -> Documented:
        signature, empty = inspect.signature(function), inspect.Parameter.empty
        *named, rest = signature.parameters.values()
        for one in declared:
            default = empty if default_of(one) is MISSING else default_of(one)
            kind = inspect.Parameter.KEYWORD_ONLY
            named.append(inspect.Parameter(one.name, kind, default=default, annotation=one.type))
        function.__signature__ = signature.replace(parameters=[*named, rest])  # type: ignore[attr-defined]
        return document(function, declared)

    return decorate


def document(target: Documented, declared: Iterable[Field] | None = None) -> Documented:
    """Describe options, by default the target's own, at the end of a docstring's parameters."""
    entries = [
        f"{one.name}\n{textwrap.indent(textwrap.fill(help_of(one), 88), '    ')}"
        for one in declared or fields(target)  # type: ignore[arg-type]
    ]
    heading = r"\n\n(?=(?:Attributes|Returns|Examples)\n-)"
    start, *rest = re.split(heading, inspect.getdoc(target) or "", maxsplit=1)
    if "Parameters\n---" not in start:
        start += "\n\nParameters\n----------"
    target.__doc__ = "\n\n".join(["\n".join([start, *entries]), *rest])
    return target
