"""``selective-eval ope``."""

from pathlib import Path
from typing import Any

import click

from selective_eval.cli.flags import PATH, exit_if_strict, flags, out_folder, reading, strict
from selective_eval.core.messages import notify
from selective_eval.core.options import options_of
from selective_eval.kernel.settings import KernelSettings
from selective_eval.ope.settings import BanditRoles, OpeSettings
from selective_eval.tables.options import ReadOptions, kept_as_text


@click.command()
@click.argument("log", type=PATH)
@click.option(
    "--target",
    type=PATH,
    required=True,
    help="Rows of contexts and actions, with optional `policy` and `probability` columns.",
)
@click.option("--outcomes", type=PATH, help="Second data set, with the reward and the outcome.")
@out_folder
@flags("roles", options_of(BanditRoles), required=True)
@flags("asked", options_of(OpeSettings))
@flags("kernels", options_of(KernelSettings))
@reading
@strict
def ope(
    out: Path,
    roles: dict[str, Any],
    asked: dict[str, Any],
    kernels: dict[str, Any],
    read: dict[str, Any],
    strict: bool,
    **files: Path | None,
) -> None:
    """Value new policies from logged contexts, actions and rewards."""
    from selective_eval.core.outputs import prepare_folder
    from selective_eval.ope import run
    from selective_eval.ope.files import read_tables
    from selective_eval.ope.result import OUTPUTS

    settings, options = KernelSettings(**kernels), ReadOptions(**read)
    roles["categorical"] = [*roles.get("categorical", ()), *kept_as_text(options, roles["context"])]
    paths = {name: path for name in ("log", "target", "outcomes") if (path := files[name])}
    tables = read_tables(paths, BanditRoles(**roles), options)
    prepare_folder(out, OUTPUTS, paths.values())
    result = run.ope(**tables, **roles, **asked, settings=settings, progress=True)
    result.write(out)
    click.echo(result)
    notify(f"Wrote {out / 'report.html'}.")
    exit_if_strict(result.checks, strict)
