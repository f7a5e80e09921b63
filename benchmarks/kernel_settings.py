"""Calibration in the paper's Settings A and B, and in a lending world with mixed contexts.

python -m benchmarks.kernel_settings
"""

from dataclasses import replace
from itertools import product

import pandas as pd

from benchmarks.kernel_shared import publish, resumable, score_intervals
from benchmarks.kernel_worlds import setting_a, setting_b
from selective_eval.kernel import KernelSettings
from selective_eval.methods.off_policy import OFF_POLICY_METHODS
from selective_eval.ope.choices import choose_methods
from selective_eval.ope.preparing import prepare
from selective_eval.ope.run import estimate
from selective_eval.ope.settings import BanditRoles
from selective_eval.simulate.bandits import lending

WORLDS = {"A": setting_a, "B": setting_b, "lending": lending}
LEVEL, SEEDS = 0.95, 50
CELLS = ["world", "N", "M"]
PAPERS = ("cfmp", "bayes-rcfme", "bayes-cfmp")


def run(name, logged, second, seed):
    """Take the steps of `ope` with its defaults, up to the values."""
    world = WORLDS[name](logged, second, seed)
    propensity = "propensity" if "propensity" in world.log else None
    roles = BanditRoles(
        context=world.context,
        action="action",
        reward="reward",
        outcome="outcome",
        propensity=propensity,
    )
    study = prepare(world.log, world.target, world.outcomes, roles, KernelSettings(), [])
    estimates = {m.name: estimate(study, m, progress=False) for m in choose_methods(study, ())}
    # The paper's intervals leave out the target's sampling error.
    for method in PAPERS:
        kept = {key: part for key, part in estimates[method].sources.items() if key != "target"}
        estimates[f"{method} --no-sampling-error"] = replace(estimates[method], sources=kept)
    if name == "B":
        estimates |= as_in_the_paper(world, roles)
    cell = {"world": name, "N": logged, "M": second, "seed": seed}
    return [
        {**cell, "method": method, "policy": policy, "truth": world.truth[policy]}
        | {"value": value, "lower": lower, "upper": upper}
        for method, estimate in estimates.items()
        for policy, value, lower, upper in zip(
            study.policies, estimate.mean, *estimate.interval(LEVEL), strict=False
        )
    ]


def as_in_the_paper(world, roles):
    """Use zero means and kernels of amplitude 1, and take the target's rows as the population."""
    settings = KernelSettings(centre=False, calibrate=False, sampling_error=False)
    study = prepare(world.log, world.target, world.outcomes, roles, settings, [])
    return {
        f"{name}, paper's settings": estimate(study, OFF_POLICY_METHODS[name], False)
        for name in PAPERS
    }


def paired_scores(runs):
    """Return each method's interval score minus that of bayes-cfmp, with its standard error."""
    by_seed = score_intervals(runs.assign(run=runs["seed"]), [*CELLS, "run", "method"], LEVEL)
    scores = by_seed.pivot(index=[*CELLS, "run"], columns="method", values="score")
    gaps = scores.sub(scores["bayes-cfmp"], axis=0).stack().dropna().groupby([*CELLS, "method"])
    return pd.DataFrame({"score_gap": gaps.mean(), "score_gap_se": gaps.sem()}).reset_index()


def main():
    cells = [*product("AB", (100, 200), (100, 200)), ("lending", 500, 200)]
    jobs = [(*cell, seed) for cell in cells for seed in range(SEEDS)]
    runs = resumable("kernel_settings", jobs, run)
    table = score_intervals(runs, [*CELLS, "method"], LEVEL)
    publish("kernel_settings", table.merge(paired_scores(runs)))


if __name__ == "__main__":
    main()
