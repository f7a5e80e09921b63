"""Logged bandit data with known policy values.

``python -m selective_eval.simulate.bandits FOLDER`` writes the lending example as three files.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from selective_eval.core import Floats
from selective_eval.core.outputs import write_csv

OFFERS = ("none", "reminder", "payment-plan")
_LENDING_CONTEXT = ("income", "utilisation", "tenure", "region", "channel", "homeowner")


@dataclass(frozen=True)
class Bandit:
    """A log, target policies, a second data set, and each policy's true mean outcome."""

    log: pd.DataFrame
    target: pd.DataFrame
    outcomes: pd.DataFrame
    context: tuple[str, ...]
    truth: Mapping[str, float]


def lending(logged: int, second: int, seed: int = 0) -> Bandit:
    """Simulate offers to borrowers in arrears, with three numeric and three categorical contexts.

    The reward is an early repayment score, and the outcome the share of the debt recovered. The
    logging policy depends on the context, and payment plans make the reward noisier.
    """
    rng = np.random.default_rng(seed)
    people = _borrowers(rng, logged)
    strain = people["utilisation"].to_numpy() - 0.5
    chances = softmax(np.c_[0 * strain, 0.3 + strain, 3 * strain - 0.3], axis=1)
    offer = (rng.random((logged, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    rows = np.arange(logged)
    log = people.assign(
        action=np.array(OFFERS)[offer],
        reward=_repayments(rng, people)[rows, offer].round(3),
        propensity=chances[rows, offer].round(4),
    )
    listed = [
        people.assign(policy=name, action=action, probability=table[:, column])
        for name, table in _lending_policies(people).items()
        for column, action in enumerate(OFFERS)
    ]
    target = pd.concat(listed).query("probability > 0").reset_index(drop=True)
    reward = rng.normal(0.3, 1.5, second).round(3)
    recovered = (_recovery(reward) + rng.normal(0, 0.1, second)).round(3)
    outcomes = pd.DataFrame({"reward": reward, "outcome": recovered})
    return Bandit(log, target, outcomes, _LENDING_CONTEXT, _lending_truth())


def _borrowers(rng: np.random.Generator, size: int) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "income": rng.lognormal(10.5, 0.4, size).round(-2),
            "utilisation": rng.beta(2, 2, size).round(3),
            "tenure": rng.integers(0, 20, size),
            "region": rng.choice(["north", "south", "east", "west"], size),
            "channel": rng.choice(["branch", "online", "broker"], size, p=[0.3, 0.5, 0.2]),
            "homeowner": rng.choice(["yes", "no"], size),
        }
    )


def _repayments(rng: np.random.Generator, people: pd.DataFrame) -> Floats:
    """Draw each borrower's reward under every offer."""
    strain = people["utilisation"].to_numpy() - 0.5
    base = np.log(people["income"]) - 10.5 - 2 * strain + 0.3 * np.sin(people["tenure"] / 4)
    base += 0.3 * (people["homeowner"] == "yes") - 0.3 * (people["region"] == "south")
    reminder = 0.1 + 0.4 * (people["channel"] == "online")
    means = np.c_[base, base + reminder, base + 0.2 + np.tanh(4 * strain)]
    return means + rng.normal(0, [0.5, 0.5, 1.0], means.shape)


def _recovery(reward: Floats) -> Floats:
    return 0.5 + 0.35 * np.tanh(reward)


def _lending_policies(people: pd.DataFrame) -> dict[str, Floats]:
    always = np.eye(len(OFFERS))
    return {
        "no-offer": always[np.zeros(len(people), int)],
        "plan-if-strained": always[np.where(people["utilisation"] > 0.55, 2, 1)],
        "coin-toss": np.tile([0.0, 0.5, 0.5], (len(people), 1)),
    }


@cache
def _lending_truth() -> dict[str, float]:
    """Average over 400,000 borrowers, which leaves a standard error of about 0.0003."""
    rng = np.random.default_rng(2**31)
    people = _borrowers(rng, 400_000)
    recovered = _recovery(_repayments(rng, people))
    policies = _lending_policies(people).items()
    return {name: float(np.sum(table * recovered) / len(people)) for name, table in policies}


if __name__ == "__main__":
    example = lending(500, 300)
    for part in ("log", "target", "outcomes"):
        write_csv(Path(sys.argv[1]) / f"bandit_{part}.csv", getattr(example, part))
