"""The flags that say how to read a file, shared by every command that reads one."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import click

from selective_eval.cli.common import split_names
from selective_eval.core.messages import InputError
from selective_eval.tables.options import DATE_ORDERS, ReadOptions, flag

_SINGLE_VALUES = ("sheet", "delimiter", "decimal", "encoding", "header_row", "date_order")
_FLAGS = (
    click.option("--sheet", metavar="NAME", help="Sheet of a workbook, by name or position."),
    click.option(
        "--delimiter", metavar="CHAR", help="A character, or comma, semicolon, tab, pipe or space."
    ),
    click.option("--decimal", metavar="point|comma", help="Decimal mark of the numbers."),
    click.option("--encoding", metavar="NAME", help="Text encoding, such as cp1250."),
    click.option("--header-row", type=int, metavar="N", help="Row of the column names, from 1."),
    click.option("--date-order", metavar="|".join(DATE_ORDERS), help="How to read 01/02/03."),
    click.option(
        "--missing",
        multiple=True,
        metavar="COL=A,B",
        help="Values that mean missing in a column, such as income=-9. Repeatable.",
    ),
    click.option(
        "--not-missing",
        multiple=True,
        metavar="COL=A,B",
        help="Values that are real labels in a column, such as region=NA. Repeatable.",
    ),
    click.option(
        "--text", multiple=True, metavar="COLS", help="Columns to read as labels, not as numbers."
    ),
)


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the reading flags to a click command, which receives them as ``read_options``."""

    @functools.wraps(command)
    def with_read_options(*arguments: Any, **given: Any) -> Any:
        options = ReadOptions(
            **{name: given.pop(name) for name in _SINGLE_VALUES},
            missing=_codes_by_column("missing", given.pop("missing")),
            not_missing=_codes_by_column("not_missing", given.pop("not_missing")),
            text=split_names(given.pop("text")),
        )
        return command(*arguments, read_options=options, **given)

    for add_flag in reversed(_FLAGS):
        add_flag(with_read_options)
    return with_read_options


def _codes_by_column(name: str, settings: Iterable[str]) -> dict[str, tuple[str, ...]]:
    by_column: dict[str, tuple[str, ...]] = {}
    for setting in settings:
        column, _, listed = setting.partition("=")
        column, codes = column.strip(), split_names([listed])
        if not (column and codes):
            raise InputError(
                f"{flag(name)} takes a column and its values, as in {flag(name)} COLUMN=A,B, "
                f"not {setting!r}."
            )
        by_column[column] = by_column.get(column, ()) + codes
    return by_column
