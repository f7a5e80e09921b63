"""Simulation-based calibration: is the truth's rank among the posterior's draws uniform?

python -m benchmarks.calibration run      resumable; runs land in benchmarks/runs/
python -m benchmarks.calibration table    writes the results, the figure and the docs' short form

Each replication draws parameters from the priors, simulates a log, fits it and ranks the truth.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import selective_eval as se
from benchmarks import calibration_signals as signals
from benchmarks import calibration_stages as stages
from benchmarks import ranks
from benchmarks.calibration_shared import Replication, Rng
from benchmarks.for_docs import FIGURES, print_markdown, span
from benchmarks.measure import RESULTS, RUNS
from selective_eval.core.outputs import write_csv
from selective_eval.parallel.tasks import Task
from selective_eval.parallel.workers import Workers
from selective_eval.report.charts.marks import MUTED, new_figure, series_style


@dataclass(frozen=True)
class World:
    """How to make one replication, and how many logs to draw."""

    replicate: Callable[[Rng], Replication]
    logs: int


WORLDS = {
    "cfbi": World(partial(signals.whole_log, "cfbi"), 160),
    "cfbi-probit": World(partial(signals.whole_log, "cfbi-probit"), 160),
    "cfbi-flexible": World(partial(signals.whole_log, "cfbi-flexible"), 160),
    "subsample, probit": World(partial(signals.subsampled, "cfbi-probit"), 120),
    "subsample, flexible": World(partial(signals.subsampled, "cfbi-flexible"), 120),
    "surrogate": World(signals.surrogate, 120),
    "extrapolation": World(stages.extrapolation, 300),
    "missing": World(stages.missing, 300),
    "ageing": World(partial(stages.ageing, closures=False), 300),
    "ageing, closures": World(partial(stages.ageing, closures=True), 300),
    "proxy": World(partial(stages.proxy, slopes=True), 300),
    "proxy, no slopes": World(partial(stages.proxy, slopes=False), 300),
    "losses": World(stages.losses, 300),
}


def paths_of(world: str, factor: int) -> dict[int, Path]:
    folder = RUNS / "calibration" / world.replace(", ", "_").replace(" ", "_")
    return {seed: folder / f"{seed}.csv" for seed in range(factor * WORLDS[world].logs)}


def run_seed(world: str, seed: int, path: Path) -> None:
    """A log that the package refuses is left out. That depends on the data alone: no rank moves."""
    rng, start = np.random.default_rng([seed, *world.encode()]), time.process_time()
    try:
        found = WORLDS[world].replicate(rng)
    except se.InputError as error:
        rows = [{"status": "refused", "reason": error.message}]
    else:
        shared = {"status": "ranked" if found.engaged else "not engaged", **found.sampling}
        rows = [
            {"quantity": name, "rank": one.rank(rng), "truth": one.truth}
            | {"mean": one.draws.mean(), "sd": one.draws.std(ddof=1), **shared}
            for name, one in found.quantities.items()
        ]
    seconds = time.process_time() - start
    write_csv(path, pd.DataFrame(rows).assign(world=world, seed=seed, cpu_seconds=seconds))


def summary(runs: pd.DataFrame) -> pd.Series:
    """One quantity of one world. Errors are the mean of the draws less the truth."""
    found, errors = runs["rank"].to_numpy(int), runs["mean"] - runs["truth"]
    return pd.Series(
        {
            "logs": len(found),
            "p_value": ranks.p_value(found),
            "coverage": ranks.coverage(found),
            "truth_below": np.mean(found < ranks.TAIL),
            "truth_above": np.mean(found > ranks.DRAWS - ranks.TAIL),
            "mean_rank": found.mean(),
            "bias": errors.mean(),
            "bias_error": errors.sem(),
            "rms_error": np.sqrt(np.mean(errors**2)),
            "rms_sd": np.sqrt(np.mean(runs["sd"] ** 2)),
        }
    )


def about_world(runs: pd.DataFrame) -> pd.Series:
    """What became of its logs, how well the chains ran, and what so many ranks can detect."""
    logs = runs.drop_duplicates("seed")
    ranked = logs[logs["status"] == "ranked"]
    bias, shortfall = ranks.detectable(len(ranked))
    return pd.Series(
        {
            "refused": (logs["status"] == "refused").sum(),
            "not_engaged": (logs["status"] == "not engaged").sum(),
            "median_least_ess": ranked["least_ess"].quantile(0.5),
            "diverging": ranked["diverging"].mean(),
            "detectable_bias": bias,
            "detectable_shortfall": shortfall,
            "cpu_seconds": round(logs["cpu_seconds"].sum()),
        }
    )


def draw_world(axis: Axes, runs: pd.DataFrame) -> None:
    """Each quantity's ECDF less the uniform's. A hump means that the estimates are too high."""
    logs = runs["seed"].nunique()
    low, high = ranks.band(logs)
    axis.fill_between(
        ranks.GRID, low - ranks.GRID, high - ranks.GRID, color=MUTED, alpha=0.15, lw=0
    )
    for place, (name, own) in enumerate(runs.groupby("quantity", sort=False)):
        gap = ranks.counts_up_to(own["rank"].to_numpy(int)) / logs - ranks.GRID
        style = series_style(place) | {"marker": "", "linewidth": 1 if place else 2}
        axis.plot(ranks.GRID, gap, label=name, **style)
    axis.set_ylim(-0.17, 0.27)
    axis.legend(fontsize=7, ncols=2, loc="upper center", frameon=False, columnspacing=1)


def draw(ranked: pd.DataFrame) -> None:
    worlds = ranked.groupby("world", sort=False)
    rows = -(-len(worlds) // 3)
    figure, axes = new_figure(rows, 3, size=(10.5, 2.4 * rows), sharey=True)
    for axis, (world, runs) in zip(axes, worlds, strict=False):
        draw_world(axis, runs)
        axis.set_title(f"{world}: {runs['seed'].nunique()} logs", fontsize=10)
    for axis in axes[len(worlds) :]:
        axis.remove()
    figure.supxlabel("The truth's rank, as a share of the draws")
    figure.supylabel("The ranks' ECDF less the uniform's")
    figure.savefig(FIGURES / "calibration.png", dpi=100)


def docs_row(own: pd.DataFrame) -> list[str]:
    """A world's first quantity, which is the one that users read, and then its others."""
    first, others = own.iloc[0], own.iloc[1:]
    off = others[others["p_value"] < ranks.LEVEL]
    return [
        first["world"],
        f"{first['logs']:.0f}",
        first["quantity"],
        f"{first['coverage']:.0%}",
        f"{first['p_value']:.2g}",
        f"{100 * first['bias']:+z.1f}",
        span(others["coverage"], ".0%"),
        "; ".join(f"{x.quantity} ({x.p_value:.2g})" for x in off.itertuples()),
    ]


def tabulate(runs: pd.DataFrame) -> None:
    ranked = runs[runs["status"] == "ranked"]
    table = ranked.groupby(["world", "quantity"], sort=False).apply(summary, include_groups=False)
    worlds = runs.groupby("world").apply(about_world, include_groups=False)
    table = table.reset_index().join(worlds, on="world")
    write_csv(RESULTS / "calibration.csv", table.round(5).convert_dtypes())
    draw(ranked)
    header = ["World", "Logs", "Quantity", "Coverage", "p", "Bias"]
    print_markdown(
        [*header, "The others' coverage", "Others with p under 0.05"],
        [docs_row(own) for _, own in table.groupby("world", sort=False)],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("--world", action="append", choices=WORLDS, help="Run only these.")
    parser.add_argument("--factor", type=int, default=1, help="Draw this many times the logs.")
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()
    paths = {
        (world, seed): path
        for world in options.world or WORLDS
        for seed, path in paths_of(world, options.factor).items()
    }
    if options.action == "table":
        runs = (pd.read_csv(path) for path in paths.values() if path.exists())
        tabulate(pd.concat(runs, ignore_index=True))
    else:
        left = {key: path for key, path in paths.items() if not path.exists()}
        tasks = [Task(partial(run_seed, *key, path), key) for key, path in left.items()]
        Workers(options.cores, progress=True).run(tasks, "Logs")


if __name__ == "__main__":
    main()
