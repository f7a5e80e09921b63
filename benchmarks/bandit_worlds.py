"""Classification sets as bandit logs: the action is a label, and the reward is 1 if it is right.

The sets are scikit-learn's digits, breast cancer, wine and iris, Taiwan (Yeh 2009, CC BY 4.0), and
a simulated one. The policies are trained on rows that are kept out of the log.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# Rows that train the policies, and rows in the log. The rest only add to the truth.
SIZES = {
    "digits": (300, 1497),
    "breast_cancer": (70, 499),
    "wine": (28, 150),
    "iris": (20, 130),
    "taiwan": (1000, 1500),
    "simulated": (300, 1200),
}
LOGGERS = ("good", "poor")


@dataclass(frozen=True)
class LabelLog:
    """A log, each policy's probabilities by row and action, and its true value.

    ``population`` has the cases on which that is measured, and ``labels`` their right actions.
    """

    contexts: pd.DataFrame
    actions: np.ndarray
    rewards: np.ndarray
    logger: np.ndarray
    policies: dict[str, np.ndarray]
    truth: dict[str, float]
    population: pd.DataFrame
    labels: np.ndarray

    @property
    def propensities(self):
        return self.logger[np.arange(len(self.actions)), self.actions]

    @property
    def log(self):
        return self.contexts.assign(action=self.actions, reward=self.rewards)

    @property
    def target(self):
        return {name: lambda _, own=own: pd.DataFrame(own) for name, own in self.policies.items()}


@cache
def labelled(name, folder):
    """Return a set's features and labels."""
    if name == "taiwan":
        table = pd.read_csv(Path(folder) / "taiwan_credit.csv.gz").drop(
            columns="ID", errors="ignore"
        )
        labels = table.pop("default.payment.next.month").to_numpy()
        return table.to_numpy(float), labels
    if name == "simulated":
        rng = np.random.default_rng(0)
        x, slopes = rng.standard_normal((40_000, 20)), rng.normal(0, 0.5, (2, 20, 8))
        scores = x @ slopes[0] + 2 * np.sin(x @ slopes[1] / 2) + rng.gumbel(size=(len(x), 8))
        return x, scores.argmax(axis=1)
    return getattr(datasets, f"load_{name}")(return_X_y=True)


def label_log(name, logger, seed, folder=None):
    """Log a set under a good logger, or a poor one that is also seldom like the targets.

    The good one follows a logistic regression, and explores three times in ten. The poor one is a
    softmax of random slopes, and explores once in ten.
    """
    features, labels = labelled(name, folder)
    rng, count = np.random.default_rng(seed), labels.max() + 1
    order = rng.permutation(len(labels))
    # One row of each label comes first, so that every policy knows them all.
    firsts = np.unique(labels[order], return_index=True)[1]
    train, rest = np.split(np.r_[order[firsts], np.delete(order, firsts)], SIZES[name][:1])
    x, right = features[rest], np.eye(count)[labels[rest]]

    def choices(model, rows):
        return np.eye(count)[model.fit(features[rows], labels[rows]).predict(x)]

    linear = choices(make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)), train)
    forest = choices(RandomForestClassifier(20, random_state=seed), train)
    policies = {
        "forest": forest,
        "softened": 0.9 * linear + 0.1 / count,
        "uniform": np.full_like(forest, 1 / count),
    }
    scores = StandardScaler().fit_transform(x) @ rng.standard_normal((x.shape[1], count))
    favoured, exploring = (linear, 0.3)
    if logger == "poor":
        favoured, exploring = softmax(2 * scores / scores.std(), axis=1), 0.1
    rows = np.arange(SIZES[name][1])
    chances = (1 - exploring) * favoured[rows] + exploring / count
    actions = (rng.random((len(rows), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return LabelLog(
        pd.DataFrame(x[rows]).add_prefix("x"),
        actions,
        right[rows, actions],
        chances,
        {key: own[rows] for key, own in policies.items()},
        {key: float(np.sum(own * right) / len(x)) for key, own in policies.items()},
        pd.DataFrame(x).add_prefix("x"),
        labels[rest],
    )
