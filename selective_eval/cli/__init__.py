"""The ``selective-eval`` command. This package only parses arguments."""

import sys
from collections.abc import Sequence
from importlib import import_module

import click

from selective_eval.core.messages import InputError, unknown_name

# Each command, and the module that has a function of its name.
_COMMANDS = {
    "demo": "evaluate",
    "simulate": "simulate",
    "check": "evaluate",
    "evaluate": "evaluate",
    "report": "evaluate",
    "backtest": "evaluate",
    "ope": "ope",
}


class _Commands(click.Group):
    """Import a command only when it is asked for, which keeps start-up quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            raise unknown_name("command", cmd_name, _COMMANDS)
        return getattr(import_module(f"selective_eval.cli.{_COMMANDS[cmd_name]}"), cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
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
