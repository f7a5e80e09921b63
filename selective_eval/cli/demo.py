"""``selective-eval demo``."""

from pathlib import Path

import click

from selective_eval.cli import options
from selective_eval.cli.evaluate import write_and_print


@click.command()
@click.option("--out", type=options.PATH, default="out/demo", show_default=True, metavar="DIR")
@click.option("--seed", type=int, default=0, help="Fixes the simulated log and the sampler.")
@options.quiet
def demo(out: Path, seed: int, quiet: bool) -> None:
    """Evaluate a score on a simulated log, and draw the true curve beside the estimate."""
    from selective_eval.core.outputs import prepare_folder
    from selective_eval.evaluate.demo import demo as run_demo
    from selective_eval.evaluate.result import OUTPUTS

    prepare_folder(out, OUTPUTS)
    write_and_print(run_demo(seed=seed, progress=not quiet), out)
