"""``selective-eval simulate``."""

from pathlib import Path
from typing import Any

import click

from selective_eval.cli import options
from selective_eval.cli.reading import reading_options
from selective_eval.core.messages import InputError
from selective_eval.core.options import flag

decider_options = (
    click.option("--deciders", type=int, help="Number of deciders."),
    click.option("--kind", metavar="NAME", help="random, batch, independent or probabilistic."),
    options.numbers("--leniency", help="A range, by default 0.1,0.9, or three or more values."),
)


@click.command()
@click.argument("file", type=options.PATH, required=False)
@click.option("--out", type=options.PATH, required=True, help="A .csv or .parquet file to write.")
@options.grouped(
    "deciders", *decider_options, click.option("--seed", type=int, help="By default 0.")
)
@options.grouped(
    "world",
    click.option("--cases", type=int, help="Number of cases. By default 5000."),
    click.option("--hidden-weight", type=float, help="Weight of the hidden signal. By default 1."),
)
@options.grouped(
    "dealing",
    options.column("--outcome", help="With FILE: the outcome, known for every row."),
    options.column("--signal", help="With FILE: what deciders judge by. Higher is riskier."),
    click.option("--noise", type=float, help="With FILE: the sd of noise on the signal."),
)
@reading_options
def simulate(
    file: Path | None,
    out: Path,
    deciders: dict[str, Any],
    world: dict[str, Any],
    dealing: dict[str, Any],
    read_options: Any,
) -> None:
    """Simulate a decision log with its truth, or deal the labelled cases in FILE to deciders."""
    from selective_eval.core.outputs import prepare_folder, write_bytes, write_csv
    from selective_eval.simulate.dealing import deal
    from selective_eval.simulate.paper import simulate_log
    from selective_eval.tables.read import read_table

    for name in world if file else dealing | read_options.to_dict():
        raise InputError(f"{flag(name)} applies only {'without' if file else 'with'} a FILE.")
    if file and not {"outcome", "signal"} <= dealing.keys():
        raise InputError("To deal the cases in a file, give both --outcome and --signal.")
    if out.suffix not in (".csv", ".parquet"):
        raise InputError(f"--out is {out}. Give a name that ends in .csv or .parquet.")
    prepare_folder(out.parent, [out.name], [file] if file else [])
    if file:
        table = deal(read_table(file, read_options), **dealing, **deciders)
    else:
        table = simulate_log(**world, **deciders).round(6)
    if out.suffix == ".csv":
        write_csv(out, table)
    else:
        write_bytes(out, table.to_parquet(index=False))
    click.echo(f"Wrote {len(table):,} cases to {out}.")
