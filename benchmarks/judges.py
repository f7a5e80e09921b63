"""Do the intervals for disparate impact and for the deciders' skill hold the truth?

python -m benchmarks.judges [--seeds N]    resumable; writes results/judges.csv
python -m benchmarks.judges --data DIR     the recidivism file; results/judges_recidivism.csv
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import selective_eval as se
from benchmarks.accuracy import run_missing
from benchmarks.judge_worlds import COURTS, true_impact, true_skills
from benchmarks.measure import RESULTS, RUNS
from selective_eval.core.outputs import write_csv
from selective_eval.parallel.workers import Workers

ROLES = {"decision": "accepted", "outcome": "failed", "decider": "decider"}
SETTINGS = {"scores": "score", "truth": "true_failed", "progress": False}


def run_seed(world: str, seed: int) -> pd.DataFrame:
    table, source = COURTS[world].cases(seed), COURTS[world].source(seed)
    result = se.evaluate(
        table,
        **ROLES | SETTINGS,
        features="x",
        groups="group",
        disparity="group",
        methods="cfbi-flexible",
        rates=0.5,
        sampler={"chains": 1, "tune": 60, "draws": 200},
    )
    impact = result.disparity().query("quantity == 'disparate_impact'").head(1)
    future = impact.assign(lower=impact["future_lower"], upper=impact["future_upper"])
    skill, skills = result.skill().set_index(["quantity", "subject"]), true_skills(source)
    each = skill.loc["skill"].loc[skills.index.astype(str)]
    rows = {
        "impact in the log": impact.assign(truth=true_impact(table, "group", "b", "a")),
        "impact on new cases": future.assign(truth=true_impact(source, "group", "b", "a")),
        "bounds on impact": impact.assign(lower=impact["bound_lower"], upper=impact["bound_upper"]),
        "spread of skill": skill.loc["skill_spread"].assign(truth=skills.std(ddof=0)),
        "each decider's skill": each.assign(truth=skills.to_numpy()),
    }
    figures = ["estimate", "lower", "upper", "truth"]
    return pd.concat(
        part[figures].assign(world=world, quantity=name) for name, part in rows.items()
    )


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Coverage is among the ranges that were given. A failed check withholds the others."""
    withheld = runs["lower"].isna()
    scores = {
        "withheld": withheld,
        "bias": runs["estimate"] - runs["truth"],
        "error": abs(runs["estimate"] - runs["truth"]),
        "coverage": runs["truth"]
        .between(runs["lower"], runs["upper"])
        .astype(float)
        .mask(withheld),
        "width": runs["upper"] - runs["lower"],
    }
    scored = runs[["quantity", "world", "truth"]].assign(**scores)
    groups = pd.concat([scored, scored.assign(world="all")]).groupby(
        ["quantity", "world"], sort=False
    )
    return groups.mean().assign(intervals=groups.size()).round(4).reset_index()


def recidivism(data: Path) -> pd.DataFrame:
    """Lay predictions of re-arrest, beside the same figures from every defendant's outcome."""
    table = pd.read_csv(data / "recidivism_compas.csv.gz")
    roles = ROLES | {"features": "score", "strata": "arm", "groups": "race"}
    result = se.evaluate(table, **roles | SETTINGS, disparity="race", methods="cfbi-flexible")
    return beside_the_truth(result, table)


def beside_the_truth(result: se.Evaluation, table: pd.DataFrame) -> pd.DataFrame:
    skill, skills = result.skill().query("subject == '(all)'"), true_skills(table)
    # Fifty cases measure a skill roughly. Two halves share the real differences, and not the luck.
    halves = (table.groupby("decider").sample(frac=0.5, random_state=k) for k in range(20))
    shared = [true_skills(half).cov(true_skills(table.drop(half.index))) for half in halves]
    truths = {"skill": skills.mean(), "skill_spread": np.sqrt(max(np.mean(shared), 0))}
    answers = [
        result.disparity().query("quantity in ('acceptance_gap', 'disparate_impact')"),
        result.accuracy(groups="race").query("quantity == 'auc'"),
        skill.assign(truth=skill["quantity"].map(truths)),
        result.departures(),
    ]
    columns = ["policy", "subject", "quantity", "estimate", "lower", "upper", "truth"]
    return pd.concat(answers)[[*columns, "bound_lower", "bound_upper", "note"]].round(4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    options = parser.parse_args()
    if options.data:
        name, table = "judges_recidivism.csv", recidivism(options.data)
    else:
        # No two runs share a seed, so that the worlds' figures are independent.
        folder, worlds = RUNS / "judges", list(COURTS) * options.seeds
        calls = {folder / f"{k}.csv": partial(run_seed, world, k) for k, world in enumerate(worlds)}
        run_missing(calls, Workers(progress=True))
        name, table = "judges.csv", summarise(pd.concat(map(pd.read_csv, calls), ignore_index=True))
    write_csv(RESULTS / name, table)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
