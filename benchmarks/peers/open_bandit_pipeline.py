"""Open Bandit Pipeline's estimators on the logs that `benchmarks.kernel_labels` saved.

PEER_PYTHON benchmarks/peers/open_bandit_pipeline.py FOLDER

It needs an environment of its own, as obp 0.5.7 pins old libraries: Python 3.9, and
`pip install obp==0.5.7 'matplotlib<3.9'`.
"""

import json
import sys
from pathlib import Path

import numpy as np
from obp import ope
from sklearn.ensemble import HistGradientBoostingClassifier

THRESHOLDS = [1.0, 3.0, 10.0, 30.0, 100.0, 1000.0, 10_000.0, np.inf]


def estimators():
    """The tuned ones keep what they chose, so each policy needs fresh ones."""
    return {
        "obp snips": ope.SelfNormalizedInverseProbabilityWeighting(),
        "obp dr": ope.DoublyRobust(),
        "obp self-normalised dr": ope.SelfNormalizedDoublyRobust(),
        "obp switch-dr": ope.SwitchDoublyRobustTuning(lambdas=THRESHOLDS.copy()),
        "obp shrinkage dr": ope.DoublyRobustWithShrinkageTuning(lambdas=THRESHOLDS.copy()),
    }


def run(log):
    boosted = HistGradientBoostingClassifier(max_iter=60, min_samples_leaf=10, random_state=0)
    model = ope.RegressionModel(boosted, n_actions=log["policies"].shape[2])
    known = {"reward": log["rewards"], "action": log["actions"]}
    predicted = model.fit_predict(log["contexts"], **known, n_folds=5, random_state=0)
    for propensities in ("true", "estimated"):
        for policy, chances in zip(log["names"].tolist(), log["policies"]):  # noqa: B905
            data = {**known, "pscore": log[propensities], "action_dist": chances[..., None]}
            data["estimated_rewards_by_reg_model"] = predicted
            for method, estimator in estimators().items():
                value = estimator.estimate_policy_value(**data)
                _, lower, upper = estimator.estimate_interval(
                    **data, alpha=0.1, n_bootstrap_samples=500, random_state=0
                ).values()
                keys = {"propensities": propensities, "policy": policy, "method": method}
                yield {**keys, "value": value, "lower": lower, "upper": upper}


if __name__ == "__main__":
    for path in sorted(Path(sys.argv[1]).glob("*.npz")):
        if not path.with_suffix(".json").exists():
            path.with_suffix(".json").write_text(json.dumps(list(run(dict(np.load(path))))))
