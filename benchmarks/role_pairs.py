"""Are the roles right together? Coverage and bias for every pair of them.

python -m benchmarks.role_pairs run      resumable; runs land in benchmarks/runs/
python -m benchmarks.role_pairs table    writes the results, and the docs' short form

Each run is for one pair. In the first round that pair stands alone. In later ones each other role
joins it one time in four, so a run counts for every pair that it has.
"""

import argparse
from collections.abc import Collection, Iterator
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import selective_eval as se
from benchmarks.for_docs import print_markdown
from benchmarks.measure import RESULTS, RUNS
from benchmarks.role_worlds import ROLES, World, headline, with_implied, world
from selective_eval.core.outputs import write_csv
from selective_eval.parallel.tasks import Task
from selective_eval.parallel.workers import Workers
from selective_eval.policy.ranking import acceptance_shares

PAIRS = list(combinations(ROLES, 2))
SAMPLER = {"chains": 1, "draws": 300}
FIGURES = ["estimate", "lower", "upper"]
MEASURES = ("today", "policy", "swap-in", "loss")
LEAST_COVERAGE, MOST_BIAS = 0.8, 1.5


def roles_of(seed: int) -> set[str]:
    """The seeds go through the pairs, round after round."""
    round_, place = divmod(seed, len(PAIRS))
    joins = np.random.default_rng([28, seed]).random(len(ROLES)) < 0.25 * (round_ > 0)
    return with_implied({*PAIRS[place], *np.array(ROLES)[joins].tolist()})


def evaluated(found: World, roles: Collection[str], **options: object) -> se.Evaluation:
    usual = {"methods": headline(roles), "rates": 0.5, "sampler": SAMPLER, "progress": False}
    return se.evaluate(found.table, **found.options | usual | options)


def measures(result: se.Evaluation, truth: pd.DataFrame) -> Iterator[dict]:
    """Three bad rates and any loss rate, with their ranges for the log's own cases."""
    compared = result.compare().set_index("quantity")
    volume, ok = compared["acceptance_rate"].iloc[0], truth["ok"].to_numpy()
    risk = np.where(truth["barred"], np.inf, truth["score"])
    picks = acceptance_shares(risk, np.ones(len(truth)), [volume])[0]
    rows = {
        "today": (compared.loc["baseline_failure_rate", FIGURES] / volume, ok),
        "policy": (compared.loc["failure_rate", FIGURES] / volume, picks),
        "swap-in": (result.swaps().set_index("subject").loc["swap-in", FIGURES], picks * (1 - ok)),
    }
    for name, (figures, shares) in rows.items():
        yield {"measure": name, **figures, "truth": np.average(truth["failed"], weights=shares)}
    if result.log.roles.exposure:
        figures = result.money().set_index(["subject", "quantity"])[FIGURES]
        true = picks @ truth["loss"] / (picks @ truth["amount"])
        yield {"measure": "loss", **figures.loc[("policy", "loss_rate")], "truth": true}


def run_seed(seed: int, path: Path) -> None:
    roles = roles_of(seed)
    found = world(roles, seed)
    try:
        rows = list(measures(evaluated(found, roles), found.truth))
    except se.InputError as error:
        rows = [{"measure": "refused", "reason": error.message}]
    write_csv(path, pd.DataFrame(rows).assign(seed=seed, roles=" ".join(sorted(roles))))


def scored(runs: pd.DataFrame) -> pd.DataFrame:
    """A figure that the log holds exactly has no range to score, unless it is wrong."""
    covered = runs["truth"].between(runs["lower"] - 1e-9, runs["upper"] + 1e-9)
    is_exact = covered & (runs["upper"] - runs["lower"] < 1e-9)
    return runs.assign(
        covered=covered.astype(float).mask(is_exact | runs["truth"].isna()),
        bias=100 * (runs["estimate"] - runs["truth"]),
        width=100 * (runs["upper"] - runs["lower"]),
    )


def summary(runs: pd.DataFrame) -> dict[str, float]:
    """Bias and width are in points."""
    means = runs.groupby("measure")[["covered", "bias", "width"]].mean().reindex(MEASURES)
    return {
        "runs": runs["seed"].nunique(),
        "refused": (runs["measure"] == "refused").sum(),
        "coverage": runs["covered"].mean(),
        **means["covered"].add_suffix("_coverage"),
        **means["bias"].add_suffix("_bias"),
        **means["width"].add_suffix("_width"),
    }


def tabulate(runs: pd.DataFrame) -> None:
    has = runs["roles"].str.get_dummies(" ").astype(bool)
    table = pd.DataFrame(
        {"first": a, "second": b, **summary(runs[has[a] & has[b]])} for a, b in PAIRS
    ).round(3)
    write_csv(RESULTS / "role_pairs.csv", table)
    parts = {"Pairs alone": runs[runs["seed"] < len(PAIRS)], "All runs": runs}
    rows = [
        [
            name,
            str(one["runs"]),
            *(f"{one[f'{m}_coverage']:.0%} / {one[f'{m}_bias']:+z.1f}" for m in MEASURES),
        ]
        for name, one in ((name, summary(part)) for name, part in parts.items())
    ]
    print_markdown(["", "Runs", *MEASURES], rows)
    print(table.describe().loc[["min", "max"]].T.to_string())
    short = (table["coverage"] < LEAST_COVERAGE) | (table["today_bias"].abs() > MOST_BIAS)
    refused = (runs["measure"] == "refused").sum()
    print(f"{short.sum()} pairs fall short, and {refused} runs were refused.")
    print(
        table[short | (table.filter(like="_coverage").min(axis=1) < LEAST_COVERAGE)]
        .iloc[:, :13]
        .to_string()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.rounds * len(PAIRS))
    paths = {seed: RUNS / "role_pairs" / f"{seed}.csv" for seed in seeds}
    if options.action == "table":
        tabulate(
            scored(
                pd.concat((pd.read_csv(p) for p in paths.values() if p.exists()), ignore_index=True)
            )
        )
    else:
        left = {seed: path for seed, path in paths.items() if not path.exists()}
        tasks = [Task(partial(run_seed, seed, path), seed) for seed, path in left.items()]
        Workers(options.cores, progress=True).run(tasks, "Logs")


if __name__ == "__main__":
    main()
