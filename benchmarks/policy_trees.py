"""The true value of the tree that `ope` learns, beside EconML's of the same depth.

    python -m benchmarks.policy_trees DATA_FOLDER PEER_PYTHON [FIRST_SEED]

It writes benchmarks/results/policy_trees.csv. The tree was tuned on seeds below 100.
"""

import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.bandit_worlds import LOGGERS, SIZES, label_log
from benchmarks.kernel_shared import HERE, publish
from selective_eval.kernel import KernelSettings
from selective_eval.ope.preparing import prepare
from selective_eval.ope.settings import BanditRoles
from selective_eval.ope.tree import Subsample, TreeLearner

SEEDS = 3
EXCHANGE = HERE / "runs" / "policy_trees"


def ours(world, path):
    """Learn the tree as `ope` does, and write the log for the peer."""
    roles = BanditRoles(
        context=tuple(world.contexts), action="action", reward="reward", propensity="chance"
    )
    log = world.log.assign(chance=world.propensities)
    study = prepare(log, world.target, None, roles, KernelSettings(), [])
    learner = TreeLearner(study, Subsample.of(study.problem.sample, np.arange(len(log))), 1)
    rows = log.iloc[study.file_rows]
    np.savez(
        path,
        contexts=rows[world.contexts.columns].to_numpy(float),
        actions=rows["action"],
        rewards=rows["reward"],
        scores=learner.scores,
        labels=np.array(learner.labels, int),
        population=world.population.to_numpy(float),
    )
    return learner.without(set()).actions(world.population).astype(int)


def main(folder, python, first=100):
    EXCHANGE.mkdir(parents=True, exist_ok=True)
    runs = {}
    for cell in product(SIZES, LOGGERS, range(int(first), int(first) + SEEDS)):
        world = label_log(*cell, folder)
        runs[cell] = world.labels, ours(world, EXCHANGE / "{}-{}-{}.log.npz".format(*cell))
    subprocess.run([python, HERE / "peers" / "econml_trees.py", EXCHANGE], check=True)
    rows = []
    for cell, (labels, actions) in runs.items():
        every = {"ours": actions, **np.load(EXCHANGE / "{}-{}-{}.peer.npz".format(*cell))}
        values = {name: np.mean(own == labels) for name, own in every.items()}
        rows.append({"set": cell[0], "logger": cell[1]} | values)
    table = pd.DataFrame(rows).groupby(["set", "logger"], sort=False).mean()
    publish("policy_trees", table.reset_index())
    print(table.mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
