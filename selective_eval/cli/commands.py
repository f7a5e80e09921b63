"""The commands. Workflows are imported on first use, to keep ``--help`` quick."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import selective_eval as se
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.cli.flags import PATH, Command, flags, out_folder, quiet, reading, strict
from selective_eval.cli.topics import LOG_TOPICS, OPE_TOPICS, TopicalCommand
from selective_eval.core import Check, InputError, as_tuple, notify
from selective_eval.core.folder import reserved
from selective_eval.core.options import flag, options_of
from selective_eval.core.outputs import (
    prepare_folder,
    print_csv,
    to_json,
    write_bytes,
    write_csv,
    write_json,
)
from selective_eval.core.records import failed_names
from selective_eval.evaluate.settings import (
    BACKTEST_OPTIONS,
    EVALUATE_OPTIONS,
    RECOMMEND_OPTIONS,
    REPORT_OPTIONS,
    Analysis,
    Candidates,
    Demo,
    Predicting,
    Running,
    Segmenting,
    Trial,
    TwoFiles,
)
from selective_eval.kernel.settings import KernelSettings
from selective_eval.log.roles import Roles
from selective_eval.ope.settings import BanditRoles, OpeSettings
from selective_eval.simulate.settings import Dealing, Panel, PaperWorld
from selective_eval.tables.options import ReadOptions

if TYPE_CHECKING:
    from selective_eval.evaluate.spec import Spec

Given = dict[str, Any]

_roles, _sampler = flags("roles", options_of(Roles)), flags("sampler", options_of(Sampler))
_running = flags("running", options_of(Running))
_REFUSED_FILE = "The refused cases, if FILE has the accepted."
_PANEL = [declared.name for declared in options_of(Panel)]
_EXAMPLES = """\b
Examples:
  selective-eval evaluate bail.csv --decision released --outcome failed \\
      --decider judge --features age,priors --score risk --out out/court
\b
  selective-eval init loans.csv --out loans.toml    # drafts a spec
  selective-eval evaluate --spec loans.toml --out out/loans
"""


def _sources(command: Command) -> Command:
    command = flags("two_files", options_of(TwoFiles))(command)
    click.option("--refused-file", type=PATH, help=_REFUSED_FILE)(command)
    click.option("--spec", type=PATH, help="A TOML spec. Flags override it.")(command)
    return click.argument("file", type=PATH, required=False)(command)


@click.command()
@click.option("--out", type=PATH, default="out/demo", show_default=True, metavar="DIR")
@flags("settings", [*options_of(Demo), *options_of(Analysis, "seed")])
@quiet
def demo(out: Path, settings: Given, quiet: bool) -> None:
    """See a recommendation on simulated data, beside the truth."""
    from selective_eval.evaluate.outputs import output_names

    with reserved(out, output_names({})):
        _write_and_print(se.demo(**settings, progress=not quiet), out)


@click.command()
@click.argument("file", type=PATH)
@click.option("--out", type=PATH, default="spec.toml", show_default=True, help="A new file.")
@click.option("--refused-file", type=PATH, help=_REFUSED_FILE)
@reading
def init(file: Path, out: Path, refused_file: Path | None, read: Given) -> None:
    """Draft a spec for the log in FILE, with guesses to correct."""
    se.draft_spec(file, out, refused_file=refused_file, options=ReadOptions(**read))
    spec = shlex.quote(str(out))
    click.echo(
        f"Wrote {out}. Correct each line that is marked GUESS or TO DO, and then run:\n"
        f"  selective-eval check --spec {spec}\n"
        f"  selective-eval evaluate --spec {spec} --out out"
    )


@click.command(cls=TopicalCommand, topics=LOG_TOPICS)
@_sources
@_roles
@flags("evaluate", options_of(Candidates, "scores", "rules", "higher_is_safer"))
@reading
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@strict
def check(as_json: bool, strict: bool, **given: Any) -> None:
    """Say what the log in FILE holds, and test its design."""
    from selective_eval.report.terminal import check_text

    table, roles = _spec_from(**given).table_and_roles()
    found = se.check(table, **roles)
    for notice in found.pop("notices"):
        notify(notice)
    click.echo(to_json(found, indent=2) if as_json else check_text(found))
    _exit_if_strict((Check(**one) for one in found["checks"]), strict)


@click.command(cls=TopicalCommand, topics=LOG_TOPICS, epilog=_EXAMPLES)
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
    """Evaluate scores on the log in FILE, and recommend a strategy."""
    from selective_eval.evaluate.outputs import output_names
    from selective_eval.evaluate.spec import run_spec

    spec = _spec_from(**given)
    inputs = [*spec.inputs, *as_tuple(given["spec"])]
    with reserved(out, output_names(spec.evaluate), inputs), _where(out, running, quiet) as where:
        result = run_spec(spec, None, where)
        _write_and_print(result, out)
    _exit_if_strict(result.checks, strict)


@click.command()
@click.argument("saved", type=PATH)
@out_folder
@flags("changes", REPORT_OPTIONS)
def report(saved: Path, out: Path, changes: Given) -> None:
    """Write the report and tables again from a SAVED result."""
    from selective_eval.loading import report_again

    report_again(saved, out, changes)
    click.echo(f"Report: {out / 'report.html'}")


@click.command()
@click.argument("saved", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="Save the result with it, and its report.")
@flags("changes", RECOMMEND_OPTIONS)
def recommend(saved: Path, out: Path | None, changes: Given) -> None:
    """Recommend a strategy from a SAVED result, with no refit."""
    from selective_eval.loading import recommend_again

    click.echo(repr(recommend_again(saved, out, changes)))
    if out:
        click.echo(f"\nReport: {out / 'report.html'}")


@click.command()
@click.argument("saved", type=PATH)
@click.argument("file", type=PATH)
@click.option("--out", type=PATH, help="A .csv file, or a folder. By default, standard output.")
@flags("chosen", options_of(Predicting))
@reading
def predict(saved: Path, file: Path, out: Path | None, chosen: Given, read: Given) -> None:
    """Rate the new cases in FILE from a SAVED result."""
    from selective_eval.loading import predict_file

    if out and out.suffix.lower() != ".csv":
        if out.suffix and not out.is_dir():
            raise InputError(f"--out is {out}. Give a name that ends in .csv, or a folder.")
        out /= "predictions.csv"
    if out:
        prepare_folder(out.parent, [out.name], [saved, file])
    table = predict_file(saved, file, ReadOptions(**read), Predicting(**chosen))
    if out:
        click.echo(f"Wrote {len(table):,} predictions to {write_csv(out, table)}.")
    else:
        print_csv(table)


@click.command()
@click.argument("saved", type=PATH)
@click.argument("file", type=PATH)
@out_folder
@flags("size", options_of(Trial))
@reading
def trial(saved: Path, file: Path, out: Path, size: Given, read: Given) -> None:
    """Draw a trial from FILE, to test a SAVED recommendation."""
    from selective_eval.loading import plan_trial_file
    from selective_eval.report.advice import trial_text
    from selective_eval.report.charts.marks import png

    prepare_folder(out, ["trial.csv", "trial.json", "trial.png"], [saved, file])
    plan = plan_trial_file(saved, file, ReadOptions(**read), size)
    write_json(out / "trial.json", plan.attrs["plan"])
    write_bytes(out / "trial.png", png(se.plots.trial(plan), dpi=130))
    click.echo(
        f"{trial_text(plan.attrs['plan'])}\n\nThe list: {write_csv(out / 'trial.csv', plan)}"
    )


@click.command()
@click.argument("saved", type=PATH)
@click.argument("file", type=PATH)
@out_folder
@click.option("--refused-file", type=PATH, help=_REFUSED_FILE)
@flags("when", options_of(Roles, "as_of"))
@reading
@strict
def monitor(
    saved: Path,
    file: Path,
    refused_file: Path | None,
    out: Path,
    when: Given,
    read: Given,
    strict: bool,
) -> None:
    """Compare the later cases in FILE with a SAVED forecast."""
    from selective_eval.evaluate.monitor import OUTPUTS
    from selective_eval.loading import monitor_file

    prepare_folder(out, OUTPUTS, [saved, file])
    found = monitor_file(saved, file, refused_file, ReadOptions(**read), when.get("as_of"))
    click.echo(f"{found!r}\n\nReport: {found.write(out) / OUTPUTS[0]}")
    _exit_if_strict(found.checks, strict)


@click.command(cls=TopicalCommand, topics=LOG_TOPICS)
@_sources
@click.option("--out", type=PATH, metavar="DIR", help="A folder for the tables.")
@_roles
@flags("design", BACKTEST_OPTIONS)
@_sampler
@_running
@reading
@quiet
def backtest(out: Path | None, design: Given, running: Given, quiet: bool, **given: Any) -> None:
    """Score each method on FILE's known outcomes.

    It simulates deciders on those rows, and hides the outcomes that they refuse.
    Leave out --decision if every outcome in FILE is known.
    """
    from selective_eval.evaluate.backtest import OUTPUTS
    from selective_eval.evaluate.spec import backtest_spec

    spec = _spec_from(**given)
    inputs = [*spec.inputs, *as_tuple(given["spec"])]
    folder = reserved(out, OUTPUTS, inputs) if out else nullcontext()
    with folder, _where(out, running, quiet) as where:
        result = backtest_spec(spec, design, where)
        if out:
            result.write(out)
    click.echo(result)


@click.command(cls=TopicalCommand, topics=OPE_TOPICS)
@click.argument("log", type=PATH)
@click.option(
    "--target",
    type=PATH,
    required=True,
    metavar="FILE|COLS",
    help="A file of contexts with actions or their probabilities, or such columns of the log.",
)
@click.option(
    "--outcomes", type=PATH, help="Second data set, with the reward, the outcome and any contexts."
)
@out_folder
@flags("roles", options_of(BanditRoles), required=True)
@flags("asked", options_of(OpeSettings))
@flags("kernels", options_of(KernelSettings))
@reading
@strict
def ope(
    out: Path,
    roles: Given,
    asked: Given,
    kernels: Given,
    read: Given,
    strict: bool,
    **files: Path | None,
) -> None:
    """Value new policies from logged contexts, actions and rewards."""
    from selective_eval.ope.files import read_tables
    from selective_eval.ope.result import OUTPUTS

    settings, options = KernelSettings(**kernels), ReadOptions(**read)
    paths = {name: path for name in ("log", "target", "outcomes") if (path := files[name])}
    tables = read_tables(paths, BanditRoles(**roles), options)
    with reserved(out, OUTPUTS, paths.values()):
        result = se.ope(**tables, **roles, **asked, settings=settings, progress=True)
        result.write(out)
    click.echo(result)
    notify(f"Wrote {out / 'report.html'}.")
    _exit_if_strict(result.checks, strict)


@click.command()
@click.argument("file", type=PATH, required=False)
@click.option("--out", type=PATH, required=True, help="A .csv or .parquet file to write.")
@flags("panel", options_of(Panel))
@flags("world", [one for one in options_of(PaperWorld) if one.name not in _PANEL])
@flags("dealing", [one for one in options_of(Dealing) if one.name not in _PANEL])
@reading
def simulate(
    file: Path | None, out: Path, panel: Given, world: Given, dealing: Given, read: Given
) -> None:
    """Simulate a decision log whose truth is known.

    With a FILE whose outcomes are all known, it simulates only the deciders.
    """
    for name in world if file else dealing | read:
        raise InputError(f"{flag(name)} applies only {'without' if file else 'with'} a FILE.")
    if file and not {"outcome", "signal"} <= dealing.keys():
        raise InputError("To deal the cases in a file, give both --outcome and --signal.")
    if out.suffix not in (".csv", ".parquet"):
        raise InputError(f"--out is {out}. Give a name that ends in .csv or .parquet.")
    prepare_folder(out.parent, [out.name], [file] if file else [])
    if file:
        from selective_eval.tables.read import read_as_typed

        roles = [dealing["outcome"], dealing["signal"]]
        has_types = out.suffix == ".parquet"
        cases = read_as_typed(file, ReadOptions(**read), roles, with_numbers=has_types)
        for notice in cases.attrs.pop("notices"):
            notify(notice)
        table = se.deal(cases, **dealing, **panel)
    else:
        table = se.simulate_log(**world, **panel).round(6)
    if out.suffix == ".csv":
        write_csv(out, table)
    else:
        write_bytes(out, table.to_parquet(index=False))
    click.echo(f"Wrote {len(table):,} cases to {out}.")


def _spec_from(spec: Path | None, two_files: Given, **given: Any) -> "Spec":
    """Lay the flags over the spec file, if there is one."""
    from selective_eval.evaluate.spec import Spec

    typed = Spec(**given, **two_files)
    return Spec.load(spec).overridden_by(typed) if spec else typed


@contextmanager
def _where(out: Path | None, running: Given, quiet: bool) -> Iterator[Given]:
    """Say where the fits run. Finished ones wait in ``out`` until the results are safely there."""
    from selective_eval.parallel.tasks import discard_checkpoints

    checkpoints = out / ".checkpoints" if out else None
    yield running | {"checkpoints": checkpoints, "progress": not quiet}
    if checkpoints:
        discard_checkpoints(checkpoints)


def _write_and_print(result: Any, out: Path) -> None:
    result.write(out)
    click.echo(f"{result!r}\n\nReport: {out / 'report.html'}")


def _exit_if_strict(checks: Iterable[Check], strict: bool) -> None:
    """Exit with status 3 if ``--strict`` was given and a check failed."""
    failed = failed_names(checks)
    if strict and failed:
        click.echo(f"Failed checks: {', '.join(failed)}.", err=True)
        raise SystemExit(3)
