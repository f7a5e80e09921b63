"""Find the regions of the contexts in which an action was never, or almost never, logged.

Weights cannot show such a gap, as it has no rows, and a smooth regression passes over it.
"""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from selective_eval.core import Floats, Ints, ratio
from selective_eval.kernel.targets import Targets
from selective_eval.ope.features import Features
from selective_eval.ope.folds import MOST_FOR_TREES, in_blocks

# A leaf lacks an action if its overall rate predicts this many rows, and under this share of them
# were logged. With fewer, the thin tail of a smooth logging policy is often empty by chance.
_FEWEST_EXPECTED = 20
_MOST_OBSERVED_SHARE = 0.15
# Propensities are floored here, so that one row with a huge weight cannot fill a gap.
_PROPENSITY_FLOOR = 0.07
_FEWEST_IN_A_LEAF, _MOST_LEAVES, _LEAST_BITS = 20, 40, 8


def gap_shares(
    features: Features, targets: Targets, places: Ints, propensities: Floats | None
) -> Floats:
    """Return, for each action, each policy's share of cases where the log lacks that action."""
    if not features.has_action or not features.context_columns:
        return np.zeros((1, len(targets.sizes)))
    classes = features.action_classes(targets.points[:, -1])
    leaves = _leaves(features, targets.points)
    shape, weights = (leaves.max() + 1, classes.max() + 1), features.sample.weights
    cells = np.ravel_multi_index((leaves[places], classes[places]), shape)

    def total(values: Floats | None) -> Floats:
        return np.bincount(cells, values, np.prod(shape)).reshape(shape).astype(float)

    counts, cases = total(None), total(weights).sum(axis=1, keepdims=True)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    expected /= features.sample.inflation(classes[places].astype(float))  # Clusters share actions.
    # A few rows with low propensities can represent the whole leaf.
    inverse_weights = (
        np.inf if propensities is None else weights / propensities.clip(_PROPENSITY_FLOOR)
    )
    inverse_weights = np.broadcast_to(inverse_weights, len(weights))
    represented = ratio(total(inverse_weights) + np.sqrt(total(inverse_weights**2)), cases)
    lacking = (
        (expected >= _FEWEST_EXPECTED) & (counts < _MOST_OBSERVED_SHARE * expected)
    ) * np.maximum(1 - represented, 0)
    shares = np.zeros((counts.shape[1], len(targets.sizes)))
    rows = np.flatnonzero(lacking[leaves, classes])
    np.add.at(shares, classes[rows], lacking[leaves, classes][rows, None] * targets.shares[rows])
    return shares


def _leaves(features: Features, points: Floats) -> Ints:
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
