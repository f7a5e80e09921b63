"""``selective-eval simulate``."""

from pathlib import Path
from typing import Any

import click

from selective_eval.cli.flags import PATH, flags, reading
from selective_eval.core.messages import InputError
from selective_eval.core.options import flag, options_of
from selective_eval.simulate.settings import Dealing, Panel, PaperWorld
from selective_eval.tables.options import ReadOptions

_PANEL = [declared.name for declared in options_of(Panel)]


@click.command()
@click.argument("file", type=PATH, required=False)
@click.option("--out", type=PATH, required=True, help="A .csv or .parquet file to write.")
@flags("panel", options_of(Panel))
@flags("world", [one for one in options_of(PaperWorld) if one.name not in _PANEL])
@flags("dealing", [one for one in options_of(Dealing) if one.name not in _PANEL])
@reading
def simulate(
    file: Path | None,
    out: Path,
    panel: dict[str, Any],
    world: dict[str, Any],
    dealing: dict[str, Any],
    read: dict[str, Any],
) -> None:
    """Simulate a decision log with its truth, or deal the labelled cases in FILE to deciders."""
    from selective_eval.core.outputs import prepare_folder, write_bytes, write_csv
    from selective_eval.simulate.dealing import deal
    from selective_eval.simulate.paper import simulate_log
    from selective_eval.tables.read import read_table

    for name in world if file else dealing | read:
        raise InputError(f"{flag(name)} applies only {'without' if file else 'with'} a FILE.")
    if file and not {"outcome", "signal"} <= dealing.keys():
        raise InputError("To deal the cases in a file, give both --outcome and --signal.")
    if out.suffix not in (".csv", ".parquet"):
        raise InputError(f"--out is {out}. Give a name that ends in .csv or .parquet.")
    prepare_folder(out.parent, [out.name], [file] if file else [])
    if file:
        table = deal(read_table(file, ReadOptions(**read)), **dealing, **panel)
    else:
        table = simulate_log(**world, **panel).round(6)
    if out.suffix == ".csv":
        write_csv(out, table)
    else:
        write_bytes(out, table.to_parquet(index=False))
    click.echo(f"Wrote {len(table):,} cases to {out}.")
