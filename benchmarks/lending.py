"""Coverage, width and verdicts on a panel of real loan books, each under the others' priors.

python -m benchmarks.lending --data DIR     resumable; runs land in benchmarks/runs/
"""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd

import selective_eval as se
from benchmarks.accuracy import run_missing
from benchmarks.credit_books import BOOKS
from benchmarks.for_docs import print_markdown
from benchmarks.lending_priors import priors_without
from benchmarks.lending_worlds import (
    BY_RULES_ALONE,
    CHALLENGERS,
    DECLARED,
    STRATEGIES,
    Lender,
    in_sample,
    lender,
)
from benchmarks.measure import RESULTS, RUNS, interval_score
from selective_eval.core.outputs import write_csv
from selective_eval.parallel.workers import Workers
from selective_eval.policy.in_sample import SIGNS, with_training_tested
from selective_eval.policy.policies import Policy

# Far fewer draws than the default.
SAMPLER = {"chains": 1, "tune": 100, "draws": 400}
ROLES = {"decision": "accepted", "outcome": "failed"}
SEEDS = 3


def run_one(world: Lender, challenger: str, book: str, method: str) -> dict:
    result = se.evaluate(
        world.table,
        **ROLES,
        features=world.features,
        **world.strategy,
        scores=challenger,
        truth="true_failed",
        methods=method,
        priors={"extrapolation": priors_without(book)},
        rates=0.5,
        sampler=SAMPLER,
        progress=False,
    )
    swapped = result.swaps().set_index("subject").loc["swap-in"]
    failures = result.at_incumbent_rate["true_failure_rate"].iloc[0]
    statuses = {check.name: check.status for check in result.checks}
    return {
        "challenger": challenger,
        **swapped[["estimate", "lower", "upper", "truth"]],
        "truly_better": failures < result.incumbent["failure_rate"],
        "found_better": result.verdicts[challenger].finding.startswith("better"),
        "honest_flagged": statuses.get("in-sample") == "fail",
    }


def run_seed(book: str, strategy: str, seed: int, data: Path) -> pd.DataFrame:
    """Outside the strategies that the priors were fitted to, the challengers take turns."""
    world, names = lender(f"{book} {strategy}", seed, data), list(CHALLENGERS)
    is_sampled = strategy not in (*BY_RULES_ALONE, "undeclared-cap")
    method = "cfbi-probit" if is_sampled else "extrapolation"
    turn = [names[seed % len(names)]]
    rows = pd.DataFrame(
        run_one(world, name, book, method)
        for name in (names if strategy in BY_RULES_ALONE else turn)
    )
    if strategy == "cut-off":
        log = se.DecisionLog(world.table, **ROLES, features=world.features, **world.strategy)
        tested = (with_training_tested(log, Policy(n, in_sample(n, world))) for n in names)
        rows["in_sample_flagged"] = [policy.training in SIGNS for policy in tested]
    return rows.assign(book=book, strategy=strategy, seed=seed)


def summarise(runs: pd.DataFrame) -> pd.Series:
    """Of the swap-ins' bad rate. Coverage and width are over the ranges that were given."""
    ranged, truly = runs.dropna(subset="lower"), runs["truly_better"]
    return pd.Series(
        {
            "runs": len(runs),
            "withheld": len(runs) - len(ranged),
            "coverage": ranged["truth"].between(ranged["lower"], ranged["upper"]).mean(),
            "above": (ranged["truth"] > ranged["upper"]).mean(),
            "bias": (runs["estimate"] - runs["truth"]).mean(),
            "width": (ranged["upper"] - ranged["lower"]).mean(),
            "interval_score": interval_score(ranged).mean(),
            "wrongly_better": runs["found_better"][~truly].sum(),
            "no_better": (~truly).sum(),
            "rightly_better": runs["found_better"][truly].sum(),
            "truly_better": truly.sum(),
        }
    )


def by(runs: pd.DataFrame, *keys: str) -> pd.DataFrame:
    return runs.groupby(list(keys), sort=False).apply(summarise, include_groups=False)


def shorten(table: pd.DataFrame) -> None:
    rows = [
        [
            row.Index,
            *(f"{share:.0%}" for share in (row.coverage, row.above)),
            f"{100 * row.bias:+z.1f}",
            *(f"{100 * points:.0f}" for points in (row.width, row.interval_score)),
            f"{row.wrongly_better:.0f} of {row.no_better:.0f}",
            f"{row.rightly_better:.0f} of {row.truly_better:.0f}",
        ]
        for row in table.itertuples()
    ]
    header = "Coverage", "Truth above", "Bias", "Width", "Interval score"
    print_markdown(["", *header, "Better, wrongly", "Better, rightly"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    data = parser.parse_args().data
    calls = {
        RUNS / "lending" / f"{book} {way}.{seed}.csv": partial(run_seed, book, way, seed, data)
        for way in STRATEGIES
        for seed in range(1 if way == "judgement" else SEEDS)
        for book in (["lendingclub"] if way == "real-rule" else BOOKS)
    }
    run_missing(calls, Workers(progress=True))
    runs = pd.concat(map(pd.read_csv, calls), ignore_index=True)
    write_csv(RESULTS / "lending.csv", by(runs, "book", "strategy").round(4).reset_index())
    panel = runs[runs["strategy"].isin(DECLARED)]
    shorten(pd.concat([by(panel, "book"), by(panel.assign(book="All nine"), "book")]))
    shorten(by(runs, "strategy"))
    print(by(runs, "strategy")[["runs", "withheld"]].query("withheld > 0"))
    print(runs.groupby("challenger")[["honest_flagged", "in_sample_flagged"]].mean())


if __name__ == "__main__":
    main()
