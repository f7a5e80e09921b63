"""``selective-eval evaluate``."""

from pathlib import Path
from typing import Any

import click

from selective_eval.cli import options
from selective_eval.cli.common import exit_if_strict
from selective_eval.cli.reading import reading_options


@click.command()
@options.sources
@options.out_folder
@options.roles
@options.grouped(
    "analysis",
    *options.policy_options,
    *options.method_options,
    options.numbers("--rho", help="Range of the hidden correlation to sweep, such as 0,0.6."),
    click.option("--parcelling-factor", type=float, help="Multiple for parcelling. By default 2."),
    options.column("--truth", help="In a simulation, every case's true outcome."),
)
@options.sampler
@reading_options
@options.strict
@options.quiet
def evaluate(
    sources: dict[str, Any],
    out: Path,
    roles: dict[str, Any],
    analysis: dict[str, Any],
    sampler: dict[str, Any],
    read_options: Any,
    strict: bool,
    quiet: bool,
) -> None:
    """Estimate how each policy would have done on the decision log in FILE."""
    from selective_eval.outputs import prepare_folder
    from selective_eval.results.evaluation import OUTPUTS
    from selective_eval.workflows.spec import run_spec

    spec = options.spec_from(sources, read_options, roles=roles, evaluate=analysis, sampler=sampler)
    prepare_folder(out, OUTPUTS, [*spec.inputs, *sources.values()])
    evaluation = run_spec(spec, progress=not quiet)
    write_and_print(evaluation, out)
    exit_if_strict(evaluation.checks, strict)


def write_and_print(evaluation: Any, out: Path) -> None:
    """Write the outputs, then say what was found and where the report is."""
    evaluation.write(out)
    click.echo(f"{evaluation!r}\n\nReport: {out / 'report.html'}")
