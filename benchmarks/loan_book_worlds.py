"""Books with young loans, bureau outcomes and losses, whose truth is known."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import selective_eval as se
from benchmarks.lending_worlds import CASES, PRIVATE_SIGNAL, lender

ROLES = {"decision": "accepted", "outcome": "failed", "truth": "true_failed"}
HORIZON = 12
SENSITIVITY, SPECIFICITY = 0.8, 0.95
# The noise beside an underwriter's opinion, in who among the declined borrows elsewhere.
FAVOUR = {"favoured": 1.0, "strongly-favoured": 0.0, "random": 1_000.0}


@dataclass(frozen=True)
class Book:
    """A log with ``true_failed``, the options of ``evaluate``, and the ways to be compared."""

    table: pd.DataFrame
    options: dict[str, Any]
    ways: dict[str, dict[str, Any]] = field(default_factory=lambda: {"": {}})


def aged(world: str, timing: str, seed: int, data: Path) -> Book:
    """Give loans ages of 1 to 23 months, so that about half are younger than the horizon."""
    rng = np.random.default_rng([seed, 1])
    table, options = _judges(seed) if world == "judges" else _scorecard(world, seed, data)
    bad, risk = table["true_failed"].to_numpy() == 1, table["score"].rank(pct=True).to_numpy()
    speed = np.ones(len(table)) if timing == "even" else np.exp(2.4 * (risk - 0.5))
    ends = np.ceil(HORIZON * rng.beta(1.5, 1.5 * speed))
    repaid = np.ceil(rng.exponential(20 * speed)) if timing == "repaid-early" else np.inf
    ends, age = np.where(bad, ends, repaid), rng.integers(1, 2 * HORIZON, len(table))
    if timing == "worsening":
        # Failures are likelier in the young vintages, for a reason that no feature shows.
        age = np.where(
            bad & (rng.random(len(table)) < 0.2), rng.integers(1, HORIZON, len(table)), age
        )
    table = _on_one_day(table.assign(quarter=(23 - age) // 3), ends, age)
    timed = {"duration": "months", "horizon": HORIZON}
    others = {"even": {"pending": {}}, "worsening": {"period": timed | {"period": "quarter"}}}
    return Book(table, options, {"times": timed} | others.get(timing, {}))


def with_bureau(world: str, favour: str, seed: int, data: Path) -> Book:
    """Half the declined borrow elsewhere, and half the booked have a bureau outcome too."""
    rng, (table, options) = np.random.default_rng([seed, 2]), _scorecard(world, seed, data)
    bad, declined = table["true_failed"] == 1, table["accepted"] == 0
    private, noise = rng.standard_normal((2, len(table)))
    opinion = table["old_score"] + PRIVATE_SIGNAL * (PRIVATE_SIGNAL * bad + private)
    opinion += FAVOUR[favour] * noise
    borrows = np.where(declined, opinion < opinion[declined].median(), rng.random(len(table)) < 0.5)
    marked = rng.random(len(table)) < np.where(bad, SENSITIVITY, 1 - SPECIFICITY)
    table = table.assign(bureau=np.where(borrows, marked, np.nan))
    ways: dict[str, dict] = {"proxy": {"proxy": "bureau"}}
    return Book(table, options, ways | ({"no proxy": {}} if favour == "favoured" else {}))


def lending_club(snapshot: str, seed: int, data: Path) -> Book:
    """Real times and losses. Deciders go by the grade and by whim, so nothing is hidden."""
    rng = np.random.default_rng([seed, 3])
    loans = pd.read_csv(data / "loans_lendingclub_2015.csv.gz", parse_dates=["issue_d"])
    table = loans.sample(CASES, random_state=seed).reset_index(drop=True)
    table["score"] = table["sub_grade"].rank(method="dense")
    table["accepted"] = (table["score"] + 9 * rng.standard_normal(CASES) < 16).astype(int)
    table["amount"], months = (
        table["derived_principal"],
        table["derived_months_paid"].fillna(np.inf),
    )
    horizon = {"finished": np.inf, "issue-dates": 12, "staggered": 24}[snapshot]
    table["true_failed"] = ((table["loan_status"] == "Charged Off") & (months <= horizon)) * 1
    unpaid = table["amount"] - table["total_rec_prncp"] - table["recoveries"]
    table["true_loss"] = unpaid.clip(0) * table["true_failed"]
    # On the last day of May 2016, the loans of April and May 2015 are a year old.
    age = {"finished": np.inf, "issue-dates": 17 - table["issue_d"].dt.month}.get(snapshot)
    age = rng.integers(1, 48, CASES) if age is None else age
    table = _on_one_day(table, months, age, horizon)
    table["loss"] = table["true_loss"].where(table["failed"] == 1)
    options = {"features": ["score", "amount"], "scores": "score", "rho": 0}
    options |= {"exposure": "amount", "loss_amount": "loss"}
    timed = {"times": {"duration": "months", "horizon": horizon}}
    ways = {"finished": {"": {}}, "issue-dates": timed | {"pending": {}}, "staggered": timed}
    return Book(table, options, ways[snapshot])


def sba(seed: int, data: Path, as_of: str = "2010-12-31") -> Book:
    """Real dates and losses, with a horizon of five years. Deciders go by term and by whim."""
    dates = ["DisbursementDate", "ChgOffDate"]
    table = pd.read_csv(data / "loans_sba.csv.gz", parse_dates=dates)
    table = table[table["DisbursementDate"] <= as_of].reset_index(drop=True)
    noise = np.random.default_rng([seed, 4]).standard_normal(len(table))
    table["accepted"] = (table["Term"].rank(pct=True) + 0.5 * noise > 0.1).astype(int)
    in_time = table["ChgOffDate"] <= table["DisbursementDate"] + pd.DateOffset(years=5)
    table["true_failed"], table["failed"] = table["Default"] * in_time, table["Default"]
    table["true_loss"] = table["true_failed"] * table["ChgOffPrinGr"]
    table["score"] = -table["Term"]
    options = {"features": ["Term", "Portion", "DisbursementGross"], "scores": "score", "rho": 0}
    options |= {"start": dates[0], "end": dates[1], "as_of": as_of, "horizon": "5y"}
    options |= {"exposure": "DisbursementGross", "loss_amount": "ChgOffPrinGr"}
    return Book(table, options, {"times": {}, "period": {"period": dates[0]}})


@lru_cache(maxsize=3)
def _scorecard(world: str, seed: int, data: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    found = lender(world, seed, data)
    table = found.table.assign(score=found.table["logistic+new"])
    return table, {"features": found.features, "scores": "score", **found.strategy}


def _judges(seed: int) -> tuple[pd.DataFrame, dict[str, Any]]:
    table = se.simulate_log(cases=CASES, deciders=30, kind="probabilistic", seed=seed)
    return table, {"features": ["x"], "scores": "score", "decider": "decider"}


def _on_one_day(table: pd.DataFrame, ends: Any, age: Any, horizon: float = HORIZON) -> pd.DataFrame:
    """Blank the outcomes that a loan is too young to have."""
    known = (table["accepted"] == 1) & ((ends <= age) | (age >= horizon))
    return table.assign(failed=table["true_failed"].where(known), months=np.minimum(ends, age))
