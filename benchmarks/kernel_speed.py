"""Time and peak memory of a whole `ope` call, hyperparameter fitting included.

python -m benchmarks.kernel_speed [ROWS ...]
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import pandas as pd

from benchmarks.kernel_shared import publish, timed
from benchmarks.kernel_worlds import setting_b
from selective_eval import ope


def run(rows):
    world = setting_b(rows, 1000, alphas=[1.0])
    roles = {"context": "u", "action": "action", "reward": "reward", "outcome": "outcome"}
    result, times = timed(ope, world.log, target=world.target, outcomes=world.outcomes, **roles)
    (low_rank,) = (check.details for check in result.checks if check.name == "low-rank")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kilobytes.
    estimate = result.values.iloc[0][["value", "lower", "upper"]]
    return {
        "rows": rows,
        **times,
        "peak_gb": peak,
        **low_rank,
        **estimate,
        "truth": world.truth["1"],
    }


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[1:]] or [10_000, 100_000]
    # A fresh process for each size, so that each has its own peak.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        publish("kernel_speed", pd.DataFrame(pool.map(run, sizes)))
