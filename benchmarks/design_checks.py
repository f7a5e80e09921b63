"""Measure the robust range and the design checks in worlds whose truth is known.

python -m benchmarks.design_checks --data DIR   # every world; without --data, the simulated ones
python -m benchmarks.design_checks --speed      # time and memory at three sizes
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from benchmarks.worlds import NEEDS_PUBLIC_DATA, WORLDS, World, variant
from selective_eval.checks.design import design_checks
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.known import KnownOutcomes
from selective_eval.methods.bounds import robust_range, worst_case
from selective_eval.methods.registry import METHODS
from selective_eval.methods.settings import CurveSettings
from selective_eval.outcomes.stages import Stages
from selective_eval.policy.ranking import acceptance_shares, failure_rates

RATES = np.arange(1, 10) / 10
RESULTS = Path(__file__).parent / "results"
# The verdict's two targets are closest in these worlds, so they get five times the seeds.
CLOSE_CALLS = ("third-fewer-failures", "court-left-out")


def unbalanced(seed: int, data: Path | None = None, *, spread: float, deciders: int) -> World:
    """Add a column whose deciders' means spread by ``spread`` of its standard deviation."""
    table = variant(seed, deciders=deciders).table
    rng = np.random.default_rng([seed, 1])
    shift = spread * rng.standard_normal(deciders)[table["decider"]]
    hour = shift + np.sqrt(1 - spread**2) * rng.standard_normal(len(table))
    return World(table.assign(hour=hour), ["x", "hour"])


def no_slack(seed: int, data: Path | None = None, *, deciders: int) -> World:
    """Deciders foresee every outcome, so the range's upper end has only its margin to spare."""
    rng, cases = np.random.default_rng(seed), 2_500
    x, decider = rng.standard_normal(cases), rng.integers(deciders, size=cases)
    fails = rng.random(cases) < expit(x)
    place = pd.Series(fails + rng.random(cases)).rank(pct=True)
    accepted = place < rng.uniform(0.1, 0.9, deciders)[decider]
    columns = {"decider": decider, "x": x, "score": x, "accepted": accepted.astype(int)}
    outcomes = {"failed": np.where(accepted, fails, np.nan), "true_failed": fails.astype(int)}
    return World(pd.DataFrame(columns | outcomes), ["x"])


ALL_WORLDS: dict[str, Callable[..., World]] = {
    **{name: make for name, make in WORLDS.items() if not name.endswith("-large")},
    "no-slack": partial(no_slack, deciders=25),
    "no-slack-small-caseloads": partial(no_slack, deciders=500),
    # In Seattle the hour spreads by 0.6.
    "unbalanced-0.6": partial(unbalanced, spread=0.6, deciders=25),
    "unbalanced-0.6-small-caseloads": partial(unbalanced, spread=0.6, deciders=500),
    "unbalanced-0.2": partial(unbalanced, spread=0.2, deciders=25),
    "unbalanced-0.2-small-caseloads": partial(unbalanced, spread=0.2, deciders=500),
}


def one_run(world: World) -> dict[str, float]:
    """Score the range at each rate and at the incumbent's, and note which checks failed."""
    log, risk = DecisionLog(world.table, **world.roles), world.table["score"].to_numpy()
    rates = np.append(RATES, np.average(log.accepted, weights=log.weights))
    whole = world.table if world.population is None else world.population
    ones = np.ones(len(whole))
    shares = acceptance_shares(whole["score"].to_numpy(), ones, rates)
    truth = failure_rates(shares, whole["true_failed"].to_numpy(float), ones)
    robust, worst = (
        method(Stages.of(log), risk, rates, CurveSettings())
        for method in (robust_range, worst_case)
    )
    covered = (robust.lower - 1e-12 <= truth) & (truth <= robust.upper + 1e-12)
    failed = {
        check.name: check.status == "fail"
        for check in design_checks(log, KnownOutcomes.observed(log))
    }
    better = robust.upper[-1] < np.average(log.failed, weights=log.weights)
    better &= not (failed["balance"] or failed["leniency-slope"])
    return {
        **{f"covered_{rate:g}": hit for rate, hit in zip(RATES, covered, strict=False)},
        "width": (robust.upper - robust.lower)[:-1].mean(),
        "worst_width": (worst.upper - worst.lower)[:-1].mean(),
        **failed,
        "truly_better": truth[-1] < (whole["true_failed"] * whole["accepted"]).mean(),
        "said_better": better,
    }


def summary(runs: pd.DataFrame) -> dict[str, float]:
    """One world's row of the table."""
    means, truly = runs.astype(float).mean(), runs["truly_better"]
    coverage = means.filter(like="covered_")
    return {
        "seeds": len(runs),
        "coverage_mean": coverage.mean(),
        "coverage_worst_rate": coverage.min(),
        "width": means["width"],
        "width_over_worst_case": means["width"] / means["worst_width"],
        **means[["leniency-spread", "balance", "leniency-slope", "leakage"]].add_suffix("_fails"),
        "runs_truly_better": truly.sum(),
        "better_when_true": runs["said_better"][truly].mean(),
        "better_when_false": runs["said_better"][~truly].mean(),
    }


def accuracy(data: Path | None, seeds: int, first_seed: int) -> pd.DataFrame:
    rows = []
    for name, make in ALL_WORLDS.items():
        if data is None and name in NEEDS_PUBLIC_DATA:
            print(f"{name}: skipped, as it needs --data")
            continue
        count = seeds * (5 if name in CLOSE_CALLS else 1)
        runs = [one_run(make(first_seed + k, data)) for k in range(count)]
        rows.append({"world": name, **summary(pd.DataFrame(runs))})
        print(f"{name}: {count} seeds", flush=True)
    return pd.DataFrame(rows)


def large_log(
    cases: int, features: int, deciders: int, strata: int
) -> tuple[DecisionLog, np.ndarray]:
    rng = np.random.default_rng(0)
    names = [f"x{k}" for k in range(features)]
    table = pd.DataFrame(rng.standard_normal((cases, features)), columns=names)
    score = table.sum(axis=1).to_numpy() / np.sqrt(features)
    risk, decider = score + rng.standard_normal(cases), rng.integers(deciders, size=cases)
    table["accepted"] = risk < np.sqrt(2) * ndtri(rng.uniform(0.1, 0.9, deciders))[decider]
    table["failed"] = rng.random(cases) < expit(risk)
    table["decider"], table["court"] = decider, rng.integers(strata, size=cases)
    roles = {"decision": "accepted", "outcome": "failed", "decider": "decider"}
    return DecisionLog(table, **roles, features=names, strata=["court"]), score


def speed() -> pd.DataFrame:
    """CPU time and peak allocation of the bounds, the cheap baselines and the checks together."""
    rows = []
    methods = [method.curve for method in METHODS.values() if method.curve and method.cheap]
    for size in ((5_000, 5, 50, 1), (58_000, 5, 1_350, 250), (1_000_000, 20, 500, 1)):
        log, score = large_log(*size)
        tracemalloc.start()
        started = time.process_time()
        design_checks(log, KnownOutcomes.observed(log))
        for method in methods:
            method(Stages.of(log), score, RATES, CurveSettings())
        seconds, peak = time.process_time() - started, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append((*size, seconds, peak // 2**20))
    columns = ["cases", "features", "deciders", "strata", "cpu_seconds", "peak_mib_beyond_log"]
    return pd.DataFrame(rows, columns=columns)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the robust range and the design checks.")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--speed", action="store_true", help="measure time and memory instead")
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder for the table")
    options = parser.parse_args()
    table = speed() if options.speed else accuracy(options.data, options.seeds, options.first_seed)
    options.out.mkdir(parents=True, exist_ok=True)
    name = "design_checks_speed.csv" if options.speed else "design_checks.csv"
    table.round(3).to_csv(options.out / name, index=False)
    print(table.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
