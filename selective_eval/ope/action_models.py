"""Cross-fitted models of who gets which action: the logger's propensities, and a target's."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier

from selective_eval.core import Floats, Ints
from selective_eval.kernel.pivots import spread_sample
from selective_eval.ope.exploring import ExploringLogit
from selective_eval.ope.features import Features
from selective_eval.ope.folds import FOLDS, MOST_FOR_TREES, TREES, explained, folds, in_blocks

_MOST_FOR_SLOPES = 40_000
# Policies often take a model's best action, and sometimes explore. High powers imitate the first.
_POWERS = (1, 3, 9)


def estimate_propensities(features: Features, model: Any) -> Floats:
    """Return each logged action's held-out probability, by ``model`` or by a mixture of ours."""
    contexts, actions = features.points[:, :-1], features.points[:, -1].astype(int)
    if model is None:
        chances = _action_chances(features, features.points, len(actions))
    else:
        chances = _own_chances(model, features, contexts, actions)
    return _floored(chances, actions)


def target_masses(features: Features, cases: Floats) -> Floats:
    """Say how much of a target each logged row stands for.

    That is the density ratio of the contexts, times the target's chance of the row's action. Both
    are learnt from ``cases``, a sample of the target's points.
    """
    both, count = np.vstack([cases, features.points]), len(cases)
    is_logged = 1 * (np.arange(len(both)) >= count)
    logged = _floored(_chances(features, both[:, :-1], is_logged, len(both)), is_logged)[count:]
    shift = (1 - logged) / logged * len(logged) / count
    return shift * _action_chances(features, both, count)[count:]


def _floored(chances: Floats, labels: Ints) -> Floats:
    """Mix in a little of each label's frequency, so that no surprise takes all the weight."""
    share = 0.5 / np.sqrt(len(labels))
    return (1 - share) * chances + share * np.bincount(labels)[labels] / len(labels)


def _action_chances(features: Features, points: Floats, known: int) -> Floats:
    """Rare actions share one class, which they divide by their frequencies."""
    actions, groups = points[:, -1].astype(int), features.common_or_other(points[:, -1])
    counts = np.bincount(actions[:known], minlength=actions.max() + 1)
    within = np.where(groups < 0, counts[actions] / max(np.sum(groups[:known] < 0), 1), 1.0)
    return within * _chances(features, points[:, :-1], groups + 1, known)


def _chances(features: Features, contexts: Floats, labels: Ints, known: int) -> Floats:
    """Return each label's probability under the likeliest mixture of several classifiers.

    The first ``known`` rows are learnt from, each held out of its own prediction.
    """
    counts = np.bincount(labels[:known], minlength=labels.max() + 1)
    columns = [counts[labels] / known, (counts[labels] > 0) / np.count_nonzero(counts)]
    if contexts.shape[1]:
        forest = ExtraTreesClassifier(
            TREES, min_samples_leaf=5, max_features=0.5, max_leaf_nodes=500, random_state=0
        )
        models = [(ExploringLogit(penalty), _MOST_FOR_SLOPES) for penalty in (1, 10, 100)]
        for model, most in [*models, (forest, MOST_FOR_TREES)]:
            columns += list(_held_out(model, most, features, contexts, labels, known))
    likelihoods = np.transpose(columns)
    return likelihoods @ _proportions(likelihoods[spread_sample(known, _MOST_FOR_SLOPES)])


def _held_out(
    model: Any, most: int, features: Features, contexts: Floats, labels: Ints, known: int
) -> Floats:
    """Return one model's probabilities of the labels, with a row for each of the powers."""
    chances = np.zeros((len(_POWERS), len(labels)))
    for fold, (train, held_out) in enumerate(folds(known)):
        if len(np.unique(labels[train[:most]])) < 2:
            continue
        with warnings.catch_warnings():
            # Few rows and many actions look like a regression problem to scikit-learn.
            warnings.filterwarnings("ignore", "The number of unique classes")
            model.fit(features.standardised(contexts[train[:most]]), labels[train[:most]])
        for rows in in_blocks(np.r_[held_out, np.arange(known + fold, len(labels), FOLDS)]):
            table = model.predict_proba(features.standardised(contexts[rows]))
            taken = labels[rows, None] == model.classes_
            chances[:, rows] = [np.sum(table**k * taken, 1) / np.sum(table**k, 1) for k in _POWERS]
    return chances


def _proportions(likelihoods: Floats) -> Floats:
    """Find the likeliest proportions of a mixture of the columns, by EM."""
    shares = np.ones(likelihoods.shape[1])
    for _ in range(200):
        shares *= (1 / (likelihoods @ shares)) @ likelihoods / len(likelihoods)
    return shares


def _own_chances(model: Any, features: Features, contexts: Floats, actions: Ints) -> Floats:
    chances = np.zeros(len(actions))
    with explained("propensity_model", features):
        for train, held_out in folds(len(actions)):
            fitted = clone(model).fit(features.table(contexts[train]), actions[train])
            for rows in in_blocks(held_out):
                table = np.asarray_chkfinite(fitted.predict_proba(features.table(contexts[rows])))
                chances[rows] = np.sum(table * (actions[rows, None] == fitted.classes_), axis=1)
    return chances
