"""Accuracy and speed of `evaluate --method kernel` on the refused cases' failure rate.

python -m benchmarks.kernel_refused
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.kernel_shared import publish, resumable, timed
from selective_eval.kernel.refused import fit_refused

# Cases, features, the failure model's intercept, the decision's noise, and the hidden weight.
WORLDS = {
    "overlap": (300, 1, -0.5, 1.5, 0.0),
    "overlap, 10 features": (1500, 10, -0.5, 1.5, 0.0),
    "rare failures, 10 features": (1500, 10, -4.5, 1.5, 0.0),
    "strict cut-off": (300, 1, -0.5, 0.0, 0.0),
    "strict cut-off, rare failures": (1500, 3, -4.5, 0.0, 0.0),
    "hidden information": (300, 1, -0.5, 0.3, 1.0),
}


def run(cases, columns, intercept, noise, hidden, seed):
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((cases, columns))
    risk = features[:, :3].sum(axis=1) / np.sqrt(min(columns, 3))
    unseen = rng.standard_normal(cases)
    failed = rng.random(cases) < expit(intercept + 1.5 * risk + unseen)
    accepted = risk + hidden * unseen + noise * rng.standard_normal(cases) < 0
    posterior = fit_refused(features, accepted, failed & accepted, np.ones(cases))
    stream = posterior.failure_probabilities(features[~accepted], np.arange(400), seed)
    rates = np.concatenate([(rng.random(block.shape) < block).mean(axis=1) for block in stream])
    lower, upper = np.quantile(rates, [0.05, 0.95])
    truth = failed[~accepted].mean()
    checks = {check.name: check.status != "pass" for check in posterior.checks()}
    covered = lower <= truth <= upper
    bias = rates.mean() - truth
    return {"truth": truth, "bias": bias, "coverage": covered, "width": upper - lower, **checks}


def main():
    runs = resumable(
        "kernel_refused",
        [(world, seed) for world in WORLDS for seed in range(50)],
        lambda world, seed: [{"world": world, **run(*WORLDS[world], seed)}],
    )
    publish("kernel_refused", runs.groupby("world", sort=False).mean().reset_index())
    speeds = [
        {"cases": cases, "features": columns, **timed(run, cases, columns, -0.5, 1.5, 0.0, 0)[1]}
        for cases, columns in [(5000, 10), (60_000, 60)]
    ]
    publish("kernel_refused_speed", pd.DataFrame(speeds))


if __name__ == "__main__":
    main()
