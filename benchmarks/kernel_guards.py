"""The default answer of `ope` where it could go wrong in silence.

python -m benchmarks.kernel_guards DATA_FOLDER [PART_OF_A_NAME] [FIRST_SEED]
"""

import sys
from functools import partial

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from benchmarks import guard_worlds as worlds
from benchmarks.kernel_shared import publish, resumable
from benchmarks.measure import interval_score
from selective_eval import ope
from selective_eval.core.records import failed_for

SEEDS = 40
FOREST = RandomForestRegressor(30, random_state=0)
LEARNERS = {
    "a forest": (FOREST, 4),
    "a forest with leaves of 20": (
        RandomForestRegressor(30, min_samples_leaf=20, random_state=0),
        4,
    ),
    "boosted trees": (HistGradientBoostingRegressor(max_iter=30, max_depth=3), 4),
    "1 neighbour": (KNeighborsRegressor(1), 2),
    "10 neighbours": (KNeighborsRegressor(10), 4),
    "40 neighbours": (KNeighborsRegressor(40), 4),
    "15 slopes": (LinearRegression(), 15),
}


def all_worlds(folder):
    """By name. Rare events and the outcome are scored on values, and the rest on differences."""
    found = {
        f"other cases, {kind}": partial(worlds.other_population, kind)
        for kind in ("subset", "new", "estimated")
    }
    found["other cases, doses"] = worlds.other_doses
    found["clusters, STAR classrooms"] = partial(worlds.star_placebo, folder, "room")
    found["clusters, STAR schools"] = partial(
        worlds.star_placebo, folder, "schoolidk", stated=False
    )
    found["clusters, customers"] = worlds.customers
    found["clusters, varying actions"] = partial(worlds.customers, within=True)
    found["clusters, doses"] = partial(worlds.customers, doses=True)
    found["weights, stated"] = worlds.sampled_clicks
    found["weights, estimated"] = partial(worlds.sampled_clicks, stated=False)
    for name, (model, columns) in LEARNERS.items():
        found[f"in-sample, {name}"] = partial(worlds.memoriser, model, 500, columns)
    for name, model in {"rule": None, "forest": FOREST}.items():
        found[f"honest {name}, small gain"] = partial(worlds.honest, model, 500, 4, 0.5)
        found[f"honest {name}, large gain"] = partial(worlds.honest, model, 500, 4, 1.2)
    found["20 placebos"] = worlds.many_placebos
    found["gap, never"] = partial(worlds.thin_overlap, 1, 0.0, -0.8, 2.5)
    found["gap, one in 100"] = partial(worlds.thin_overlap, 2, 0.01, -0.5, 2.5, stated=True)
    found["gap, small and oblique"] = partial(worlds.thin_overlap, 5, 0.002, -1.1, 3.0)
    found["rare, 1 click each"] = partial(worlds.rare_clicks, 1_200, 0.01)
    found["rare, 5 clicks each"] = partial(worlds.rare_clicks, 1_200, 0.05)
    found["rare, Open Bandit"] = partial(worlds.open_bandit, folder)
    found["outcome, six statistics"] = worlds.late_outcome
    return found


def run(makers, name, seed):
    given, truth = makers[name](np.random.default_rng([seed, 29]))
    result = ope(**given, methods="bayes-dr", **({} if "outcome" in given else {"quantiles": ()}))
    if "outcome" in given:
        table = result.outcome_statistics.query("policy == 'target'")
        keys = table["statistic"] + table["at"].map(" {}".format).where(
            table["statistic"] == "quantile", ""
        )
    else:
        table = result.values if name.startswith("rare") else result.differences
        table = table.drop_duplicates("policy").query("policy in @truth")
        keys = table["policy"]
    table = table[["policy", "value", "lower", "upper"]].assign(
        world=name, seed=seed, truth=keys.map(truth)
    )
    failed = [" ".join(failed_for(result.checks, policy)) for policy in table["policy"]]
    findings = [result.verdicts[policy].finding for policy in table["policy"]]
    return table.assign(failed=failed, finding=findings).to_dict("records")


def summarise(runs):
    """A verdict is wrong if its sign is not the truth's, for any policy of a run."""
    sign = runs["finding"].map({"better-under-assumption": 1, "worse": -1}).fillna(0)
    of_values = runs["world"].str.startswith(("rare", "outcome"))
    holds, withheld = runs["truth"].between(runs["lower"], runs["upper"]), runs["failed"] != ""
    wrong = (sign != 0) & (sign != np.sign(runs["truth"]))
    scored = runs[["world"]].assign(
        coverage=holds,
        withheld=withheld,
        holds_or_withheld=holds | withheld,
        wrong_verdict=wrong.groupby([runs["world"], runs["seed"]]).transform("any").mask(of_values),
        right_verdict=((sign != 0) & ~wrong).mask(of_values),
        bias=runs["value"] - runs["truth"],
        width=runs["upper"] - runs["lower"],
        interval_score=interval_score(runs),
    )
    return scored.set_index("world").astype(float).groupby("world", sort=False).mean().reset_index()


def main(folder, part="", first_seed=0):
    makers, first = all_worlds(folder), int(first_seed)
    jobs = [(name, seed) for name in makers if part in name for seed in range(first, first + SEEDS)]
    table = summarise(resumable("kernel_guards", jobs, partial(run, makers)))
    print(table.round(4).to_string(index=False)) if part or first else publish(
        "kernel_guards", table
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
