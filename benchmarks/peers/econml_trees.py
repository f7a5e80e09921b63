"""EconML's policy trees of depth 2, on the logs that `benchmarks.policy_trees` wrote.

Run by that benchmark, under a Python that has EconML.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from econml.policy import DRPolicyTree, PolicyTree

warnings.simplefilter("ignore")
for path in Path(sys.argv[1]).glob("*.log.npz"):
    if (out := Path(str(path).replace(".log.", ".peer."))).exists():
        continue
    log, found = np.load(path), {}
    for honest in (True, False):
        options = {"max_depth": 2, "honest": honest, "random_state": 0}
        tree = PolicyTree(**options).fit(log["contexts"], log["scores"])
        found[f"PolicyTree on our scores, honest={honest}"] = log["labels"][
            tree.predict(log["population"])
        ]
    tree = DRPolicyTree(max_depth=2, random_state=0)
    tree.fit(log["rewards"], log["actions"], X=log["contexts"])
    found["DRPolicyTree"] = np.unique(log["actions"])[tree.predict(log["population"])]
    np.savez(out, **found)
