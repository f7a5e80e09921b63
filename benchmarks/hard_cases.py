"""Simulated logs on which a plain range would miss, and families of equal scores.

python -m benchmarks.hard_cases      resumable

Rules make every refusal, so that nothing is sampled and each world can have many seeds.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import selective_eval as se
from benchmarks.accuracy import run_missing
from benchmarks.for_docs import print_markdown
from benchmarks.measure import RESULTS, RUNS, interval_score
from selective_eval.core.outputs import write_csv
from selective_eval.parallel.workers import Workers

SEEDS, FAMILY = 60, 20
AS_OF, EXTRACT = pd.Timestamp("2025-12-31"), pd.Timestamp("2024-01-01")
USUAL = {"decision": "ok", "outcome": "bad", "features": "x", "old_score": "x", "old_cutoff": 0.8}
USUAL |= {"methods": "extrapolation", "rates": 0.5, "progress": False}
USUAL |= {"sampler": {"chains": 1, "draws": 400}}
DATED = {"start": "start", "end": "end", "as_of": str(AS_OF.date()), "horizon": "12m"}
Rng = np.random.Generator


def _book(rng: Rng, cases: int, level: np.ndarray | float = -1.7) -> pd.DataFrame:
    x = rng.standard_normal(cases)
    chance = expit(level + 0.7 * x)
    truth = 1 * (rng.random(cases) < chance)
    table = pd.DataFrame({"x": x, "chance": chance, "truth": truth, "ok": 1 * (x <= 0.8)})
    return table.assign(bad=table["truth"].where(x <= 0.8))


def dated_book(rng: Rng, years: int, change: float) -> pd.DataFrame:
    """Over the last year, the log-odds of each new vintage move by ``change`` in all."""
    days = rng.integers(1, 365 * years, 4_000)
    table = _book(rng, len(days), -1.7 + change * np.maximum(1 - days / 365, 0))
    start = AS_OF - pd.to_timedelta(days, "D")
    end = start + pd.to_timedelta(np.ceil(360 * rng.beta(1.5, 1.5, len(days))), "D")
    failed = (table["bad"] == 1) & (end <= AS_OF)
    return table.assign(start=start, end=end.where(failed), bad=np.where(failed, 1, np.nan))


def _figures(row: pd.Series, truth: float, scale: float = 1, new_cases: bool = False) -> dict:
    ends = row[["future_lower", "future_upper"] if new_cases else ["lower", "upper"]] / scale
    figures = (row["estimate"] / scale, *ends, truth)
    return dict(zip(("estimate", "lower", "upper", "truth"), figures, strict=True))


def _today(table: pd.DataFrame, truth: float, new_cases: bool = False, **roles: str) -> dict:
    result = se.evaluate(table, **USUAL, scores="x", **roles)
    row = result.compare().set_index("quantity").loc["baseline_failure_rate"]
    return _figures(row, truth, row["baseline_rate"], new_cases)


def vintages(change: float, rng: Rng) -> dict:
    table = dated_book(rng, 2, change)
    return _today(table, table.query("ok == 1")["truth"].mean(), **DATED)


def late_entry(rng: Rng) -> dict:
    """The extract lacks the loans that failed before it began. The truth is the whole book's."""
    table = dated_book(rng, 4, 0)
    truth = table.query("ok == 1")["truth"].mean()
    return _today(table[~(table["end"] < EXTRACT)], truth, new_cases=True, **DATED)


def small_set(rng: Rng) -> dict:
    """A rule swaps out 15 cases, of which often none failed."""
    table = _book(rng, 2_000, -2.7)
    out = table.query("ok == 1").sample(15, random_state=rng)
    table["rule"] = table["ok"].mask(table.index.isin(out.index), 0)
    row = se.evaluate(table, **USUAL, rules="rule").swaps().set_index("subject").loc["swap-out"]
    return _figures(row, out["chance"].mean(), new_cases=True)


def heavy_weights(rows: int, share: float, rng: Rng) -> dict:
    """Each of a few rows has this share of the weight, and stands for cases with its own chance."""
    table = _book(rng, 2_000).assign(w=1.0)
    heavy = table.query("ok == 1").index[:rows]
    table.loc[heavy, "w"] = len(table) * share / (1 - rows * share)
    booked = table.assign(truth=table["truth"].mask(table.index.isin(heavy), table["chance"]))
    booked = booked.query("ok == 1")
    return _today(table, np.average(booked["truth"], weights=booked["w"]), weight="w")


def telling_gain(rng: Rng) -> dict:
    """The price is higher for risk that no feature shows. The figure is the profit on everyone."""
    unseen = rng.standard_normal(6_000)
    table = _book(rng, len(unseen), -1.7 + 1.2 * unseen).assign(price=np.exp(0.7 * unseen) / 2)
    # The declined are a random part, so that only the price can mislead.
    table = table.assign(x=rng.standard_normal(len(table)) + 0.5)
    table = table.assign(ok=1 * (table["x"] <= 0.8), bad=table["truth"])
    tried = (table["ok"] == 0) & (rng.random(len(table)) < 0.15)
    options = {"trial": "tried", "scores": "x", "gain": "price", "loss": 1}
    result = se.evaluate(table.assign(tried=tried), **USUAL, **options)
    row = result.profit().query("quantity == 'profit'").iloc[-1]
    return _figures(row, np.where(table["truth"], -1, table["price"]).mean())


def _equal_scores(rng: Rng, cases: int, count: int) -> tuple[pd.DataFrame, dict]:
    """A champion and its challengers, each the true risk plus noise. None takes a declined case."""
    table = _book(rng, cases)
    noisy = table["x"].to_numpy() + rng.standard_normal((count + 1, cases))
    scores = {f"s{k}": one + 99 * (1 - table["ok"]) for k, one in enumerate(noisy)}
    options = {"scores": list(scores), "champion": "s0", "operating_rate": 0.4}
    return table.assign(**scores), USUAL | options | {"sampler": {"chains": 1, "draws": 200}}


def many_challengers(rng: Rng) -> dict:
    table, options = _equal_scores(rng, 2_000, FAMILY)
    return _any_better(se.evaluate(table, **options).verdicts.values())


def many_segments(rng: Rng) -> dict:
    table, options = _equal_scores(rng, 500 * FAMILY, 1)
    found = se.evaluate_segments(table.assign(part=table.index % FAMILY), by="part", **options)
    return _any_better(one.verdicts["s1"] for one in found.values())


def _any_better(verdicts) -> dict:
    return {"better": any(v.finding.startswith("better") for v in verdicts if v.policy != "s0")}


WORLDS: dict[str, Callable[[Rng], dict]] = {
    "Vintages get worse": partial(vintages, 0.8),
    "Vintages get better": partial(vintages, -0.8),
    "Vintages stay alike": partial(vintages, 0),
    "Early failures are missing": late_entry,
    "A set of 15 cases": small_set,
    "One row has 10% of the weight": partial(heavy_weights, 1, 0.1),
    "Three rows have 5% each": partial(heavy_weights, 3, 0.05),
    "One row has 90%": partial(heavy_weights, 1, 0.9),
    "The gain predicts outcomes": telling_gain,
    "20 equal challengers": many_challengers,
    "20 equal segments": many_segments,
}


def run_world(name: str) -> pd.DataFrame:
    rows = (WORLDS[name](np.random.default_rng([seed, 28])) for seed in range(SEEDS))
    return pd.DataFrame(rows).assign(world=name)


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """In points. Coverage and width are over the ranges that were given."""
    is_given = runs["lower"].notna()
    scored = runs[["world"]].assign(
        withheld=(~is_given).where(runs["truth"].notna()),
        coverage=runs["truth"].between(runs["lower"], runs["upper"]).where(is_given),
        bias=runs["estimate"] - runs["truth"],
        width=runs["upper"] - runs["lower"],
        interval_score=interval_score(runs),
        some_better=runs["better"],
    )
    return (
        100 * scored.set_index("world").astype(float).groupby("world", sort=False).mean()
    ).round(1)


if __name__ == "__main__":
    calls = {RUNS / "hard_cases" / f"{name}.csv": partial(run_world, name) for name in WORLDS}
    run_missing(calls, Workers(progress=True))
    results = summarise(pd.concat(map(pd.read_csv, calls), ignore_index=True)).reset_index()
    write_csv(RESULTS / "hard_cases.csv", results)
    print_markdown(list(results), results.map(str).replace("nan", "").to_numpy().tolist())
