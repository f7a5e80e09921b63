"""`ope` and Open Bandit Pipeline on classification sets turned into bandit logs.

python -m benchmarks.kernel_labels DATA_FOLDER [PEER_PYTHON]

The peers get the same logs, and where propensities are withheld, the same estimates of them.
Without their Python, their published rows are kept.
"""

import json
import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.bandit_worlds import LOGGERS, SIZES, label_log
from benchmarks.for_docs import COVERAGE, Panel, draw_dots
from benchmarks.kernel_shared import HERE, publish, resumable, score_intervals
from selective_eval.kernel import KernelSettings
from selective_eval.methods.off_policy import OFF_POLICY_METHODS
from selective_eval.ope.checks import run_checks
from selective_eval.ope.preparing import prepare
from selective_eval.ope.record import posteriors
from selective_eval.ope.run import estimate
from selective_eval.ope.settings import BanditRoles, OpeSettings

LEVEL, SEEDS = 0.9, 30
# Tuning a kernel on 64 columns is slow, so the methods that need it get only the first seeds.
TUNED_SEEDS = 10
CELLS = ["set", "logger", "propensities"]
JOBS = [(*cell, seed) for seed in range(SEEDS) for cell in product(SIZES, LOGGERS)]
EXCHANGE = HERE / "runs" / "kernel_labels_peers"


def run(folder, name, logger, seed):
    """Take the steps of `ope`. The runs with and without propensities share their kernel fits."""
    world = label_log(name, logger, seed, folder)
    roles = BanditRoles(context=tuple(world.contexts), action="action", reward="reward")
    log = world.log.assign(chance=world.propensities)
    stated = prepare(
        log, world.target, None, replace(roles, propensity="chance"), KernelSettings(), []
    )
    withheld = replace(stated, roles=roles)
    save_for_peers(EXCHANGE / f"{name}-{logger}-{seed}.npz", stated, withheld)
    rows = []
    for source, study in {"true": stated, "estimated": withheld}.items():
        others = ["bayes-cfme", "doubly-robust"] if study is stated and seed < TUNED_SEEDS else []
        found = {
            own: estimate(study, OFF_POLICY_METHODS[own], False) for own in ["bayes-dr", *others]
        }
        # Only the checks that bear on the headline count as a warning about it.
        checks = run_checks(study, {"bayes-dr": found["bayes-dr"]}, OpeSettings())
        warned = any(check.status in ("warn", "fail") for check in checks)
        cell = {"set": name, "logger": logger, "propensities": source, "seed": seed}
        for method in found:
            ends = posteriors(study, found)[method].ends(LEVEL).clip(0, 1)
            rows += [
                {**cell, "method": method, "policy": policy, "truth": world.truth[policy]}
                | {"value": value, "lower": lower, "upper": upper, "warned": warned}
                for policy, (value, lower, upper) in zip(study.policies, ends, strict=False)
            ]
    return rows


def save_for_peers(path, stated, withheld):
    """Write the log in the study's order, with each policy's probabilities by row and action."""
    problem, targets = stated.problem, stated.problem.targets
    actions = problem.inputs[:, -1].astype(int)
    shares = np.zeros(
        (len(stated.policies), targets.contexts.max() + 1, len(stated.actions.levels))
    )
    shares[:, targets.contexts, targets.points[:, -1].astype(int)] = targets.shares[:, :-1].T
    shares = shares[:, targets.contexts[targets.places(problem.inputs)]]
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(
        path,
        contexts=problem.inputs[:, :-1],
        actions=actions,
        rewards=problem.rewards[:, 0].astype(int),
        true=stated.propensities,
        estimated=np.minimum(withheld.propensities_in_use, 1.0),
        names=stated.policies,
        policies=shares / shares.sum(axis=2, keepdims=True),
    )


def peer_runs(python, ours):
    """Run the peers, and keep their estimates within [0, 1] as ours are."""
    subprocess.run([python, HERE / "peers" / "open_bandit_pipeline.py", EXCHANGE], check=True)
    runs = pd.DataFrame(
        {"set": name, "logger": logger, "seed": seed, **row}
        for name, logger, seed in JOBS
        for row in json.loads((EXCHANGE / f"{name}-{logger}-{seed}.json").read_text())
    )
    runs[["value", "lower", "upper"]] = runs[["value", "lower", "upper"]].clip(0, 1)
    return runs.merge(ours[["set", "logger", "seed", "policy", "truth"]].drop_duplicates())


def draw(table):
    """The headline and the three peers that come nearest to it, in every cell."""
    worlds = table["set"] + ", " + table["logger"] + ", " + table["propensities"]
    peers = table[~table["method"].isin(OFF_POLICY_METHODS)]
    shown = ["bayes-dr", *peers.groupby("method")["rmse"].mean().nsmallest(3).index]
    panels = Panel("rmse", "RMSE", log_ticks=(0.01, 0.03, 0.1), unit=1), COVERAGE
    ordered = table.assign(world=worlds).sort_values("set", kind="stable")
    draw_dots("kernel-labels", ordered, "method", shown, panels)


def main(folder, python=None):
    ours = resumable("kernel_labels", JOBS, partial(run, folder))
    table = score_intervals(ours, [*CELLS, "method"], LEVEL)
    if python:
        peers = score_intervals(peer_runs(python, ours), [*CELLS, "method"], LEVEL)
    else:
        peers = pd.read_csv(HERE / "results" / "kernel_labels.csv")[table.columns]
    table = pd.concat([table, peers[~peers["method"].isin(OFF_POLICY_METHODS)]])
    headline = ours.query("method == 'bayes-dr'")
    missed = ~headline["truth"].between(headline["lower"], headline["upper"])
    rates = headline.assign(silent_misses=missed & ~headline["warned"])
    rates = rates.groupby([*CELLS, "method"])[["warned", "silent_misses"]].mean().reset_index()
    publish("kernel_labels", table.merge(rates, how="left"))
    summary = table.groupby(["propensities", "method"], sort=False).agg(
        rmse=("rmse", "mean"),
        coverage=("coverage", "mean"),
        worst_coverage=("coverage", "min"),
        width=("width", "mean"),
        score=("score", "mean"),
    )
    publish("kernel_labels_summary", summary.reset_index())
    draw(table)


if __name__ == "__main__":
    main(*sys.argv[1:])
