"""False alarms and power of the distribution test, and coverage of the reward's statistics.

python -m benchmarks.kernel_rewards
"""

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm

from benchmarks.kernel_shared import publish, resumable, score_intervals
from selective_eval import ope
from selective_eval.kernel import KernelSettings

ROLES = {"context": "x", "action": "action", "reward": "reward", "draws": 1}
ALWAYS = {"treat": lambda _: 1, "control": lambda _: 0}
# Each gives rewards from the context, the action and standard normal noise; then its seeds.
WORLDS = {
    "no effect": (lambda x, a, e: x + e, 200),
    "no effect, skewed": (lambda x, a, e: np.exp((x + e) / 2), 200),
    "no effect, binary": (lambda x, a, e: 1.0 * (x + e > 1), 200),
    "same distribution, opposite slopes": (lambda x, a, e: (2 * a - 1) * x + e, 200),
    "mean shifted by 0.5": (lambda x, a, e: x + 0.5 * a + e, 100),
    "same mean, noise doubled": (lambda x, a, e: x + (1 + a) * e, 100),
}


def compare(world, seed, rows=200):
    """Treatment is likelier at high x, so the logged arms differ even with no effect."""
    rng = np.random.default_rng(seed)
    x, noise = rng.standard_normal((2, rows))
    action = (rng.random(rows) < expit(x)).astype(int)
    log = pd.DataFrame({"x": x, "action": action, "reward": WORLDS[world][0](x, action, noise)})
    asked = {"baseline": "control", "thresholds": [1.0], "methods": "bayes-dr"}
    result = ope(log, **ROLES, target=ALWAYS, **asked)
    tables = result.statistics.assign(of="treated"), result.effects.assign(of="effect")
    statistics = pd.concat(tables).query("policy == 'treat'").to_dict("records")
    tail = result.comparisons["tail_probability"][0]
    return [{"world": world, "seed": seed, "tail": tail, **row} for row in statistics]


def with_truth(runs):
    """Where the noise is doubled, the reward is normal, with variance 5 if treated and 2 if not."""
    rows = runs[runs["world"] == "same mean, noise doubled"].fillna({"at": 0})

    def of_normal(sd):
        cvar = sd * norm.pdf(norm.ppf(0.1)) / 0.1
        known = {"mean": 0, "probability-above": norm.sf(1 / sd)}
        truth = rows["statistic"].map(known | {"cvar-lowest": -cvar, "cvar-highest": cvar})
        return truth.fillna(sd * rows["at"].map(norm.ppf))

    return rows.assign(truth=of_normal(5**0.5) - (rows["of"] == "effect") * of_normal(2**0.5))


def favoured_actions(seed, rows=600, actions=20):
    """Value the uniform policy from a log that favours actions with high click rates."""
    rng = np.random.default_rng(seed)
    rates = expit(rng.normal(-2.2, 0.5, actions))
    chances = rates**3 * rng.lognormal(0, 0.3, actions)
    chances = 0.85 * chances / chances.sum() + 0.15 / actions
    action = rng.choice(actions, rows, p=chances)
    log = pd.DataFrame({"x": rng.standard_normal(rows), "action": action})
    log = log.assign(reward=1.0 * (rng.random(rows) < rates[action]), propensity=chances[action])
    uniform = pd.DataFrame({"action": range(actions), "probability": 1 / actions})
    roles = {**ROLES, "context": (), "target": uniform}
    pooled = ope(
        log, **roles, methods="bayes-cfme", settings=KernelSettings(action_correlation=0.5)
    )
    values = [ope(log, **roles).values, pooled.values.assign(method="bayes-cfme, no trend")]
    return pd.concat(values).assign(seed=seed, truth=rates.mean()).to_dict("records")


def main():
    jobs = [(world, seed) for world, (_, seeds) in WORLDS.items() for seed in range(seeds)]
    runs = resumable("kernel_comparisons", jobs, compare)
    tails = runs.drop_duplicates(["world", "seed"]).groupby("world", sort=False)["tail"]
    rates = tails.agg(
        seeds="size",
        flagged_at_10=lambda t: np.mean(t < 0.1),
        flagged_at_5=lambda t: np.mean(t < 0.05),
    )
    publish("kernel_comparisons", rates.reset_index())
    publish("kernel_statistics", score_intervals(with_truth(runs), ["of", "statistic", "at"], 0.9))
    favoured = resumable("kernel_favoured", [(seed,) for seed in range(50)], favoured_actions)
    publish("kernel_favoured", score_intervals(favoured, ["method"], 0.9))


if __name__ == "__main__":
    main()
