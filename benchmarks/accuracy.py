"""Every method's error and coverage in worlds with known truth.

    python -m benchmarks.accuracy run --data DIR     resumable; runs land in benchmarks/runs/
    python -m benchmarks.accuracy table              writes the results and the docs' figure

`run` uses every core, or the Dask cluster given with --scheduler.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import selective_eval as se
from benchmarks.accuracy_tables import FEW_SEEDS, write_results
from benchmarks.measure import RUNS
from benchmarks.worlds import NEEDS_PUBLIC_DATA, WORLDS, World
from selective_eval.core.outputs import write_csv
from selective_eval.evaluate.settings import Analysis
from selective_eval.fitting.plan import make_plan
from selective_eval.methods.registry import METHODS, USUAL_METHODS
from selective_eval.outcomes.stages import stages_for_checks
from selective_eval.parallel.tasks import Task
from selective_eval.parallel.workers import Workers
from selective_eval.policy.ranking import acceptance_shares, failure_rates

FOLDER = RUNS / "accuracy"
RATES = np.arange(1, 10) / 10
# Far fewer draws than the default, which adds a little noise to the ends of each interval.
SAMPLER = {"chains": 1, "tune": 50, "draws": 200}
# The headline gets fewer seeds in these.
SIDE_WORLDS = ("misleading-signal", "good-accounts-sampled", "taiwan-linear", "taiwan-large")
SIDE_WORLDS += ("log-normal-large", "binary-large")
PARTS = {"headline": 30, "others": 4}
_BATCH = 40


def run_one(world: World, part: str) -> pd.DataFrame:
    """Run the headline and the baselines, the other models, or the headline at full length."""
    log = se.DecisionLog(world.table, **world.roles)
    plan = make_plan(stages_for_checks(log, {}), Analysis())
    headline = plan.headline
    methods = {
        "headline": [headline, *(name for name in USUAL_METHODS if not METHODS[name].imputes)],
        "others": [name for name in plan.methods if METHODS[name].imputes and name != headline],
        "defaults": [headline],
    }[part]
    sampler = {} if part == "defaults" else SAMPLER
    result = se.evaluate(
        log, scores="score", rates=RATES, methods=methods, sampler=sampler, progress=False
    )
    truth = true_rates(world, RATES)
    curve = result.curve[["method", "acceptance_rate", "failure_rate", "lower", "upper"]]
    return curve.assign(
        true_failure_rate=curve["acceptance_rate"].map(dict(zip(RATES, truth, strict=True))),
        is_headline=curve["method"] == headline,
        verdict=result.verdicts["score"].finding if part == "headline" else "",
        truly_better=truly_better(world),
        converged=result.converged,
        part=part,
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


def _seeds_for(world: str, part: str) -> int:
    return min(PARTS[part], FEW_SEEDS) if world in SIDE_WORLDS else PARTS[part]


def run_seed(name: str, seed: int, part: str, data: Path | None) -> pd.DataFrame:
    return run_one(WORLDS[name](seed, data), part).assign(world=name, seed=seed)


def run(options: argparse.Namespace) -> None:
    names = options.world or list(WORLDS)
    if options.data is None and set(names) & set(NEEDS_PUBLIC_DATA):
        raise SystemExit(f"--data is needed for the worlds {', '.join(NEEDS_PUBLIC_DATA)}.")
    calls = {
        FOLDER / f"{name}.{seed}.{part}.csv": partial(run_seed, name, seed, part, options.data)
        for part in options.part or PARTS
        for seed in range(PARTS[part])
        for name in names
        if seed < _seeds_for(name, part)
    }
    run_missing(calls, Workers(options.cores, options.scheduler, progress=True))


def run_missing(calls: dict[Path, Callable[[], pd.DataFrame]], workers: Workers) -> None:
    """Fill each file that does not exist yet, a batch at a time."""
    missing = [path for path in calls if not path.exists()]
    for start in range(0, len(missing), _BATCH):
        paths = missing[start : start + _BATCH]
        tasks = [Task(calls[path], path.name) for path in paths]
        for path, rows in zip(paths, workers.run(tasks, f"{start} of {len(missing)}"), strict=True):
            write_csv(path, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--world", action="append", choices=list(WORLDS))
    parser.add_argument("--part", action="append", choices=list(PARTS))
    parser.add_argument("--cores", type=int)
    parser.add_argument("--scheduler", metavar="ADDRESS")
    options = parser.parse_args()
    if options.action == "run":
        run(options)
    else:
        write_results(pd.concat(map(pd.read_csv, sorted(FOLDER.glob("*.csv"))), ignore_index=True))


if __name__ == "__main__":
    main()
