"""Gather the commands, run one, and turn bad input into a message."""

import io
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import click

from selective_eval.cli.commands import (
    backtest,
    check,
    demo,
    evaluate,
    init,
    monitor,
    ope,
    predict,
    recommend,
    report,
    simulate,
    trial,
)
from selective_eval.core import InputError, notify
from selective_eval.core.kinds import split_names
from selective_eval.core.messages import MissingColumnError, NoticeStream, ResultStream


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which a new user needs them."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # As from a worker. Click would exit with 1.
            sys.exit(130)


@click.group(
    cls=_Commands,
    commands=[
        demo,
        init,
        check,
        evaluate,
        recommend,
        report,
        predict,
        trial,
        monitor,
        backtest,
        ope,
        simulate,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="selective-eval")
def cli() -> None:
    """Evaluate a decision policy when outcomes were recorded only for accepted cases.

    Start with: selective-eval demo
    """


def run(arguments: Sequence[str] | None) -> None:
    """Run a command to its end, whatever becomes of the readers of its output."""
    for stream in (sys.stdout, sys.stderr):
        # On Windows, redirected output would have the code page, which lacks most scripts.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    streams: tuple[Any, Any] = ResultStream(sys.stdout), NoticeStream(sys.stderr)
    try:
        with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
            _run(arguments, ())
    except InputError as error:
        notify(f"Error: {error.message}")
        sys.exit(2)


def _run(arguments: Sequence[str] | None, whole_names: tuple[str, ...]) -> None:
    """Lists are split at commas before the file is open. If that cut a name in two, start again."""
    try:
        cli.main(arguments, prog_name="selective-eval", windows_expand_args=False, obj=whole_names)
    except MissingColumnError as error:
        with_commas = (name for name in error.header if "," in name and name not in whole_names)
        if not (cut := [name for name in with_commas if error.name in split_names([name])]):
            raise
        _run(arguments, (*whole_names, *cut))
