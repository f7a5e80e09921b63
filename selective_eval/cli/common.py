"""Argument types and exit rules that several commands share."""

import csv
from collections.abc import Iterable

import click

from selective_eval.results.check import Check


def split_names(values: Iterable[str]) -> tuple[str, ...]:
    """Flatten repeated, comma-separated options. Double quotes protect a comma in a name."""
    rows = csv.reader(values, skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())


def exit_if_strict(checks: Iterable[Check], strict: bool) -> None:
    """Exit with status 3 if ``--strict`` was given and a check failed."""
    failed = [check.name for check in checks if check.status == "fail"]
    if strict and failed:
        click.echo(f"Failed checks: {', '.join(failed)}.", err=True)
        raise SystemExit(3)
