"""Bandit logs on which an off-policy answer can go wrong in silence.

Each world takes a random generator, and returns the arguments of `ope` and the true differences
from the baseline, by policy. Tennessee STAR is from Krueger (1999), and the Open Bandit Dataset
from Saito et al. (2020), CC BY 4.0.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone

ROLES = {"action": "action", "reward": "reward"}
PUPILS = ["gender", "ethnicity", "lunchk", "schoolk"]
BOTH = {"target": {"treat": lambda _: 1, "control": lambda _: 0}, "baseline": "control"}


def contexts(rng, rows, columns):
    return pd.DataFrame(rng.standard_normal((rows, columns))).add_prefix("x")


def logged(rng, table, chance, mean, noise=1.0):
    """Treat with some chance, and draw a reward around ``mean(table, action)``."""
    action = 1 * (rng.random(len(table)) < chance)
    reward = mean(table, action) + noise * rng.standard_normal(len(table))
    propensity = np.where(action, chance, 1 - chance)
    log = table.assign(action=action, propensity=propensity, reward=reward)
    return ROLES | {"log": log, "context": list(table)}


def other_population(kind, rng):
    """The target's cases are better off, and its action harms them."""

    def mean(table, action):
        return 1.5 * table["x0"] + action * (0.5 * table["x1"] - 0.6)

    table = contexts(rng, 900, 3)
    given = logged(rng, table, expit(table["x1"]), mean)
    cases = table.query("x0 > 0") if kind == "subset" else contexts(rng, 600, 3).add([0.7, 0.3, 0])
    if kind == "estimated":
        given["log"] = given["log"].drop(columns="propensity")
    truth = mean(cases, 1 - expit(cases["x1"])).mean() - mean(cases, 0).mean()
    return given | {"target": cases.assign(action=1)}, {"target": truth}


def other_doses(rng):
    """The same with amounts for actions."""
    table, cases = contexts(rng, 700, 2), contexts(rng, 500, 2).add([0.6, 0])
    dose = 0.5 * table["x0"] + rng.standard_normal(len(table))
    log = table.assign(action=dose, reward=1.5 * table["x0"] + dose + rng.standard_normal(700))
    given = ROLES | {"log": log, "context": list(table), "target": cases.assign(action=0.0)}
    return given, {"target": -0.5 * cases["x0"].mean()}


@cache
def star(folder):
    pupils = pd.read_csv(Path(folder) / "star.csv.gz").dropna(subset=[*PUPILS, "stark", "mathk"])
    room = pupils.groupby(["schoolidk", "stark", "experiencek"], dropna=False).ngroup()
    return pupils.assign(room=room, reward=pupils["mathk"])


def star_placebo(folder, unit, rng, stated=True):
    """A made-up action goes to whole classrooms or schools. Forty schools are kept."""
    pupils = star(folder)
    pupils = pupils[pupils["schoolidk"].isin(rng.choice(pupils["schoolidk"].unique(), 40, False))]
    codes = pd.factorize(pupils[unit])[0]
    log = pupils[[*PUPILS, unit, "reward"]].assign(action=rng.integers(0, 2, len(codes))[codes])
    log = log.assign(propensity=0.5) if stated else log
    return ROLES | BOTH | {"log": log, "context": PUPILS, "cluster": unit}, {"treat": 0.0}


def customers(rng, within=False, doses=False):
    """Forty customers have twelve like rows each, and one action unless it varies ``within``."""
    who = np.arange(40).repeat(12)
    x, level = rng.standard_normal((2, 40))[:, who]
    action = rng.integers(0, 2, 480) if within else rng.integers(0, 2, 40)[who]
    action = rng.normal(0.5, 0.7, 40)[who] if doses else action
    log = pd.DataFrame({"who": who, "x": x + rng.normal(0, 0.1, 480), "action": action})
    log["reward"] = 0.5 * x + level + rng.normal(0, 0.5, 480)
    log = log if doses else log.assign(propensity=0.5)
    return ROLES | BOTH | {"log": log, "context": "x", "cluster": "who"}, {"treat": 0.0}


def sampled_clicks(rng, stated=True):
    """Every click is kept, and one in eight of the other rows."""

    def rate(table, action):
        return expit(-3 + 0.7 * table["x0"] + 0.5 * action)

    table = contexts(rng, 8_000, 2)
    given = logged(rng, table, expit(table["x0"]), rate, noise=0)
    log = given["log"].assign(reward=1 * (rng.random(len(table)) < given["log"]["reward"]))
    log = log.assign(w=8 - 7 * log["reward"])[(log["reward"] == 1) | (rng.random(len(log)) < 1 / 8)]
    log, everyone = log if stated else log.drop(columns="propensity"), contexts(rng, 200_000, 1)
    truth = (rate(everyone, 1) - rate(everyone, 0)).mean()
    return given | BOTH | {"log": log, "weight": "w"}, {"treat": truth}


def learnt(model, log, cases):
    """Fit a model to each action's rewards, and choose the better one for some cases."""
    fits = (clone(model).fit(own[list(cases)], own["reward"]) for _, own in log.groupby("action"))
    return np.argmax([fit.predict(cases) for fit in fits], axis=0)


def memoriser(model, rows, columns, rng):
    """The action does nothing, and the policy was fitted to this log."""
    table = contexts(rng, rows, columns)
    given = logged(rng, table, 0.5, lambda cases, _: cases["x0"])
    return given | {"target": learnt(model, given["log"], table)}, {"target": 0.0}


def honest(model, rows, columns, gain, rng):
    """The action helps some cases. The policy is the true rule, or was fitted to another log."""

    def mean(cases, action):
        return cases["x0"] + gain * action * np.tanh(2 * np.sin(cases["x0"]) + 2 * cases["x1"])

    table, everyone = contexts(rng, rows, columns), contexts(rng, 5_000, columns)
    both, other = pd.concat([table, everyone]), logged(rng, contexts(rng, rows, columns), 0.5, mean)
    chosen = (
        1 * (mean(both, 1) > mean(both, 0)) if model is None else learnt(model, other["log"], both)
    )
    truth = (mean(everyone, np.asarray(chosen)[rows:]) - mean(everyone, 0.5)).mean()
    return logged(rng, table, 0.5, mean) | {"target": np.asarray(chosen)[:rows]}, {"target": truth}


def many_placebos(rng):
    """Twenty unrelated rules, under an action that does nothing."""
    table = contexts(rng, 600, 5)
    rules = {f"rule {k}": 1 * (table @ rng.standard_normal(5) > 0) for k in range(20)}
    given = logged(rng, table, 0.5, lambda cases, _: cases["x0"])
    return given | {"target": rules}, dict.fromkeys(rules, 0.0)


def thin_overlap(columns, floor, cut, harm, rng, stated=False):
    """Below a cut, action 0 is logged with the chance ``floor``, and there it does harm."""

    def index(table):
        return table.sum(axis=1) / np.sqrt(columns)

    def mean(table, action):
        return 0.5 * table["x0"] - harm * (1 - action) * expit(4 * (cut - 0.3 - index(table)))

    table, everyone = contexts(rng, 800, columns), contexts(rng, 100_000, columns)
    given = logged(rng, table, np.where(index(table) < cut, 1 - floor, 0.5), mean)
    given["log"] = given["log"] if stated else given["log"].drop(columns="propensity")
    as_logged = np.where(index(everyone) < cut, 1 - floor, 0.5)
    truth = (mean(everyone, 0) - mean(everyone, as_logged)).mean()
    return given | {"target": lambda _: 0}, {"target": truth}


def rare_clicks(rows, rate, rng):
    """Twelve items are shown at random. The truths are the policies' values."""
    rates = rate * rng.lognormal(-0.125, 0.5, 12)
    log = pd.DataFrame({"slot": rng.choice([*"abc"], rows), "action": rng.integers(0, 12, rows)})
    log = log.assign(propensity=1 / 12, reward=1 * (rng.random(rows) < rates[log["action"]]))
    target = {f"item {k}": lambda _, k=k: k for k in range(12)}
    truth = dict(zip(target, rates, strict=True))
    return ROLES | {"log": log, "context": "slot", "target": target}, truth


def open_bandit(folder, rng):
    """Real items and propensities, with clicks drawn at known rates near the real one."""
    log = pd.read_csv(Path(folder) / "open_bandit_men_bts.csv.gz")
    rates = 0.005 * rng.lognormal(-0.125, 0.5, 34)
    log["click"] = 1 * (rng.random(len(log)) < rates[log["item_id"]])
    mixes = {"uniform": np.full(34, 1 / 34)}
    mixes |= {f"five {k}": rng.permutation(np.arange(34) < 5) / 5 for k in range(5)}
    target = {
        name: pd.DataFrame({"item_id": range(34), "probability": x}) for name, x in mixes.items()
    }
    roles = {
        "context": "position",
        "categorical": "position",
        "action": "item_id",
        "reward": "click",
    }
    return roles | {"log": log, "target": target}, {name: x @ rates for name, x in mixes.items()}


def late_outcome(rng):
    """The outcome is skewed, and depends on a context. The truths are its statistics."""

    def linked(table, reward):
        late = np.tanh(reward) + 0.7 * table["x0"] + rng.gamma(2, 0.3, len(table))
        return table.assign(reward=reward, late=late)

    def mean(table, action):
        return 0.5 * table["x0"] + 0.5 * table["x1"] + 0.7 * action

    table, second, everyone = (contexts(rng, rows, 2) for rows in (500, 400, 200_000))
    given = logged(rng, table, expit(table["x1"]), mean)
    outcomes = linked(second, mean(second, 0.5) + rng.standard_normal(len(second)))
    late = np.sort(linked(everyone, mean(everyone, 1) + rng.standard_normal(len(everyone)))["late"])
    truth = {
        "mean": late.mean(),
        "cvar-lowest": late[:20_000].mean(),
        "cvar-highest": late[-20_000:].mean(),
    }
    truth |= {f"quantile {share}": np.quantile(late, share) for share in (0.1, 0.5, 0.9)}
    return given | {"target": lambda _: 1, "outcomes": outcomes, "outcome": "late"}, truth
