"""Coverage, width and verdicts for lenders with cut-offs, on real outcomes.

python -m benchmarks.lending run --data DIR     resumable; runs land in benchmarks/runs/
python -m benchmarks.lending table              writes the results, and the docs' table and figure
"""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd

import selective_eval as se
from benchmarks.for_docs import COVERAGE, Panel, draw_dots, print_markdown, span
from benchmarks.lending_worlds import WORLDS, Lender, lender
from benchmarks.measure import RESULTS
from selective_eval.core.outputs import write_csv
from selective_eval.parallel.tasks import Task
from selective_eval.parallel.workers import Workers

RUNS = Path(__file__).parent / "runs" / "lending"
# Far fewer draws than the default. Fits that fall short of the convergence check are counted.
SAMPLER = {"chains": 1, "tune": 100, "draws": 400}
BETTER = ("better", "better-under-assumption")
WAYS = {
    "strategy": "Strategy declared",
    "probability": "With its probability too",
    "judgement": "Underwriters' judgement",
    "nothing": "Strategy left out",
}


def declarations(world: Lender) -> dict[str, dict]:
    """What the user might declare. One who leaves out an automatic strategy takes rho to be 0."""
    if not world.strategy:
        return {"nothing": {}}
    ways = {"nothing": {"rho": 0}, "strategy": world.strategy}
    cutoff, table = world.strategy.get("old_cutoff"), world.table
    if cutoff is not None and table["accepted"].eq(table["old_score"] <= cutoff).all():
        ways["probability"] = world.strategy | {"old_probability": "old_probability"}
    return ways


def leading_method(table: pd.DataFrame, roles: dict) -> str:
    """Where the declared strategy made every refusal, no hidden signal is sampled by default."""
    if "old_rule" in roles:
        passes = table[roles["old_rule"]] == 1
    else:
        passes = table["old_score"] <= roles["old_cutoff"] if "old_cutoff" in roles else True
    return "cfbi-probit" if (passes & (table["accepted"] == 0)).any() else "extrapolation"


def run_one(world: Lender, declared: dict) -> list[dict]:
    """Evaluate all the challengers at once, and give a row for each."""
    result = se.evaluate(
        world.table,
        decision="accepted",
        outcome="failed",
        features=world.features,
        **declared,
        scores=world.challengers,
        truth="true_failed",
        methods=leading_method(world.table, declared),
        rates=0.5,
        sampler=SAMPLER,
        progress=False,
    )
    swaps = result.swaps().query("subject == 'swap-in'").set_index("policy")
    truth = result.at_incumbent_rate.set_index("policy")["true_failure_rate"]
    rows = []
    for name, verdict in result.verdicts.items():
        own = [c for c in result.checks if c.details.get("policy") in (None, name)]
        statuses = {check.name: check.status for check in own}
        rows.append(
            {"challenger": name, **swaps.loc[name, ["estimate", "lower", "upper", "truth"]]}
            | {"relative_failures": truth[name] / result.incumbent["failure_rate"]}
            | {"finding": verdict.finding, "top_rho": result.sensitivity["rho"].max()}
            | {key: statuses.get(key) for key in ("overlap", "in-sample", "convergence")}
        )
    return rows


def run_seed(name: str, seed: int, data: Path, path: Path) -> None:
    world = lender(name, seed, data)
    ways = declarations(world).items()
    rows = [row | {"declared": way} for way, roles in ways for row in run_one(world, roles)]
    write_csv(path, pd.DataFrame(rows).assign(world=name, seed=seed))


def run(options: argparse.Namespace) -> None:
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    paths = {(w, s): RUNS / f"{w}.{s}.csv" for s in seeds for w in options.world or WORLDS}
    tasks = [
        Task(partial(run_seed, *key, options.data, path), key)
        for key, path in paths.items()
        if not path.exists()
    ]
    Workers(options.cores, progress=True).run(tasks, "Lenders")


def summarise(runs: pd.DataFrame) -> pd.Series:
    """The worst case of a swap-in bad rate has width 1, so a width is also a share of that."""
    honest = runs[~runs["challenger"].str.endswith("in-sample")]
    covered = honest["truth"].between(honest["lower"], honest["upper"])
    missed = ~runs["truth"].between(runs["lower"], runs["upper"])
    unflagged = (runs["overlap"] == "pass") & (runs["in-sample"] == "pass")
    better = runs["finding"].isin(BETTER)
    no_better = better[runs["relative_failures"] >= 1]
    informed = honest[honest["challenger"].str.endswith("+new")]
    a_third = better[informed.index[informed["relative_failures"] <= 2 / 3]]
    flagged = runs["in-sample"] == "fail"
    return pd.Series(
        {
            "seeds": runs["seed"].nunique(),
            "coverage": covered.mean(),
            "coverage_error": covered.groupby(honest["seed"]).mean().sem(),
            "bias": (honest["estimate"] - honest["truth"]).mean(),
            "width": (honest["upper"] - honest["lower"]).mean(),
            "silent_misses": (missed & unflagged).mean(),
            "overlap_fails": (honest["overlap"] == "fail").mean(),
            "wrongly_better": no_better.sum(),
            "no_better": len(no_better),
            "rightly_better": a_third.sum(),
            "a_third_better": len(a_third),
            "honest_flagged": flagged[informed.index].mean(),
            "in_sample_flagged": flagged.drop(honest.index).mean(),
            "unconverged": (runs["convergence"] == "fail").mean(),
        }
    )


def write_results(runs: pd.DataFrame) -> None:
    groups = runs.groupby(["world", "declared"], sort=False)
    table = pd.DataFrame({key: summarise(rows) for key, rows in groups}).T
    table = table.rename_axis(["world", "declared"]).loc[list(WORLDS)].round(4).reset_index()
    write_csv(RESULTS / "lending.csv", table)
    shorten(table)
    print((runs["in-sample"] == "fail").groupby(runs["challenger"]).mean().round(3))


def shorten(table: pd.DataFrame) -> None:
    """Draw every world, and print a row for each way of declaring the old strategy."""
    ways = table["declared"].mask(table["world"].str.endswith("judgement"), "judgement").map(WAYS)
    panels = Panel("bias", "Bias, points", ideal=0), COVERAGE, Panel("width", "Width, points")
    draw_dots("lending", table.assign(way=ways), "way", list(WAYS.values()), panels)
    rows = []
    for way in WAYS.values():
        own = table[ways == way]
        total = own.sum(numeric_only=True)
        wrongly = f"{total.wrongly_better:.0f} of {total.no_better:.0f}"
        rightly = f"{total.rightly_better:.0f} of {total.a_third_better:.0f}"
        figures = span(own["coverage"], ".0%"), span(own["overlap_fails"], ".0%"), wrongly, rightly
        rows.append([f"{way} ({len(own)})", *figures])
    header = "Worlds", "Coverage", "`overlap` fails", "Better, wrongly", "Better, rightly"
    print_markdown(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--world", action="append", choices=WORLDS)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()
    if options.action == "table":
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        paths = [path for seed in seeds for path in sorted(RUNS.glob(f"*.{seed}.csv"))]
        write_results(pd.concat(map(pd.read_csv, paths), ignore_index=True))
    elif options.data is None:
        raise SystemExit("--data is needed: the folder of public data sets.")
    else:
        run(options)


if __name__ == "__main__":
    main()
