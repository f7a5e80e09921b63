"""``selective-eval backtest``."""

from pathlib import Path
from typing import Any

import click

from selective_eval.cli import options
from selective_eval.cli.common import running
from selective_eval.cli.reading import reading_options
from selective_eval.cli.simulate import decider_options


@click.command()
@options.sources
@click.option("--out", type=options.PATH, metavar="DIR", help="A folder for the tables.")
@options.roles
@options.grouped("policies", options.policy_options[0], options.policy_options[2])
@options.grouped(
    "design",
    options.names("--hidden", help="Columns that only the simulated deciders see."),
    click.option("--insight", type=float, help="Strength of the deciders' private signal."),
    *decider_options,
    click.option("--repeats", type=int, help="Number of simulated logs. By default 10."),
    *options.method_options,
)
@options.sampler
@options.scheduler
@reading_options
@options.quiet
def backtest(
    sources: dict[str, Any],
    out: Path | None,
    roles: dict[str, Any],
    policies: dict[str, Any],
    design: dict[str, Any],
    sampler: dict[str, Any],
    scheduler: str | None,
    read_options: Any,
    quiet: bool,
) -> None:
    """Simulate deciders on the labelled rows of FILE, and score each method against the truth.

    Leave out --decision if every outcome in FILE is known.
    """
    from selective_eval.core.outputs import prepare_folder
    from selective_eval.evaluate.backtest_result import OUTPUTS
    from selective_eval.evaluate.backtest_spec import backtest_spec

    spec = options.spec_from(sources, read_options, roles=roles, evaluate=policies, sampler=sampler)
    if out:
        prepare_folder(out, OUTPUTS, [*spec.inputs, *sources.values()])
    with running(out, scheduler, quiet) as where:
        result = backtest_spec(spec, design, where)
        if out:
            result.write(out)
    click.echo(result)
