"""Find the kinds of case in which an action was never, or almost never, logged.

Weights cannot show such a gap, as it has no rows, and a smooth regression passes over it.
"""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from selective_eval.core import Floats, Ints, ratio
from selective_eval.kernel.targets import Targets
from selective_eval.ope.features import Features
from selective_eval.ope.folds import MOST_FOR_TREES, in_blocks

# An action is lacking if this many rows of it were due at its usual rate, and under 15% came.
# With fewer, the thin tail of a smooth logging policy is often empty by chance.
_FEWEST_DUE, _RARELY = 20, 0.15
# An action that is less likely than this was almost never logged, and a row cannot make up for it.
_LEAST_CHANCE = 0.07
_FEWEST_IN_A_LEAF, _MOST_LEAVES, _LEAST_BITS = 20, 40, 8


def gap_shares(
    features: Features, targets: Targets, places: Ints, propensities: Floats | None
) -> Floats:
    """Return, for each action, each policy's share of cases where the log lacks that action."""
    if not features.has_action or not features.context_columns:
        return np.zeros((1, len(targets.sizes)))
    classes, kinds = (
        features.action_classes(targets.points[:, -1]),
        _kinds(features, targets.points),
    )
    shape, weights = (kinds.max() + 1, classes.max() + 1), features.sample.weights
    cells = np.ravel_multi_index((kinds[places], classes[places]), shape)

    def total(values: Floats | None) -> Floats:
        return np.bincount(cells, values, np.prod(shape)).reshape(shape).astype(float)

    counts, cases = total(None), total(weights).sum(axis=1, keepdims=True)
    due = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    due /= features.sample.inflation(classes[places].astype(float))  # Clusters share actions.
    # A few rows may stand for the whole kind, if they got the action against the odds.
    stand_for = np.inf if propensities is None else weights / propensities.clip(_LEAST_CHANCE)
    stand_for = np.broadcast_to(stand_for, len(weights))
    reached = ratio(total(stand_for) + np.sqrt(total(stand_for**2)), cases)
    lacking = ((due >= _FEWEST_DUE) & (counts < _RARELY * due)) * np.maximum(1 - reached, 0)
    shares = np.zeros((counts.shape[1], len(targets.sizes)))
    rows = np.flatnonzero(lacking[kinds, classes])
    np.add.at(shares, classes[rows], lacking[kinds, classes][rows, None] * targets.shares[rows])
    return shares


def _kinds(features: Features, points: Floats) -> Ints:
    """Sort contexts into the leaves of a tree of the logged actions.

    Linear scores of each action let it split along a rule that weighs many columns.
    """
    train = features.points[features.sample.representative[:MOST_FOR_TREES]]
    inputs, classes = features.standardised(train[:, :-1]), features.action_classes(train[:, -1])
    centred, marks = inputs - inputs.mean(axis=0), classes[:, None] == np.unique(classes)
    slopes = np.linalg.solve(centred.T @ centred + np.eye(inputs.shape[1]), centred.T @ marks)

    def scored(inputs: Floats) -> Floats:
        return np.c_[inputs, (inputs @ slopes).round(6)]

    tree = DecisionTreeClassifier(
        criterion="entropy",
        min_samples_leaf=_FEWEST_IN_A_LEAF,
        max_leaf_nodes=_MOST_LEAVES,
        min_impurity_decrease=_LEAST_BITS / len(train),
        random_state=0,
    ).fit(scored(inputs), classes)
    blocks = map(features.standardised, in_blocks(points[:, :-1]))
    return np.concatenate([tree.apply(scored(own)) for own in blocks])
