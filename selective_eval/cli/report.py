"""``selective-eval report``."""

from pathlib import Path

import click

from selective_eval.cli import options


@click.command()
@click.argument("saved", type=options.PATH)
@options.out_folder
def report(saved: Path, out: Path) -> None:
    """Write the report and the tables again from a SAVED result, without sampling."""
    from selective_eval.core.outputs import prepare_folder
    from selective_eval.loading import load

    result = load(saved)
    tables = (f"{name}.csv" for name in ("curve", "answers", "imputed", "values"))
    prepare_folder(out, ["report.html", "summary.json", *tables], [saved])
    result._write_readable(out)
    click.echo(f"Report: {out / 'report.html'}")
