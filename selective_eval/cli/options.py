"""Flags that several commands share. Each group arrives as a dict of those that were given."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from selective_eval.cli.common import split_names

Command = Callable[..., Any]


def grouped(name: str, *options: Command) -> Callable[[Command], Command]:
    """Add flags to a command, which receives those that were set as the dict ``name``."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(*arguments: Any, **given: Any) -> Any:
            values = {key: given.pop(key) for key in keys}
            chosen = {key: value for key, value in values.items() if value not in (None, ())}
            return command(*arguments, **given, **{name: chosen})

        for add in reversed(options):
            add(gathered)
        keys = [option.name for option in gathered.__click_params__[-len(options) :]]  # type: ignore[attr-defined]
        return gathered

    return decorate


def column(*declarations: str, help: str) -> Command:
    """A flag that names one column."""
    return click.option(*declarations, metavar="COL", help=help, multiple=True, callback=_only_one)


def names(*declarations: str, help: str, metavar: str = "COLS") -> Command:
    """A flag that takes a comma-separated list, and may be repeated."""
    return click.option(
        *declarations,
        metavar=metavar,
        multiple=True,
        help=help,
        callback=lambda context, option, values: split_names(values),
    )


def labels(*declarations: str, help: str) -> Command:
    """A flag that takes one label, commas and all, and may be repeated."""
    return click.option(*declarations, metavar="VALUE", multiple=True, help=help)


def numbers(*declarations: str, help: str) -> Command:
    """A flag that takes comma-separated numbers."""
    return click.option(*declarations, metavar="A,B", multiple=True, help=help, callback=_floats)


def switch(*declarations: str, help: str) -> Command:
    """A flag that leaves a spec's value alone unless it is given."""
    return click.option(*declarations, is_flag=True, default=None, help=help)


def _only_one(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Any:
    if len(set(values)) > 1:
        raise click.BadParameter(f"it takes one column, and was given {len(values)}.")
    return values[0] if values else None


def _floats(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> tuple:
    return tuple(click.FLOAT(text, option, context) for text in split_names(values))


PATH = click.Path(path_type=Path)
out_folder = click.option("--out", type=PATH, required=True, metavar="DIR", help="Output folder.")
quiet = click.option("--quiet", is_flag=True, help="Hide notices and progress bars.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Fit on this Dask cluster.")
strict = click.option("--strict", is_flag=True, help="Exit with status 3 if a check fails.")

sources = grouped(
    "sources",
    click.argument("file", type=PATH, required=False),
    click.option("--spec", type=PATH, help="A TOML spec. Flags override it."),
    click.option("--refused-file", type=PATH, help="The refused cases, if FILE has the accepted."),
)

outcome_roles = (
    column("--outcome", help="How each accepted case turned out."),
    labels("--failure", help="A label that means failure. In a 0/1 column, 1. Repeatable."),
    labels("--success", help="A label that means success, or '*' for all the others."),
    click.option("--wanted", metavar="EVENT", help="Name a wanted event. Its absence is failure."),
    names("--features", help="What was recorded before the decision."),
    names("--categorical", help="Features whose numbers are codes."),
    click.option("--splines/--no-splines", default=None, help="Curves for numeric features."),
)

roles = grouped(
    "roles",
    column("--decision", help="Whether each case was accepted."),
    labels("--accepted", help="A label that means accepted. In a 0/1 column, 1. Repeatable."),
    labels("--refused", help="A label that means refused, or '*' for all the others."),
    labels("--undecided", help="A label that means no decision. Those rows are left out."),
    *outcome_roles,
    labels("--pending", help="A label that means that the outcome is not known yet."),
    column("--decider", help="Who decided."),
    names("--strata", help="Columns within which cases reach deciders at random."),
    column("--weight", help="Sampling weights."),
    names("--group", "groups", help="Columns to compare for fairness."),
    column("--trial", help="Marks refused cases that were then accepted at random."),
    column("--id", help="The column that keys exported cases."),
    names("--decision-only", help="Columns that affect the decision but not the outcome."),
    names("--outcome-only", help="Columns that affect the outcome but not the decision."),
    switch("--drop-incomplete", help="Leave out rows with no decider, weight or score."),
)

policy_options = (
    names("--score", "scores", metavar="COL", help="A risk score to evaluate. Repeatable."),
    names("--rule", "rules", metavar="COL", help="A policy's decisions: 1 accepts, 0 refuses."),
    names("--higher-is-safer", metavar="COL", help="A score on which higher means less risk."),
)
method_options = (
    numbers("--rates", help="Acceptance rates. By default 0.05 to 0.95."),
    names("--method", "methods", metavar="NAME", help="Run only these methods. Repeatable."),
    click.option("--level", type=float, help="Probability inside each interval. By default 0.9."),
    click.option("--seed", type=int, help="Fixes every random choice. By default 0."),
)

sampler = grouped(
    "sampler",
    click.option("--draws", type=int, help="Kept draws for each chain."),
    click.option("--tune", type=int, help="Warm-up draws for each chain."),
    click.option("--chains", type=int, help="Number of chains."),
    click.option("--cores", type=int, help="Cores to use on this machine. By default, all."),
    click.option("--target-accept", type=float, help="Raise it towards 1 against divergences."),
    switch("--literal", help="Sample cfbi with one Z for each case, as published. Slow."),
    switch("--exact", help="Use NUTS even on a very large log."),
)


def spec_from(sources: dict[str, Any], read_options: Any, **tables: dict[str, Any]) -> Any:
    """Lay the flags over the spec file, if there is one."""
    from selective_eval.evaluate.spec import Spec

    flags = Spec(sources.get("file"), sources.get("refused_file"), read_options.to_dict(), **tables)
    return Spec.load(sources["spec"]).overridden_by(flags) if "spec" in sources else flags
