"""``selective-eval ope``."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from selective_eval.cli.common import exit_if_strict, split_names
from selective_eval.cli.reading import reading_options
from selective_eval.core.messages import InputError
from selective_eval.tables.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

_FILE = click.Path(path_type=Path)


def _names(_context: click.Context, _option: click.Parameter, given: Sequence[str]) -> tuple:
    return split_names(given)


def _numbers(_context: click.Context, _option: click.Parameter, given: Sequence[str]) -> tuple:
    return tuple(click.FLOAT(text) for text in split_names(given))


def _by_column(_context: click.Context, _option: click.Parameter, given: Sequence[str]) -> dict:
    pairs = [text.rpartition("=") for text in split_names(given)]
    if not all(name for name, _, _ in pairs):
        raise click.BadParameter("write it as COLUMN=VALUE, such as income=5000.")
    return {name: click.FLOAT(value) for name, _, value in pairs}


def _listed(*names: str, read: Any = _names, metavar: str = "COLS", **more: Any) -> Any:
    return click.option(*names, multiple=True, callback=read, metavar=metavar, **more)


@click.command()
@click.argument("log", type=_FILE)
@_listed("--context", required=True, help="Columns known before the action.")
@click.option("--action", metavar="COL", help="Leave out to compare two populations.")
@_listed("--reward", required=True, metavar="COL", help="Several need --outcomes.")
@click.option(
    "--target",
    type=_FILE,
    required=True,
    help="Rows of contexts and actions, with optional `policy` and `probability` columns.",
)
@click.option("--outcomes", type=_FILE, help="Second data set, with the reward and the outcome.")
@click.option("--outcome", metavar="COL", help="The ultimate outcome in --outcomes.")
@click.option("--out", type=_FILE, metavar="DIR", required=True, help="Folder for the results.")
@_listed(
    "--method",
    "methods",
    metavar="NAME",
    help="bayes-cfmp, two-stage, bayes-cfme, bayes-rcfme, cfmp, cfme, ips, snips or "
    "doubly-robust. Repeatable. Default: those that suit the data.",
)
@click.option("--propensity", metavar="COL", help="Probability of the logged action.")
@_listed("--categorical", help="Numeric contexts that hold codes.")
@click.option("--action-kind", metavar="discrete|continuous", help="Codes, or amounts.")
@click.option("--logged-contexts", is_flag=True, help="Apply the target to the log's contexts.")
@click.option("--drop-incomplete", is_flag=True, help="Leave out rows with missing values.")
@click.option("--baseline", metavar="POLICY", help="Compare with this, not the logging policy.")
@click.option("--level", default=0.9, show_default=True, help="Probability of the intervals.")
@_listed(
    "--quantiles", read=_numbers, metavar="P,Q", default=["0.1,0.5,0.9"], help="Of the reward."
)
@click.option("--tail", default=0.1, show_default=True, help="Share at each end for the CVaR.")
@_listed("--thresholds", read=_numbers, metavar="X,Y", help="Give the chance of a higher reward.")
@click.option("--kernel", default="rbf", metavar="rbf|matern|linear", help="For numeric inputs.")
@_listed("--lengthscale", "lengthscales", read=_by_column, metavar="COL=X", help="Fix, not fit.")
@click.option("--action-correlation", type=float, help="Pooling across discrete actions, 0 to 1.")
@click.option("--ridge", type=float, help="Fix the log's noise-to-signal ratio.")
@click.option("--outcome-ridge", type=float, help="Fix that of the second data set.")
@click.option("--reward-lengthscale", type=float, help="Fix the reward kernel's lengthscale.")
@_listed("--measure", read=_numbers, metavar="MEAN,SD", help="Fix the nuclear kernel's measure.")
@click.option("--centre/--no-centre", default=True, help="Fit constant means (default).")
@click.option("--calibrate/--no-calibrate", default=True, help="Fit variance scales (default).")
@click.option(
    "--sampling-error/--no-sampling-error",
    default=True,
    help="Treat the target's rows as a sample (default).",
)
@click.option("--solver", default="auto", metavar="auto|dense|low-rank", help="Default: by size.")
@click.option("--max-rank", default=1000, show_default=True, help="Of the low-rank solver.")
@click.option("--draws", default=1000, show_default=True, help="In each of four chains.")
@click.option("--seed", default=0, show_default=True, help="Of the posterior draws.")
@click.option("--strict", is_flag=True, help="Exit with status 3 if a check fails.")
@reading_options
def ope(
    log: Path,
    target: Path,
    outcomes: Path | None,
    out: Path,
    strict: bool,
    read_options: ReadOptions,
    **options: Any,
) -> None:
    """Value new policies from logged contexts, actions and rewards."""
    from selective_eval.core.messages import notify
    from selective_eval.core.outputs import prepare_folder
    from selective_eval.kernel.settings import KernelSettings
    from selective_eval.ope.result import OUTPUTS
    from selective_eval.ope.run import ope as run

    pass

    options["measure"] = options["measure"] or None
    settings = KernelSettings(**{own.name: options.pop(own.name) for own in fields(KernelSettings)})
    tables = _read_tables(log, target, outcomes, options, read_options)
    prepare_folder(out, OUTPUTS, filter(None, [log, target, outcomes]))
    result = run(**tables, **options, settings=settings, progress=True)
    result.write(out)
    click.echo(result)
    notify(f"Wrote {out / 'report.html'}.")
    exit_if_strict(result.checks, strict)


def _read_tables(
    log: Path, target: Path, outcomes: Path | None, roles: dict[str, Any], options: ReadOptions
) -> dict[str, Any]:
    from selective_eval.ope.policies import MISNAMED_PROBABILITY
    from selective_eval.ope.run import PROPENSITY_NAMES

    action = [roles["action"]] if roles["action"] else []
    propensity = [roles["propensity"]] if roles["propensity"] else []
    outcome = [roles["outcome"]] if roles["outcome"] else []
    context, reward = list(roles["context"]), list(roles["reward"])
    extras = ["policy", "probability", *MISNAMED_PROBABILITY]
    wanted = {
        "log": (
            log,
            context + action + reward + propensity,
            () if propensity else PROPENSITY_NAMES,
        ),
        "target": (target, action or context, [*(context if action else ()), *extras]),
        "outcomes": (outcomes, reward + outcome, ()),
    }
    labels = [*roles["categorical"], *(action if roles["action_kind"] != "continuous" else ())]
    tables = {
        name: _read(path, options, required, optional, [*labels, "policy"], action)
        for name, (path, required, optional) in wanted.items()
        if path is not None
    }
    for name in (*options.missing, *options.not_missing, *options.text):
        if not any(name in table.columns for table in tables.values()):
            raise InputError(f"A reading flag names {name!r}, which is not a column in use here.")
    return tables


def _read(
    path: Path,
    options: ReadOptions,
    required: Sequence[str],
    optional: Sequence[str],
    labels: Sequence[str],
    action: Sequence[str],
) -> "pd.DataFrame":
    """Read one file with those of the reading flags that concern its own columns."""
    from selective_eval.tables.read import read_table

    def read(own: ReadOptions, text: Sequence[str]) -> "pd.DataFrame":
        others = [name for name in optional if name not in required]
        return read_table(path, own, columns=required, optional_columns=others, text_columns=text)

    present = set(required)
    if any(name in optional for name in (*options.missing, *options.not_missing, *options.text)):
        general = replace(options, missing={}, not_missing={}, text=())
        present |= set(read(general, [*required, *optional]).columns)
    own = replace(
        options,
        missing={name: codes for name, codes in options.missing.items() if name in present},
        not_missing={name: codes for name, codes in options.not_missing.items() if name in present},
        text=tuple(name for name in options.text if name in present),
    )
    table = read(own, labels)
    # Actions are read as text to keep ids whole, but amounts such as 0,5 need the number reader.
    for name in set(action) & set(table.columns):
        if table[name].astype(str).str.fullmatch(r"-?[\d.]+,[\d.,]+").any():
            return read(own, [label for label in labels if label != name])
    return table
