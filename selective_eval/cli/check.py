"""``selective-eval check``."""

from typing import Any

import click

from selective_eval.cli import options
from selective_eval.cli.common import exit_if_strict
from selective_eval.cli.reading import reading_options
from selective_eval.core.messages import notify
from selective_eval.core.records import Check


@click.command()
@options.sources
@options.roles
@options.grouped("policies", *options.policy_options[:2])
@reading_options
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@options.strict
def check(
    sources: dict[str, Any],
    roles: dict[str, Any],
    policies: dict[str, Any],
    read_options: Any,
    as_json: bool,
    strict: bool,
) -> None:
    """Say what the log in FILE holds and whether its design is sound, without sampling."""
    from selective_eval.core.outputs import to_json
    from selective_eval.evaluate.check import check as check_table
    from selective_eval.report.text import check_text

    spec = options.spec_from(sources, read_options, roles=roles, evaluate=policies)
    table, all_roles = spec.table_and_roles()
    found = check_table(table, **all_roles)
    for notice in found.pop("notices"):
        notify(notice)
    click.echo(to_json(found, indent=2) if as_json else check_text(found))
    exit_if_strict((Check(**one) for one in found["checks"]), strict)
