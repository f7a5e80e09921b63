"""How often do the intervals for new cases hold the rate in the whole source?

python -m benchmarks.new_cases     resumable; writes results/new_cases.csv
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import selective_eval as se
from benchmarks.measure import RESULTS, RUNS
from selective_eval.core.outputs import write_csv
from selective_eval.parallel.tasks import Task
from selective_eval.parallel.workers import Workers

ROWS, DECIDERS, RATE, RHO = 2_000, 10, 0.6, 0.4
CASES_A_PERSON, GOOD_ACCOUNTS_KEPT = 4, 0.25
DESIGNS = {
    "plain": {},
    "weights": {"weight": "weight"},
    "clusters": {"cluster": "person"},
    "clusters, not declared": {},
}
GAPS = ("accepted", "bad_rate", "good_refused")


def source(cases: int, rng: np.random.Generator, repeats: int = 1) -> pd.DataFrame:
    """Two equally good scores. A person's cases share all but the hidden signal and some luck."""
    person = np.arange(cases) // repeats
    x, v, own_luck, kind = rng.standard_normal((4, cases))[:, person]
    hidden, luck = rng.standard_normal((2, cases))
    decider, group = rng.integers(DECIDERS, size=cases), kind > 0.4
    accepted = np.linspace(-1.6, 0.6, DECIDERS)[decider] + 0.4 * x + 0.3 * group + hidden < 0
    noise = RHO * hidden + np.sqrt(1 - RHO**2) * (0.8 * own_luck + 0.6 * luck)
    failed = -0.8 + 0.6 * x + 0.6 * v + 0.2 * group + noise > 0
    columns = {"x": x, "v": v, "one": x + 0.3 * v, "two": v + 0.3 * x, "person": person}
    return pd.DataFrame(
        columns | {"group": group, "decider": decider, "accepted": accepted, "failed": failed}
    )


def plainly(table: pd.DataFrame) -> dict[str, float]:
    """Every quantity, from complete outcomes and without the package."""
    failed, theirs = table["failed"], table["accepted"]
    one, two = (table[name].rank(pct=True) for name in ("one", "two"))
    picks = one <= RATE
    parts = {
        "accepted": picks.groupby(table["group"]).mean(),
        "bad_rate": failed[picks].groupby(table["group"]).mean(),
        "good_refused": (~picks)[~failed].groupby(table["group"]).mean(),
    }
    return {
        "against the deciders": (failed & (one <= theirs.mean())).mean() - (failed & theirs).mean(),
        "between scores": (failed & picks).mean() - (failed & (two <= RATE)).mean(),
        **{f"{name}_gap": rates[True] - rates[False] for name, rates in parts.items()},
    }


def run_seed(design: str, seed: int, future: dict[str, float], path: Path) -> None:
    rng, is_sampled = np.random.default_rng([seed, 1]), design == "weights"
    repeats = CASES_A_PERSON if design.startswith("clusters") else 1
    everyone = source(2 * ROWS if is_sampled else ROWS, rng, repeats)
    chance = np.where(
        is_sampled & everyone["accepted"] & ~everyone["failed"], GOOD_ACCOUNTS_KEPT, 1
    )
    result = se.evaluate(
        everyone.assign(weight=1 / chance)[rng.random(len(everyone)) < chance],
        **{"decision": "accepted", "outcome": "failed", "decider": "decider", "groups": "group"},
        **DESIGNS[design],
        features=["x", "v"],
        splines=False,
        scores=["one", "two"],
        out_of_sample=["one", "two"],
        operating_rate=RATE,
        rates=RATE,
        methods="cfbi-probit",
        sampler={"chains": 1, "tune": 50, "draws": 399},
        progress=False,
    )
    differences = pd.concat([result.compare("one"), result.compare("one", "two")])
    gaps = result.fairness("one").query("policy == 'one' and subject != reference")
    rows = pd.concat(
        [
            differences.query("quantity == 'difference'"),
            gaps.set_index("quantity").loc[[f"{name}_gap" for name in GAPS]],
        ]
    )
    own = plainly(everyone)
    found = {
        "design": design,
        "quantity": list(future),
        "future": rows.assign(x=list(future.values())).eval("future_lower <= x <= future_upper"),
        "log": rows.assign(x=list(own.values())).eval("lower - 1e-9 <= x <= upper + 1e-9"),
    }
    write_csv(path, pd.DataFrame(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()
    paths = {
        (d, seed): RUNS / "new_cases" / f"{d}.{seed}.csv"
        for seed in range(options.seeds)
        for d in DESIGNS
    }
    future = plainly(source(3_000_000, np.random.default_rng(0)))
    wanted = {key: path for key, path in paths.items() if not path.exists()}
    tasks = [Task(partial(run_seed, *key, future, path), key) for key, path in wanted.items()]
    Workers(options.cores, progress=True).run(tasks, "Logs")
    runs = pd.concat(map(pd.read_csv, paths.values())).groupby(["design", "quantity"], sort=False)
    table = runs.mean().assign(seeds=options.seeds).reset_index()
    write_csv(RESULTS / "new_cases.csv", table)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
