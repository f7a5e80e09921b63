"""A second model of the reward beside the kernel's, cross-fitted: forests, or the user's own."""

from collections.abc import Callable, Mapping

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor

from selective_eval.core import Floats, Ints
from selective_eval.kernel.debiased import Predictions
from selective_eval.kernel.targets import Targets
from selective_eval.ope.features import Features
from selective_eval.ope.folds import MOST_FOR_TREES, TREES, in_blocks
from selective_eval.ope.own_models import OwnModel

Predictor = Callable[[Floats], Floats]


def fold_predictors(
    features: Features, rewards: Floats, model: OwnModel | None
) -> dict[int, Predictor]:
    """By fold, the user's ``model`` or a forest for each discrete action, fitted to the others."""
    return {
        int(features.sample.fold[held_out[0]]): model.reward_predictor(rewards, train)
        if model
        else forests(features, rewards, train[:MOST_FOR_TREES])
        for train, held_out in features.sample.folds()
    }


def predict_rewards(
    features: Features, predictors: Mapping[int, Predictor], targets: Targets
) -> Predictions:
    """Predict each logged row and each target point by the models that did not see it."""
    places = targets.places(features.points)
    splits = [(own, np.flatnonzero(features.sample.fold == k)) for k, own in predictors.items()]
    # A target point is predicted by the models that held out the rows of its context.
    size = targets.contexts.max() + 1
    counts = np.array(
        [np.bincount(targets.contexts[places[own]], minlength=size) for _, own in splits]
    )
    counts[:, ~counts.any(axis=0)] = 1
    found = Predictions(np.zeros(len(places)), np.zeros(len(targets.points)))
    for (predict, held_out), shares in zip(splits, counts / counts.sum(axis=0), strict=True):
        wanted, values = np.flatnonzero(shares[targets.contexts]), np.zeros(len(targets.points))
        for rows in in_blocks(wanted):
            values[rows] = predict(targets.points[rows])
        found.logged[held_out] = values[places[held_out]]
        found.targets[:] += shares[targets.contexts] * values
    return found


def forests(features: Features, rewards: Floats, train: Ints, trees: int = TREES) -> Predictor:
    """Fit a forest for each action to some rows."""
    points, centre, unit = features.points[train], rewards.mean(), rewards.std()
    inputs, scaled = features.standardised(points), ((rewards[train] - centre) / unit).round(6)
    forest = ExtraTreesRegressor(
        trees, max_features=0.5, min_samples_leaf=1 + len(train) // 2000, random_state=0
    )
    groups = features.common_or_other(points[:, -1])
    fitted = {g: clone(forest).fit(inputs[groups == g], scaled[groups == g]) for g in set(groups)}

    def predict(points: Floats) -> Floats:
        groups, values = features.common_or_other(points[:, -1]), np.zeros(len(points))
        for group in fitted.keys() & set(groups):
            rows = groups == group
            values[rows] = fitted[group].predict(features.standardised(points[rows]))
        return centre + unit * values

    return predict
