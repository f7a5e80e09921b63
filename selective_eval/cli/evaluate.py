"""The commands on a decision log. Each imports its workflow late, to keep ``--help`` quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.cli.flags import (
    PATH,
    Command,
    exit_if_strict,
    flags,
    out_folder,
    quiet,
    reading,
    strict,
)
from selective_eval.core.kinds import as_tuple
from selective_eval.core.messages import notify
from selective_eval.core.options import options_of
from selective_eval.core.records import Check
from selective_eval.evaluate.settings import (
    BACKTEST_OPTIONS,
    EVALUATE_OPTIONS,
    Analysis,
    Candidates,
    Running,
    Segmenting,
)
from selective_eval.log.roles import Roles

if TYPE_CHECKING:
    from selective_eval.evaluate.spec import Spec

Given = dict[str, Any]

_roles, _sampler = flags("roles", options_of(Roles)), flags("sampler", options_of(Sampler))
_running = flags("running", options_of(Running))


def _sources(command: Command) -> Command:
    click.option("--refused-file", type=PATH, help="The refused cases, if FILE has the accepted.")(
        command
    )
    click.option("--spec", type=PATH, help="A TOML spec. Flags override it.")(command)
    return click.argument("file", type=PATH, required=False)(command)


@click.command()
@click.option("--out", type=PATH, default="out/demo", show_default=True, metavar="DIR")
@flags("settings", options_of(Analysis, "seed"))
@quiet
def demo(out: Path, settings: Given, quiet: bool) -> None:
    """Evaluate a score on a simulated log, and draw the true curve beside the estimate."""
    from selective_eval.core.outputs import prepare_folder
    from selective_eval.evaluate import run
    from selective_eval.evaluate.outputs import output_names

    prepare_folder(out, output_names(imputations=0))
    _write_and_print(run.demo(**settings, progress=not quiet), out)


@click.command()
@_sources
@_roles
@flags("evaluate", options_of(Candidates, "scores", "rules"))
@reading
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@strict
def check(as_json: bool, strict: bool, **given: Any) -> None:
    """Say what the log in FILE holds and whether its design is sound, without sampling."""
    from selective_eval.core.outputs import to_json
    from selective_eval.evaluate import run
    from selective_eval.report.text import check_text

    table, roles = _spec_from(**given).table_and_roles()
    found = run.check(table, **roles)
    for notice in found.pop("notices"):
        notify(notice)
    click.echo(to_json(found, indent=2) if as_json else check_text(found))
    exit_if_strict((Check(**one) for one in found["checks"]), strict)


@click.command()
@_sources
@out_folder
@_roles
@flags("evaluate", (*EVALUATE_OPTIONS, *options_of(Segmenting)))
@_sampler
@_running
@reading
@strict
@quiet
def evaluate(out: Path, running: Given, strict: bool, quiet: bool, **given: Any) -> None:
    """Estimate how each policy would have done on the decision log in FILE."""
    from selective_eval.core.outputs import prepare_folder
    from selective_eval.evaluate.outputs import output_names
    from selective_eval.evaluate.spec import run_spec

    spec = _spec_from(**given)
    outputs = output_names(spec.evaluate.get("imputations"))
    prepare_folder(out, outputs, [*spec.inputs, *as_tuple(given["spec"])])
    with _checkpoints_in(out) as checkpoints:
        result = run_spec(spec, None, running | {"checkpoints": checkpoints, "progress": not quiet})
        _write_and_print(result, out)
    exit_if_strict(result.checks, strict)


@click.command()
@click.argument("saved", type=PATH)
@out_folder
def report(saved: Path, out: Path) -> None:
    """Write the report and the tables again from a SAVED result, without sampling."""
    from selective_eval.loading import report_again

    report_again(saved, out)
    click.echo(f"Report: {out / 'report.html'}")


@click.command()
@_sources
@click.option("--out", type=PATH, metavar="DIR", help="A folder for the tables.")
@_roles
@flags("design", BACKTEST_OPTIONS)
@_sampler
@_running
@reading
@quiet
def backtest(out: Path | None, design: Given, running: Given, quiet: bool, **given: Any) -> None:
    """Simulate deciders on the labelled rows of FILE, and score each method against the truth.

    Leave out --decision if every outcome in FILE is known.
    """
    from selective_eval.core.outputs import prepare_folder
    from selective_eval.evaluate.backtest import OUTPUTS
    from selective_eval.evaluate.spec import backtest_spec

    spec = _spec_from(**given)
    if out:
        prepare_folder(out, OUTPUTS, [*spec.inputs, *as_tuple(given["spec"])])
    with _checkpoints_in(out) as checkpoints:
        result = backtest_spec(
            spec, design, running | {"checkpoints": checkpoints, "progress": not quiet}
        )
        if out:
            result.write(out)
    click.echo(result)


def _spec_from(spec: Path | None, **given: Any) -> "Spec":
    """Lay the flags over the spec file, if there is one."""
    from selective_eval.evaluate.spec import Spec

    return Spec.load(spec).overridden_by(Spec(**given)) if spec else Spec(**given)


@contextmanager
def _checkpoints_in(out: Path | None) -> Iterator[Path | None]:
    """Finished fits wait in the output folder until the results are safely there."""
    from selective_eval.parallel.tasks import discard_checkpoints

    checkpoints = out / ".checkpoints" if out else None
    yield checkpoints
    if checkpoints:
        discard_checkpoints(checkpoints)


def _write_and_print(result: Any, out: Path) -> None:
    result.write(out)
    click.echo(f"{result!r}\n\nReport: {out / 'report.html'}")
