"""The headline where no propensity can weight the log, and its bounds under hidden confounding.

python -m benchmarks.kernel_balancing
"""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.bandit_worlds import label_log
from benchmarks.kernel_shared import publish, resumable, score_intervals
from selective_eval import ope

ROWS, COLUMNS, SEEDS = 700, 15, 30
SLOPES = np.full(COLUMNS, COLUMNS**-0.5)


def table(contexts):
    return pd.DataFrame(contexts).add_prefix("x")


def from_contexts(x):
    return 1.5 * np.tanh(x @ SLOPES) + 0.5 * np.sin(2 * x[:, 0]) + 0.3 * np.abs(x[:, 1])


def continuous_actions(seed):
    """The dose follows the contexts, and the targets are rules of them."""
    rng = np.random.default_rng(seed)
    x, everyone = rng.standard_normal((ROWS, COLUMNS)), rng.standard_normal((200_000, COLUMNS))

    def mean(x, dose):
        return from_contexts(x) + np.sin(dose) + 0.3 * dose * x[:, 2]

    rules = {
        "high": lambda x: np.ones(len(x)),
        "reversed": lambda x: -0.5 * x @ SLOPES,
        "tailored": lambda x: 0.5 * x[:, 2] - 0.5,
    }
    dose = 0.7 * x @ SLOPES + rng.standard_normal(ROWS)
    log = table(x).assign(action=dose, reward=mean(x, dose) + rng.standard_normal(ROWS))
    target = {name: table(x).assign(action=rule(x)) for name, rule in rules.items()}
    truth = {name: mean(everyone, rule(everyone)).mean() for name, rule in rules.items()}
    return log, {"target": target, "action": "action"}, truth


def another_population(seed):
    """The untreated are the log, and three groups of treated cases differ from them."""
    rng = np.random.default_rng(seed)
    x, everyone = rng.standard_normal((ROWS, COLUMNS)), rng.standard_normal((200_000, COLUMNS))
    log = table(x).assign(reward=from_contexts(x) + rng.standard_normal(ROWS))
    shifts = {f"{size:g}": size * SLOPES for size in (-0.8, 0.5, 1.0)}
    target = {name: table(rng.standard_normal(x.shape) + own) for name, own in shifts.items()}
    truth = {name: from_contexts(everyone + own).mean() for name, own in shifts.items()}
    return log, {"target": target}, truth


def new_contexts(seed):
    """The simulated classification log, with the targets given only at 400 other contexts."""
    world = label_log("simulated", "good", seed)
    log, others = world.log.assign(propensity=world.propensities)[:-400], world.contexts[-400:]
    target = {
        name: pd.concat(
            others.assign(action=action, probability=column)
            for action, column in enumerate(own[-400:].T)
        )
        for name, own in world.policies.items()
    }
    return log, {"target": target, "action": "action"}, world.truth


WORLDS = {own.__name__: own for own in (continuous_actions, another_population, new_contexts)}


def run(name, seed):
    log, given, truth = WORLDS[name](seed)
    roles = {"context": [own for own in log if own.startswith("x")], "reward": "reward"}
    values = ope(log, **roles, **given, methods=["bayes-dr", "bayes-cfme"], draws=1).values
    cell = {"world": name.replace("_", " "), "seed": seed}
    return values.assign(**cell, truth=values["policy"].map(truth)).to_dict("records")


def hidden(kind, seed):
    """Treatment does nothing, but a hidden sign triples or thirds its odds and moves the reward."""
    rng = np.random.default_rng(seed)
    x, noise, sign = *rng.standard_normal((2, ROWS)), rng.choice([-1, 1], ROWS)
    reward = x + sign + 0.3 * noise
    log = pd.DataFrame({"x": x, "action": 1 * (rng.random(ROWS) < expit(np.log(3) * sign))})
    log["reward"] = 1 * (reward > 0) if kind == "binary" else reward
    target = {"treat": lambda _: 1, "control": lambda _: 0}
    roles = {"context": "x", "action": "action", "reward": "reward", "baseline": "control"}
    bounds = ope(log, **roles, target=target, methods="bayes-dr", draws=1).sensitivity
    return bounds.assign(reward=kind, covers=bounds["lower"] <= 0).to_dict("records")


def main():
    runs = resumable("kernel_balancing", product(WORLDS, range(SEEDS)), run)
    publish("kernel_balancing", score_intervals(runs, ["world", "method"], 0.9))
    runs = resumable("kernel_hidden", product(["continuous", "binary"], range(SEEDS)), hidden)
    means = runs.groupby(["reward", "odds_ratio"])[["lowest", "highest", "covers"]].mean()
    publish("kernel_hidden", means.reset_index())


if __name__ == "__main__":
    main()
