"""The ``selective-eval`` command. This package only parses arguments."""

import sys
from collections.abc import Sequence

import click

from selective_eval.cli.commands import (
    backtest,
    check,
    demo,
    evaluate,
    ope,
    predict,
    report,
    simulate,
)
from selective_eval.core import InputError


@click.group(
    commands=[demo, simulate, check, evaluate, report, predict, backtest, ope],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="selective-eval")
def cli() -> None:
    """Evaluate a decision policy when outcomes were recorded only for accepted cases."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command, and exit with 0, 2 for bad input, or 3 for a check under ``--strict``."""
    try:
        cli.main(arguments, prog_name="selective-eval")
    except InputError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
