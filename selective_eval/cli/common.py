"""Argument types and exit rules that several commands share."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from selective_eval.core.records import Check, failed_names


def split_names(values: Iterable[str]) -> tuple[str, ...]:
    """Flatten repeated, comma-separated options. Double quotes protect a comma in a name."""
    rows = csv.reader(values, skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())


@contextmanager
def running(out: Path | None, scheduler: str | None, quiet: bool) -> Iterator[dict[str, Any]]:
    """Say where the fits run. Finished ones wait in ``out`` until the results are safely there."""
    from selective_eval.parallel.tasks import discard_checkpoints

    checkpoints = out / ".checkpoints" if out else None
    yield {"scheduler": scheduler, "checkpoints": checkpoints, "progress": not quiet}
    if checkpoints:
        discard_checkpoints(checkpoints)


def exit_if_strict(checks: Iterable[Check], strict: bool) -> None:
    """Exit with status 3 if ``--strict`` was given and a check failed."""
    failed = failed_names(checks)
    if strict and failed:
        click.echo(f"Failed checks: {', '.join(failed)}.", err=True)
        raise SystemExit(3)
