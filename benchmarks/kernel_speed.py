"""Time and peak memory of a whole `ope` call, hyperparameter fitting included.

python -m benchmarks.kernel_speed [ROWS ...]
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

from benchmarks.kernel_shared import publish, resumable, timed
from benchmarks.kernel_worlds import setting_b
from selective_eval import ope
from selective_eval.simulate.bandits import lending

# Each gives a world of some size, and the one policy to value.
WORLDS = {
    "B": (lambda rows: setting_b(rows, 1000, alphas=[1.0]), "1"),
    "lending": (lambda rows: lending(rows, 1000), "plan-if-strained"),
}


def run(rows, name):
    """Propensities are withheld, since estimating them is the slower path."""
    make, policy = WORLDS[name]
    world = make(rows)
    log = world.log.drop(columns="propensity", errors="ignore")
    tables = {"target": world.target[world.target["policy"] == policy], "outcomes": world.outcomes}
    roles = {"context": world.context, "action": "action", "reward": "reward", "outcome": "outcome"}
    result, times = timed(ope, log, **tables, **roles)
    (low_rank,) = (check.details for check in result.checks if check.name == "low-rank")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kilobytes.
    estimate = result.values.iloc[0][["value", "lower", "upper"]]
    cell = {"world": name, "rows": rows}
    return [
        {**cell, **times, "peak_gb": peak, **low_rank, **estimate, "truth": world.truth[policy]}
    ]


def in_own_process(*job):
    """Give each run its own peak."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(run, *job).result()


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[1:]]
    jobs = list(product(sizes or [10_000, 100_000], WORLDS))
    publish("kernel_speed", resumable("kernel_speed", jobs, in_own_process))
