"""Every method's error and coverage in worlds with known truth.

    python -m benchmarks.accuracy run --data DIR     resumable; runs land in benchmarks/runs/
    python -m benchmarks.accuracy table              writes the results and the docs' figure

`run` uses every core, or the Dask cluster given with --scheduler.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import selective_eval as se
from benchmarks.accuracy_tables import FEW_SEEDS, write_results
from benchmarks.worlds import NEEDS_PUBLIC_DATA, WORLDS, World
from selective_eval.core.outputs import write_csv
from selective_eval.evaluate.plan import make_plan
from selective_eval.evaluate.settings import Analysis
from selective_eval.methods.registry import METHODS, USUAL_METHODS
from selective_eval.parallel.tasks import Task
from selective_eval.parallel.workers import Workers
from selective_eval.policy.ranking import acceptance_shares, failure_rates

RUNS = Path(__file__).parent / "runs" / "accuracy"
RATES = np.arange(1, 10) / 10
# Far fewer draws than the default, which adds a little noise to the ends of each interval.
SAMPLER = {"chains": 1, "tune": 50, "draws": 200}
# The headline gets fewer seeds in these, and the other models more in the key worlds.
SIDE_WORLDS = ("irrelevant-signal", "misleading-signal", "good-accounts-sampled", "taiwan-linear")
KEY_WORLDS = ("batch", "independent", "log-normal", "binary", "taiwan")


def run_one(world: World, part: str) -> pd.DataFrame:
    """Run the headline model and the methods that need no sampling, or the other models."""
    log = se.DecisionLog(world.table, **world.roles)
    headline = make_plan(log, Analysis()).headline
    others = [n for n, m in METHODS.items() if m.imputes and n not in (headline, "cfbi-flexible")]
    direct = [name for name in USUAL_METHODS if not METHODS[name].imputes]
    methods = [headline, *direct] if part == "headline" else others
    result = se.evaluate(
        log, scores="score", rates=RATES, methods=methods, sampler=SAMPLER, progress=False
    )
    truth = true_rates(world, RATES)
    curve = result.curve[["method", "acceptance_rate", "failure_rate", "lower", "upper"]]
    return curve.assign(
        true_failure_rate=curve["acceptance_rate"].map(dict(zip(RATES, truth, strict=True))),
        is_headline=curve["method"] == headline,
        verdict=result.verdicts["score"].finding if part == "headline" else "",
        truly_better=truly_better(world),
    )


def true_rates(world: World, rates: np.ndarray) -> np.ndarray:
    table = world.table if world.population is None else world.population
    ones = np.ones(len(table))
    shares = acceptance_shares(table["score"].to_numpy(), ones, rates)
    return failure_rates(shares, table["true_failed"].to_numpy(), ones)


def truly_better(world: World) -> bool:
    table = world.table if world.population is None else world.population
    incumbent = (table["accepted"] * table["true_failed"]).mean()
    return bool(true_rates(world, np.array([table["accepted"].mean()]))[0] < incumbent - 1e-12)


def _seeds_for(world: str, part: str, most: int) -> int:
    if part == "headline":
        return FEW_SEEDS if world in SIDE_WORLDS else most
    return 20 if world in KEY_WORLDS else 6


def run_seed(name: str, seed: int, part: str, data: Path | None) -> pd.DataFrame:
    return run_one(WORLDS[name](seed, data), part).assign(world=name, seed=seed)


def run(options: argparse.Namespace) -> None:
    names = options.world or list(WORLDS)
    if options.data is None and set(names) & set(NEEDS_PUBLIC_DATA):
        raise SystemExit(f"--data is needed for the worlds {', '.join(NEEDS_PUBLIC_DATA)}.")
    workers = Workers(options.cores, options.scheduler, progress=True)
    for seed in range(options.seeds):
        paths = {
            (name, seed, part): RUNS / f"{name}.{seed}.{part}.csv"
            for part in ("others", "headline")
            for name in names
            if seed < _seeds_for(name, part, options.seeds)
        }
        wanted = [key for key, path in paths.items() if not path.exists()]
        tasks = [Task(partial(run_seed, *key, options.data), key) for key in wanted]
        for key, rows in zip(wanted, workers.run(tasks, f"Seed {seed}"), strict=True):
            write_csv(paths[key], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--world", action="append", choices=list(WORLDS))
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--scheduler", metavar="ADDRESS")
    options = parser.parse_args()
    if options.action == "run":
        run(options)
    else:
        write_results(pd.concat(map(pd.read_csv, sorted(RUNS.glob("*.csv"))), ignore_index=True))


if __name__ == "__main__":
    main()
