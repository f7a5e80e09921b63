"""What a recommended strategy truly gains: chosen on half the cases, and scored on the rest.

    python -m benchmarks.strategies --data DIR

With --speed it times the search instead, on the worlds of `benchmarks.waiting`.
It resumes from the fits in benchmarks/runs/strategies, and writes benchmarks/results/strategies.csv
and strategies_noise.csv.
"""

import argparse
import tracemalloc
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

import selective_eval as se
from benchmarks.credit_books import BOOKS
from benchmarks.decider_panel import PANEL
from benchmarks.for_docs import print_markdown
from benchmarks.kernel_shared import publish, timed
from benchmarks.lending_priors import priors_without
from benchmarks.lending_worlds import lender
from benchmarks.measure import RESULTS, RUNS
from benchmarks.waiting_jobs import probit_table
from selective_eval.checks.overlap import find_support
from selective_eval.core.outputs import write_csv
from selective_eval.evaluate.recommending import adviser_of
from selective_eval.evaluate.result import assessment_of
from selective_eval.evaluate.settings import Analysis, Candidates
from selective_eval.evaluate.study import Study
from selective_eval.policy.policies import Policy
from selective_eval.questions.columns import read_stakes
from selective_eval.strategies.advising import Adviser
from selective_eval.strategies.objective import Objective
from selective_eval.strategies.rules import TODAY, Strategy
from selective_eval.strategies.search import Search, accepted_by
from selective_eval.strategies.settings import Aims
from selective_eval.strategies.space import old_policy, rule_columns, search_of

ROLES = {"decision": "accepted", "outcome": "failed"}
DECIDERS, LENDERS = "real deciders", "credit panel"
METHODS = "recommended", "score alone", "plain imputation", "hindsight"
NOISE_SCORES, NOISE_SEEDS, COIN_TOSSERS = 20, 3, 20


@dataclass(frozen=True)
class Split:
    """A log in two halves, with the options that fit the first."""

    panel: str
    name: str
    half: int
    table: pd.DataFrame
    is_seen: np.ndarray
    options: dict

    @property
    def stakes(self) -> dict:
        """A loan breaks even at the whole book's true bad rate."""
        return {"gain": 1.0, "loss": 1 / self.table["true_failed"].mean() - 1}

    def fitted(self, **changes) -> se.Evaluation:
        path = RUNS / "strategies" / f"{self.name}.{self.half}.nc"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            options = ROLES | self.options | {"rates": 0.5, "progress": False}
            se.evaluate(self.table[self.is_seen], **options).save(path)
        return se.load(path).with_settings(**changes)


def splits(data: Path, seed: int) -> Iterator[Split]:
    for name, roles in PANEL.items():
        table = pd.read_csv(data / f"{name}.csv.gz")
        case = pd.factorize(table[roles["cluster"]])[0] if "cluster" in roles else table.index
        side = np.random.default_rng(seed).permutation(case.max() + 1)[case] % 2
        # The umpires' score is so strong that it can pass for a leak.
        options = roles | {"decider": "decider", "scores": "score", "known_beforehand": "score"}
        for half in (0, 1):
            yield Split(DECIDERS, name, 2 * seed + half, table, side == half, options)
    for book in BOOKS:
        for half, way in enumerate(("cut-off", "overrides")):
            world = lender(f"{book} {way}", seed, data)
            options = world.strategy | {"features": world.features}
            options["scores"] = ["boosted", "logistic+new"][half]
            options["priors"] = {"extrapolation": priors_without(book)}
            options["methods"] = ["extrapolation", "cfbi-probit"][half]
            side = np.arange(len(world.table)) % 2 == 0
            yield Split(LENDERS, book, 2 * seed + half, world.table, side, options)


def true_gain(strategy: Strategy, table: pd.DataFrame, stakes: dict, planned: float) -> tuple:
    """For each case, with its standard error. Failures allow for a chance change in volume."""
    today, failed = table["accepted"].to_numpy() == 1, table["true_failed"].to_numpy()
    change = accepted_by(strategy, table, today, np.zeros(len(table), bool)) - 1.0 * today
    if stakes:
        gains = change * np.where(failed, -stakes["loss"], stakes["gain"])
    else:
        rate = failed[change != 0].mean() if change.any() else 0.0
        gains = rate * (change - max(planned, 0.0)) - change * failed
    totals = (
        pd.Series(gains - gains.mean()).groupby(table.get("case", table.index).to_numpy()).sum()
    )
    return gains.mean(), np.linalg.norm(totals) / len(table)


def taking_as_known(search: Search, chances: np.ndarray) -> Search:
    """The same search, sure of each case's chance, and with no doubt about overlap."""
    nothing = np.zeros((len(chances), 1))
    cases = replace(
        search.effects.cases,
        means=chances[:, None],
        components=nothing,
        excess_unsupported=nothing[:, 0],
    )
    return replace(search, effects=replace(search.effects, cases=cases))


def in_hindsight(split: Split, stakes: dict) -> Search:
    """The search on the other half, with every outcome known and no allowance for chance."""
    table = split.table[~split.is_seen]
    roles = {k: v for k, v in split.options.items() if k not in ("methods", "priors", "scores")}
    given = Candidates(split.options["scores"], truth="true_failed")
    study = Study.of(table, ROLES | roles, given, Analysis(), False)
    log, old = study.log, old_policy(study.log)
    amounts = read_stakes(log, study.known, **stakes) if stakes else None
    objective = Objective("profit" if stakes else "failures", log, None, amounts, None)
    policies = [*study.policies, *filter(None, [old])]
    columns, rows = rule_columns(log, policies, Aims()), np.arange(len(log))
    search = search_of(objective, Aims(), None, find_support(log), policies, old, columns, rows)
    search = taking_as_known(search, study.truth * 1.0)
    cases = replace(search.effects.cases, design_effect=np.zeros(len(log)))
    return replace(search, effects=replace(search.effects, cases=cases))


def run_split(split: Split, stakes: dict) -> dict:
    adviser = adviser_of(assessment_of(split.fitted(**stakes)))
    advice, cost = timed(adviser.advice)
    unseen, own = split.table[~split.is_seen], advice.row()
    log, search = adviser.objective.log, adviser.search

    def truly(finalist, search: Search) -> float:
        if finalist is None:
            return 0.0
        planned = float(search.effects.volume_change(finalist.totals))
        return true_gain(finalist.strategy, unseen, stakes, planned)[0]

    planned = own["accepted"] - advice.row("today")["accepted"]
    gain, error = true_gain(advice.strategy, unseen, stakes, planned)
    found = dict.fromkeys(METHODS, 0.0) | {"recommended": gain}
    if search:
        plain = np.where(log.labelled, log.failed, adviser.model.stages.logistic_chances)
        naive = taking_as_known(search, plain[adviser.rows])
        found["score alone"] = truly(naive.finalists.get("cut-off"), naive)
        found["plain imputation"] = truly(naive.choice if naive.choice.gain > 0 else None, naive)
    best = in_hindsight(split, stakes)
    found["hindsight"] = max([0.0, *(truly(one, best) for one in best.finalists.values())])
    about = {"panel": split.panel, "log": split.name, "half": split.half}
    about |= {"objective": advice.objective, "family": advice.strategy.family}
    claim = {f"claimed{end}": own[f"gain{end}"] for end in ("", "_lower", "_upper")}
    figures = {name: 1000 * x for name, x in (found | claim | {"error": error}).items()}
    return about | figures | {"seconds": cost["wall_s"]}


def with_noise(adviser: Adviser, seed: int) -> bool:
    """Whether today's strategy stays, when every score is noise."""
    noise = np.random.default_rng(seed).random((NOISE_SCORES, len(adviser.objective.log)))
    policies = [Policy(f"noise {k}", own) for k, own in enumerate(noise)]
    return replace(adviser, policies=policies, old=None).advice().strategy is TODAY


def coin_tossers(seed: int) -> Split:
    """The hardest case for noise: deciders who know nothing, so that any swap is as good."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"score": rng.random(3000), "decider": rng.integers(20, size=3000)})
    table["accepted"] = 1 * (rng.random(3000) < 0.2 + table["decider"] / 30)
    table["failed"] = (rng.random(3000) < 0.3) * np.where(table["accepted"], 1, np.nan)
    options = {"decider": "decider", "scores": "score", "methods": "cfbi-probit"}
    return Split("coin tossers", "coin tossers", seed, table, np.ones(3000, bool), options)


def summarise(runs: pd.DataFrame) -> pd.Series:
    """The other half's gain has its own chance error, which the second coverage allows for."""
    changed = runs[runs["family"] != "today"]
    miss, truth = changed["recommended"] - changed["claimed"], changed["recommended"]
    reach = changed["claimed_upper"].where(miss > 0, changed["claimed_lower"]) - changed["claimed"]
    return pd.Series(
        {
            "runs": len(runs),
            "changed": len(changed),
            **runs[list(METHODS)].mean(),
            "worse": (runs["recommended"] < 0).sum(),
            "held": truth.between(changed["claimed_lower"], changed["claimed_upper"]).sum(),
            "held, with its error": (miss.abs() <= np.hypot(reach, 1.645 * changed["error"])).sum(),
        }
    )


def search_cost(cases: int, scores: int) -> dict:
    """Seconds and peak memory of one search. All scores but one are noise."""
    table = probit_table(cases, 50 if cases < 1e5 else 500, 3, 2027)
    options = {"decider": "decider", "features": ["x0", "x1", "x2"], "methods": "cfbi-probit"}
    result = se.evaluate(table, **ROLES, **options, scores="score", rates=0.5, progress=False)
    adviser = adviser_of(assessment_of(result))
    noise = np.random.default_rng(0).random((scores - 1, cases))
    policies = [*adviser.policies, *(Policy(f"noise {k}", own) for k, own in enumerate(noise))]
    seconds = timed(replace(adviser, policies=policies).advice)[1]["wall_s"]
    tracemalloc.start()
    replace(adviser, policies=policies).advice()
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    return {"cases": cases, "scores": scores, "seconds": seconds, "gigabytes": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--seed", type=int, default=1, help="the search was tuned with 0")
    parser.add_argument("--speed", action="store_true")
    options = parser.parse_args()
    if options.speed:
        sizes = (5_000, 1), (5_000, 20), (1_000_000, 1)
        publish("strategies_speed", pd.DataFrame(search_cost(*own) for own in sizes))
        return
    every, rows = list(splits(options.data, options.seed)), []
    for split in every:
        rows += [
            run_split(split, own) for own in ({}, split.stakes)[: 1 + (split.panel == LENDERS)]
        ]
    runs = pd.DataFrame(rows)
    write_csv(RESULTS / "strategies.csv", runs.round(2))
    for keys in (["panel", "objective"], ["log", "objective"]):
        table = runs.groupby(keys, sort=False).apply(summarise, include_groups=False).round(1)
        print_markdown([*keys, *table], table.reset_index().astype(str).to_numpy().tolist())
    kept = [
        {"panel": split.panel, "kept": with_noise(adviser_of(assessment_of(split.fitted())), seed)}
        for split in (*every, *map(coin_tossers, range(COIN_TOSSERS)))
        for seed in range(NOISE_SEEDS)
    ]
    noise = pd.DataFrame(kept).groupby("panel", sort=False)["kept"].agg(["size", "sum"])
    write_csv(
        RESULTS / "strategies_noise.csv", noise.set_axis(["logs", "kept"], axis=1).reset_index()
    )
    print(noise)


if __name__ == "__main__":
    main()
