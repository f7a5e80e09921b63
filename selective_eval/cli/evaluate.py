"""``selective-eval evaluate``."""

from pathlib import Path
from typing import Any

import click

from selective_eval.cli import options
from selective_eval.cli.common import exit_if_strict, running
from selective_eval.cli.reading import reading_options


def _number_or_column(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _amount(name: str, help: str) -> options.Command:
    return click.option(name, metavar="N|COL", callback=_number_or_column, help=help)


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
    _amount("--gain", help="What an accepted case earns if it succeeds."),
    _amount("--loss", help="What an accepted case costs if it fails, as a positive amount."),
    click.option("--operating-rate", type=float, help="Acceptance rate for swaps and fairness."),
    click.option("--target-width", type=float, help="Size a trial for an interval this wide."),
    click.option("--imputations", type=int, help="Write imputed.csv, with this many outcome sets."),
    options.column("--truth", help="In a simulation, every case's true outcome."),
    options.column("--by", help="Evaluate each value of this column separately."),
)
@options.sampler
@options.scheduler
@reading_options
@options.strict
@options.quiet
def evaluate(
    sources: dict[str, Any],
    out: Path,
    roles: dict[str, Any],
    analysis: dict[str, Any],
    sampler: dict[str, Any],
    scheduler: str | None,
    read_options: Any,
    strict: bool,
    quiet: bool,
) -> None:
    """Estimate how each policy would have done on the decision log in FILE."""
    from selective_eval.core.outputs import prepare_folder
    from selective_eval.evaluate.result import output_names
    from selective_eval.evaluate.spec import run_spec

    spec = options.spec_from(sources, read_options, roles=roles, evaluate=analysis, sampler=sampler)
    outputs = output_names(spec.evaluate.get("imputations"))
    prepare_folder(out, outputs, [*spec.inputs, *sources.values()])
    with running(out, scheduler, quiet) as where:
        evaluation = run_spec(spec, None, where)
        write_and_print(evaluation, out)
    exit_if_strict(evaluation.checks, strict)


def write_and_print(evaluation: Any, out: Path) -> None:
    """Write the outputs, then say what was found and where the report is."""
    evaluation.write(out)
    click.echo(f"{evaluation!r}\n\nReport: {out / 'report.html'}")
