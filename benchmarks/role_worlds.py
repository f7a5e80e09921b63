"""One simulator in which each role of a log can be switched on, with the truth known.

Every case has two features, a variable that only the challenger reads, and a signal that only a
person sees. Each role adds its own mechanism, and no mechanism breaks what the docs assume.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

ROLES = (
    *("deciders", "strata", "weights", "counts", "clusters", "cut-off", "overrides", "knock-outs"),
    *("horizon", "pending", "not-taken-up", "wanted", "failure-0", "proxy", "trial", "period"),
    *("exposure", "loss"),
)
# A role that means nothing without another switches that on too.
IMPLIED = {"overrides": "cut-off", "loss": "exposure"}
HORIZON, CUTOFF, SENSITIVITY, SPECIFICITY = 12, 0.6, 0.8, 0.95
QUARTERS = np.array(["Q3-23", "Q4-23", "Q1-24", "Q2-24"])
_COLUMNS = {
    "deciders": {"decider": "judge"},
    "strata": {"strata": "court"},
    "weights": {"weight": "weight"},
    "clusters": {"cluster": "person"},
    "cut-off": {"old_score": "old"},
    "knock-outs": {"knockout": "barred"},
    "horizon": {"duration": "months"},
    "proxy": {"proxy": "bureau"},
    "trial": {"trial": "tried"},
    "period": {"period": "quarter"},
    "exposure": {"exposure": "amount"},
    "loss": {"loss_amount": "lost"},
}


@dataclass(frozen=True)
class World:
    """The log as a user would have it, the keywords that describe it, and every case's truth."""

    table: pd.DataFrame
    options: dict[str, Any]
    truth: pd.DataFrame


def world(roles: Collection[str], seed: int, cases: int = 3_000) -> World:
    """Simulate a log with these roles."""
    on, rng = with_implied(roles), np.random.default_rng([27, seed])
    truth = _applicants(on, cases, rng)
    truth = truth.assign(**_decisions(on, truth, rng))
    truth = truth.assign(**_records(on, truth, rng))
    columns = {name: column for role in on for name, column in _COLUMNS.get(role, {}).items()}
    columns |= {"proxy_age": "watched"} if {"proxy", "horizon"} <= on else {}
    table = truth[["a", "b", "score", "ok", "outcome", *sorted(columns.values())]]
    options = {"decision": "ok", "outcome": "outcome", "features": ["a", "b"], "scores": "score"}
    if "weights" in on:
        table = table[rng.random(cases) < 1 / table["weight"]]
    if "counts" in on:
        table, columns["count"] = table.value_counts(dropna=False).reset_index(), "count"
    return World(table, options | columns | _settings(on), truth)


def with_implied(roles: Collection[str]) -> set[str]:
    return {*roles, *(IMPLIED[role] for role in roles if role in IMPLIED)}


def _applicants(on: set[str], cases: int, rng: np.random.Generator) -> pd.DataFrame:
    a, b, new, hidden, size = rng.standard_normal((5, cases))
    if "counts" in on:
        a, b, new = (np.round(2 * values) / 2 for values in (a, b, new))
    person, court = np.arange(cases) // 3, rng.integers(0, 3, cases)
    watched, barred = rng.integers(1, 2 * HORIZON, cases), rng.random(cases) < 0.1
    quarter = (2 * HORIZON - 1 - watched) // 6
    effects = {
        "strata": 0.4 * (court - 1),
        "clusters": 0.8 * rng.standard_normal(cases)[person],
        "knock-outs": 0.5 * barred,
        "period": 0.15 * (quarter - 1.5),
        "exposure": 0.3 * size,
    }
    score = (0.7 * a + 0.4 * b + 0.6 * new).round(6)
    log_odds = -1.5 + score + 0.5 * hidden + sum(x for role, x in effects.items() if role in on)
    return pd.DataFrame(
        {"a": a, "b": b, "score": score, "old": (0.8 * a + 0.6 * b).round(6), "hidden": hidden}
        | {"person": person, "court": court, "watched": watched, "quarter": QUARTERS[quarter]}
        | {"barred": barred * int("knock-outs" in on), "amount": (1_000 * np.exp(size / 2)).round()}
        | {"failed": rng.random(cases) < expit(log_odds)}
    )


def _decisions(on: set[str], cases: pd.DataFrame, rng: np.random.Generator) -> dict[str, Any]:
    """A person decides, unless a cut-off does. With both, the person sees only those who pass."""
    bench, whim = rng.integers(0, 7, len(cases)), rng.standard_normal(len(cases))
    leniency = 0.9 + 0.4 * (bench - 3) * ("deciders" in on)
    opinion = 0.7 * cases["hidden"] + 0.7 * whim
    ok = 0.6 * cases["old"] + opinion < leniency
    if "cut-off" in on:
        passes = cases["old"] <= CUTOFF
        ok = passes & (ok | ("deciders" not in on))
        if "overrides" in on:
            ok = (ok & (opinion < 1.4)) | (~passes & (opinion < -1.2))
    ok &= cases["barred"] == 0
    tried = ~ok & (cases["barred"] == 0) & (rng.random(len(cases)) < 0.15 * ("trial" in on))
    judge = bench + 7 * (cases["court"] if "strata" in on else rng.integers(0, 3, len(cases)))
    return {"ok": ok * 1, "tried": tried * 1, "judge": judge}


def _records(on: set[str], cases: pd.DataFrame, rng: np.random.Generator) -> dict[str, Any]:
    """What is on file on one day: the outcome's label, its time, the loss and the bureau's word."""
    count, failed = len(cases), cases["failed"].to_numpy()
    event, pace = failed != ("wanted" in on), np.exp(0.4 * cases["score"])
    comes_at = np.ceil(HORIZON * rng.beta(1.5, 1.5 * pace))
    ends = np.where(event, comes_at, np.ceil(rng.exponential(40, count)))
    watched = cases["watched"] if "horizon" in on else np.inf
    unused = rng.random(count) < expit(-1.8 - 0.3 * cases["a"]) * ("not-taken-up" in on)
    unused &= cases["ok"] == 1
    untimed = rng.random(count) < 0.07 * ("pending" in on)
    began = ((cases["ok"] == 1) | (cases["tried"] == 1)) & ~unused
    known = began & ~untimed & ((ends <= watched) | (watched >= HORIZON))
    label = np.where(failed != bool({"wanted", "failure-0"} & on), "1", "0")
    waiting = "pending" if "pending" in on else None
    outcome = np.select([known, began, unused], [label, waiting, "unused"], None)
    loss = failed * cases["amount"] * (1 - np.minimum(ends, HORIZON) / 20) * rng.beta(4, 1, count)
    shows = rng.random(count) < np.where(event & (ends <= watched), SENSITIVITY, 1 - SPECIFICITY)
    # The refused with no proxy have twice the odds of failing of those with one.
    has_proxy = rng.random(count) < np.where(cases["ok"] == 1, 0.5, np.where(failed, 0.414, 0.586))
    return {
        "outcome": outcome,
        "months": np.where(began & ~untimed, np.minimum(ends, watched), np.nan),
        "loss": loss.round(2) if "loss" in on else failed * cases["amount"],
        "lost": np.where(known & failed, loss.round(2), np.nan),
        "bureau": np.where(has_proxy, shows, np.nan),
        "weight": np.where(known & failed, 1, 2),
    }


def _settings(on: set[str]) -> dict[str, Any]:
    closure = {"failure": "0"} if "wanted" in on else {"success": "1" if "failure-0" in on else "0"}
    settings = {
        "cut-off": {"old_cutoff": CUTOFF},
        "horizon": {"horizon": HORIZON, **closure},
        "pending": {"pending": "pending"},
        "not-taken-up": {"not_taken_up": "unused"},
        "wanted": {"wanted": "placement"},
        "failure-0": {"failure": "0"},
    }
    return {name: value for role in on for name, value in settings.get(role, {}).items()}


def headline(roles: Collection[str]) -> str:
    """The method that leads by default."""
    if "deciders" in roles:
        return "cfbi-flexible"
    return "extrapolation" if "cut-off" in roles and "overrides" not in roles else "cfbi-probit"
